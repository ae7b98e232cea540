"""Concept embeddings (eq. 9)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

SHIFT, SCALE = 0.15, 0.2  # Delta and lambda.
MEMBERSHIP = 8  # The logit with which a concept starts in its declared space.


def _inverse_length(vectors: Float[Array, "... F"]) -> Float[Array, "... 1"]:
    return jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-6)


class ConceptEmbeddings(nn.Module):
    """Scores features against concepts, each of which belongs to one of several spaces."""

    spaces: tuple[int, ...]  # Each concept's declared space, which its learned membership starts from.
    width: int
    hidden: tuple[int, ...] = ()  # Layers before the linear maps.

    @nn.compact
    def __call__(self, features: Float[Array, "... F"]) -> Float[Array, "... C"]:
        leading, features = features.shape[:-1], features.reshape(-1, features.shape[-1])
        for width in self.hidden:
            features = nn.relu(nn.Dense(width, kernel_init=nn.initializers.he_normal())(features))
        count = max(self.spaces) + 1
        mapped = nn.DenseGeneral((count, self.width), name="maps")(features)
        embeddings = self.param("embeddings", nn.initializers.normal(self.width**-0.5), (len(self.spaces), self.width))
        membership = self.param(
            "membership", lambda _: MEMBERSHIP * jax.nn.one_hot(jnp.array(self.spaces), count, axis=0)
        )
        cosines = mapped @ (embeddings * _inverse_length(embeddings)).T * _inverse_length(mapped)
        return jnp.sum(jax.nn.softmax(membership, 0) * (cosines - SHIFT) / SCALE, -2).reshape(
            *leading, len(self.spaces)
        )


class PredictionCorrection(nn.Module):
    """Corrects a pair's features for what prediction blurs, by the partners' looks and how long each was predicted.

    It starts at zero, and leaves observed frames as they are.
    """

    width: int

    @nn.compact
    def __call__(
        self, features: Float[Array, "P K F"], looks: Float[Array, "P 2 C"], ages: Int[Array, "P K 2"]
    ) -> Float[Array, "P K F"]:
        # Two numbers for each object are too few to learn the training videos by heart.
        traits = nn.Dense(2)(looks).reshape(len(looks), 1, -1).repeat(features.shape[1], 1)
        hidden = nn.relu(nn.Dense(self.width)(jnp.concatenate([features, traits, jnp.log1p(ages / 10)], -1)))
        correction = nn.Dense(features.shape[-1], kernel_init=nn.initializers.zeros)(hidden)
        return features + (ages > 0).any(-1, keepdims=True) * correction
