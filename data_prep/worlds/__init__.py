"""A seed in; a generated data set's files out."""
