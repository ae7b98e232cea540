"""Paths in; text, tables, frames, cached arrays and model folders out."""
