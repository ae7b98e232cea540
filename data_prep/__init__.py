"""Data set builders and generated worlds."""
