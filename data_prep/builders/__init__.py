"""A data set's files in; TFDS records out."""
