"""One `Task` for each trainable part."""
