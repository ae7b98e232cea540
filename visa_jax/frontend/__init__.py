"""From text and pixels to what the graphs are made of: roles, vectors, features and labels."""
