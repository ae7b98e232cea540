"""The files that VISA reads and writes."""
