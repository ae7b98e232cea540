"""What the network reads of one video and one sentence, padded to fixed sizes. Neither holds the labelled moment."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

PADDING = -1


class VideoInput(NamedTuple):
    """T segments of equal duration, with the padding last."""

    frames: Float[Array, "T K F"]
    mask: Bool[Array, " T"]
    objects: Float[Array, "T N D"]  # Each detected label's word vector, or zeros.
    actions: Float[Array, "T n D"]


class SentenceInput(NamedTuple):
    words: Float[Array, "S D"]  # Zeros after the last.
    vector: Float[Array, " D"]  # The whole sentence's.
    predicates: Int[Array, " n"]  # Each action node's word, or PADDING.
    arguments: Int[Array, " N"]  # Each object node's word, or PADDING.
    structures: Int[Array, " N"]  # Each object node's predicate, as an index into `predicates`.
    roles: Int[Array, " N"]  # Each object node's semantic role.


def segment_centers(mask: Bool[Array, " T"]) -> Float[Array, " T"]:
    return (np.arange(len(mask)) + 0.5) / mask.sum()


def segment_coverage(windows: Float[Array, "W 2"], mask: Bool[Array, " T"]) -> Float[Array, " T"]:
    """The share of each segment that lies in a window."""
    edges, (starts, ends) = np.arange(len(mask)), (windows * mask.sum()).T[..., None]
    return jnp.clip(jnp.minimum(ends, edges + 1) - jnp.maximum(starts, edges), 0, 1).max(0) * mask
