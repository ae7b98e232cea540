"""The files that VISA reads and writes. Paths enter; `Query`s and `Clip`s leave, and predictions go back to files.

Each JSON format is a pydantic model beside its reader, and bad input raises an InputError that names the place.

- `annotations` reads a file of queries (`query`), through `annotation_json` or `annotation_text`.
- `features` reads a video's feature vectors, and `labels` its detections or captions.
- `training_labels` reads the true objects and actions of training videos, for the probe.
- `clips` joins each video's queries to those, `inspection` checks the result, and `records` stores it.
- `sentence` is a sentence with its semantic roles, and `roles` reads those that were parsed elsewhere.
- `predictions` reads and writes ranked moments.
"""
