"""Scores a model on files of questions or expressions."""
