"""Intervals of a video, whose time runs from 0 to 1."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float


def overlaps(one: Float[Array, "... 2"], other: Float[Array, "... 2"]) -> Float[Array, "..."]:
    """Temporal IoU."""
    shared = jnp.minimum(one[..., 1], other[..., 1]) - jnp.maximum(one[..., 0], other[..., 0])
    hull = jnp.maximum(one[..., 1], other[..., 1]) - jnp.minimum(one[..., 0], other[..., 0])
    return jnp.maximum(shared, 0) / jnp.maximum(hull, 1e-9)


def covered(windows: Float[Array, "W 2"], real: Bool[Array, " T"]) -> Float[Array, " T"]:
    """The share of each segment that lies in a window."""
    edges, (starts, ends) = np.arange(len(real)), (windows * real.sum()).T[..., None]
    return jnp.clip(jnp.minimum(ends, edges + 1) - jnp.maximum(starts, edges), 0, 1).max(0) * real


def centers(real: Bool[Array, " T"]) -> Float[Array, " T"]:
    return (np.arange(len(real)) + 0.5) / real.sum()


def span_lengths(segments: int) -> Float[np.ndarray, "T T"]:
    """By first and last segment. A reversed span gets 1."""
    return np.maximum(np.arange(segments) - np.arange(segments)[:, None] + 1.0, 1)


def span_sums(values: Float[Array, "T F"]) -> Float[Array, "T T F"]:
    totals = jnp.cumsum(values, 0)
    return totals - (totals - values)[:, None]
