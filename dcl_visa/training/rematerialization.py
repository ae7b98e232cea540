"""Marks the activations that a rematerialised step keeps. It computes all others again in the backward pass."""

from typing import TypeVar

import jax
from jax.ad_checkpoint import checkpoint_name

KEPT = "kept"
Tree = TypeVar("Tree")


def kept(activations: Tree) -> Tree:
    """For the output of a block of layers."""
    return jax.tree.map(lambda array: checkpoint_name(array, KEPT), activations)
