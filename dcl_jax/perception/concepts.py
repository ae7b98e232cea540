"""Concept embeddings (eq. 9)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

SHIFT, SCALE = 0.15, 0.2  # Delta and lambda.


def _unit(vectors: Float[Array, "... F"]) -> Float[Array, "... F"]:
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-6)


class Concepts(nn.Module):
    """Scores features against concepts, each of which belongs to one of several spaces."""

    spaces: tuple[int, ...]  # Each concept's declared space, which its learned membership starts from.
    width: int
    hidden: tuple[int, ...] = ()  # Layers before the linear maps.

    @nn.compact
    def __call__(self, features: Float[Array, "... F"]) -> Float[Array, "... C"]:
        for width in self.hidden:
            features = nn.relu(nn.Dense(width, kernel_init=nn.initializers.he_normal())(features))
        count = max(self.spaces) + 1
        mapped = nn.DenseGeneral((count, self.width), name="maps")(features)
        embeddings = self.param("embeddings", nn.initializers.normal(self.width**-0.5), (len(self.spaces), self.width))
        membership = self.param("membership", lambda _: 8 * jax.nn.one_hot(jnp.array(self.spaces), count, axis=0))
        cosines = _unit(mapped) @ _unit(embeddings).T
        return jnp.sum(jax.nn.softmax(membership, 0) * (cosines - SHIFT) / SCALE, -2)
