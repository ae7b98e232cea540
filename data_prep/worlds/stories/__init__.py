"""A generated world for temporal grounding, in which a bag of words is not enough."""
