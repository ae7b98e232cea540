"""Concept embeddings (eq. 9): how well a feature vector fits each concept, such as "red" or "moving"."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary

SHIFT, SCALE = 0.15, 0.2  # Eq. 9's delta and lambda.
MEMBERSHIP = 8  # The logit with which a concept starts in its declared space.


def _inverse_length(vectors: Float[Array, "... F"]) -> Float[Array, "... 1"]:
    return jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-6)


class ConceptEmbeddings(nn.Module):
    """A Flax module that scores features against learned concept vectors (eq. 9).

    Each attribute, such as colour, has a space, and a linear map takes the features into it. A concept's logit is the
    cosine between the mapped features and its vector, shifted and scaled. Which space it belongs to is learned too.

        concepts = ConceptEmbeddings.for_vocabulary(clevrer_vocabulary())
        variables = concepts.init(key, features)  # [N, F], from any backbone.
        attributes = concepts.apply(variables, features)  # [N, C], as a `Scene` holds them.

    Attributes:
        spaces: For each concept, the index of the space that it starts in.
        width: The size of each space.
        hidden: The widths of ReLU layers before the linear maps. The paper has none.
    """

    spaces: tuple[int, ...]
    width: int = 64
    hidden: tuple[int, ...] = ()

    @classmethod
    def for_vocabulary(cls, vocabulary: Vocabulary, width: int = 64, hidden: tuple[int, ...] = ()) -> Self:
        """Makes the module for a vocabulary's attributes, with a space for each.

        Args:
            vocabulary: Its `concepts` give the order of the output's last axis.
            width: The size of each space.
            hidden: The widths of ReLU layers before the linear maps.

        Returns:
            A module whose output for [N, F] features is a `Scene`'s `attributes`.
        """
        spaces = tuple(space for space, (_, values) in enumerate(vocabulary.attributes) for _ in values)
        return cls(spaces, width, hidden)

    @nn.compact
    def __call__(self, features: Float[Array, "... F"]) -> Float[Array, "... C"]:
        """Scores every concept.

        Args:
            features: A vector for each object, frame or pair, under any leading axes.

        Returns:
            A logit for each concept, between -5.75 and 4.25. It is positive where the concept holds.
        """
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
        logits = jnp.sum(jax.nn.softmax(membership, 0) * (cosines - SHIFT) / SCALE, -2)
        return logits.reshape(*leading, len(self.spaces))


class PredictionCorrection(nn.Module):
    """Corrects a pair's collision features in predicted frames, where PropNet has smoothed the impact.

    It reads both objects' attributes, and for how many frames each has been predicted. It starts at zero, and leaves
    observed frames as they are.
    """

    width: int

    @nn.compact
    def __call__(
        self, features: Float[Array, "P K F"], attributes: Float[Array, "P 2 C"], horizons: Int[Array, "P K 2"]
    ) -> Float[Array, "P K F"]:
        # Two numbers for each object are too few to memorize the training videos.
        codes = nn.Dense(2)(attributes).reshape(len(attributes), 1, -1).repeat(features.shape[1], 1)
        hidden = nn.relu(nn.Dense(self.width)(jnp.concatenate([features, codes, jnp.log1p(horizons / 10)], -1)))
        correction = nn.Dense(features.shape[-1], kernel_init=nn.initializers.zeros)(hidden)
        return features + (horizons > 0).any(-1, keepdims=True) * correction
