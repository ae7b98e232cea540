"""A scene in; the collisions of a fitted rigid-body simulator out."""
