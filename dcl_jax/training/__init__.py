"""The stages of section 3.2, from a data set to an exported model."""
