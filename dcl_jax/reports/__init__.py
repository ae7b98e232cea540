"""Shows what the model saw, how it reasoned, and where it erred."""
