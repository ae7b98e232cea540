"""From pixels to a `Scene`."""
