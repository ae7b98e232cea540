"""A data set's files in; TFDS records out. A config names its builder in `data.builder`, as "module:Class".

`clevrer` reads videos with questions, for DCL. `grounding` reads videos or features with annotated sentences, for VISA.
Each also has functions that first generate one of the `worlds`. Both builders only list a `Recipe` for each video: how
to make its record, and a key for all that the record depends on. `sharded` writes the records in shards named after
those keys, so that an interrupted or edited data set costs only the shards that are missing.
"""
