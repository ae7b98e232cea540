"""From text to what the graphs are made of: roles and vectors."""
