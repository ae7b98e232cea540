"""Finds what an expression names: in one video, or among many (section 4.4)."""
