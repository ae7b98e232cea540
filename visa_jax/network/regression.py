"""The paper's head: pool the segments, and regress one interval."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import masked_softmax
from visa_jax.network.intervals import centers

_SMOOTH = 0.02  # Smooth L1 turns quadratic below this share of the video.


class Interval(NamedTuple):
    ends: Float[Array, " 2"]

    def loss(self, windows: Float[Array, "W 2"]) -> Float[Array, ""]:
        """Smooth L1 to the first window (section 4.3)."""
        return optax.huber_loss(self.ends, windows[0], delta=_SMOOTH).sum() / _SMOOTH

    def best(self, count: int) -> Float[Array, "count 3"]:
        """Rows of start, end and score. One with a score below 0 is padding."""
        return jnp.full((count, 3), -1.0).at[0].set(jnp.append(self.ends.clip(0, 1), 1))


class RegressionHead(nn.Module):
    """Attentive pooling (eq. 12), then a centre within the video and a positive length."""

    @nn.compact
    def __call__(self, segments: Float[Array, "T F"], real: Bool[Array, " T"], query: Float[Array, " F"]) -> Interval:
        width = segments.shape[-1]
        keys, asked = (nn.Dense(width, use_bias=False, name=name)(x) for name, x in (("W2", segments), ("W1", query)))
        attention = masked_softmax(keys @ asked / np.sqrt(width), real)
        hidden = nn.relu(nn.Dense(width, name="hidden")(attention @ segments))
        shift, length = nn.Dense(2, kernel_init=nn.initializers.zeros, name="output")(hidden)
        # The pooled time skips the hidden layer. Without that path, the head settles on a constant.
        center = jnp.clip(attention @ centers(real) + shift / real.sum(), 0, 1)
        return Interval(center + nn.sigmoid(length - 2) * np.array([-0.5, 0.5]))
