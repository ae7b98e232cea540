"""Readers and writers of CLEVRER's files."""
