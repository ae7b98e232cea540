"""Stable and falling towers of blocks, after those of section 4.5."""
