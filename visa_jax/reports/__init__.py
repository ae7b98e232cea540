"""Shows how a sentence was matched to a video, and where the model erred."""
