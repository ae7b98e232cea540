"""The model of section 4, as pure Flax modules over one example."""
