"""A `Task` and its records in; trained weights, checkpoints and logs out."""
