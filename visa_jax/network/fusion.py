"""Segments gather from the joint graph (eq. 11)."""

import functools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# Each head's relative position: how far from its segment it looks, and how fast its logits fall off from there.
_OFFSETS, _SLOPES = (0, -2.5, 2.5, 0), (4, 1, 1, 0)
_EVENT_DISTANCE = 3  # An event node has no time of its own.


class SegmentAttention(nn.Module):
    """`owners` has each node's segment, or -1 for an event."""

    heads: int

    @nn.compact
    def __call__(
        self,
        segments: Float[Array, "T F"],
        nodes: Float[Array, "N F"],
        real: Bool[Array, " N"],
        owners: Int[np.ndarray, " N"],
    ) -> Float[Array, "T F"]:
        offsets, slopes = (np.resize(values, (self.heads, 1, 1)) for values in (_OFFSETS, _SLOPES))
        distances = np.where(owners < 0, _EVENT_DISTANCE, abs(owners - np.arange(len(segments))[:, None] - offsets))
        attention = functools.partial(nn.dot_product_attention, bias=jnp.asarray(-slopes * distances, segments.dtype))
        return nn.MultiHeadAttention(self.heads, attention_fn=attention)(segments, nodes, mask=real) * real.any()
