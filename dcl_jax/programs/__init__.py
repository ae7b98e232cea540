"""CLEVRER's program language, and the two machines that run it."""
