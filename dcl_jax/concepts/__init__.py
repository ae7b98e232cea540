"""Tracks and their features in; a `Scene` out."""
