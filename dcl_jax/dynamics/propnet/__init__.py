"""Trajectories in; the collisions in PropNet's rollouts out."""
