"""A generated world in CLEVRER's image."""
