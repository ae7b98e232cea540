"""What will happen after a video ends, and what would happen without one of its objects."""
