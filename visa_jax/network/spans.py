"""The default head: a score for every span of segments."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import EXCLUDED
from visa_jax.network.intervals import centers, covered, overlaps, span_lengths, span_sums

_DILATIONS = (1, 2, 4, 8)
_SPAN_WIDTH = 8  # Of the hidden layer that sees a whole span.
_SHARPNESS = 24  # A span's share of the target goes with this power of its IoU.
_RELEVANCE_WEIGHT = 2
_CONFIDENCE = 1.7  # Scales the logits for ranking, since the soft targets have flattened them.
_CANDIDATES = 256  # The likeliest spans, among which the answers are chosen.
_SAME_MOMENT = 0.5  # A span that overlaps a better answer by more is left out.


class Spans(NamedTuple):
    logits: Float[Array, "T T"]  # By first and last segment.
    relevance: Float[Array, " T"]
    real: Bool[Array, " T"]

    def bounds(self) -> Float[Array, "T T 2"]:
        return (jnp.moveaxis(jnp.indices(self.logits.shape), 0, -1) + np.array([0, 1])) / self.real.sum()

    def loss(self, windows: Float[Array, "W 2"]) -> Float[Array, ""]:
        """Cross-entropy towards the spans that hit a window, plus each segment's relevance."""
        ious = overlaps(self.bounds(), windows[:, None, None]).max(0) * (self.logits > EXCLUDED)
        # Relative to the best span, since a moment that is shorter than a segment has no hit.
        targets = (ious / jnp.maximum(ious.max(), 1e-9)) ** _SHARPNESS
        choice = -jnp.sum(targets * jax.nn.log_softmax(self.logits, None)) / jnp.maximum(targets.sum(), 1)
        each = optax.sigmoid_binary_cross_entropy(self.relevance, covered(windows, self.real))
        return choice + _RELEVANCE_WEIGHT * jnp.mean(each, where=self.real)

    def best(self, count: int) -> Float[Array, "count 3"]:
        """Ranks spans by their chance of a hit at IoU 0.5 and 0.7, which beats ranking them by likelihood."""
        chances = jax.nn.softmax(_CONFIDENCE * self.logits.ravel())
        chances, places = jax.lax.top_k(chances, min(_CANDIDATES, self.logits.size))
        bounds = self.bounds().reshape(-1, 2)[places]
        ious = overlaps(bounds[:, None], bounds) + 1e-6
        gains = (1.0 * (ious >= 0.5) + (ious >= 0.7) + 0.1 * ious) / 2.1

        def take(left: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            """A later answer earns nothing for the spans that an earlier one hits."""
            unhit, allowed = left
            scores = jnp.where(allowed, gains @ unhit, -1)
            top = scores.argmax()
            left = unhit * (ious[top] < 0.5), allowed & (ious[top] <= _SAME_MOMENT + 1e-5)
            return left, jnp.append(bounds[top], scores[top])

        return jax.lax.scan(take, (chances, self.logits.ravel()[places] > EXCLUDED), length=count)[1]


class SpanHead(nn.Module):
    """After dilated convolutions along time, a span scores its start, its end and its inside: alone, and jointly."""

    width: int

    @nn.compact
    def __call__(
        self, segments: Float[Array, "T F"], real: Bool[Array, " T"], cohesion: Float[Array, "T T f"] | None
    ) -> Spans:
        order, zeros = np.arange(len(real)), nn.initializers.zeros
        places = jnp.stack([order == 0, order == real.sum() - 1, 2 * centers(real) - 1], -1)
        hidden = nn.Dense(self.width)(jnp.concatenate([segments, places], -1)) * real[:, None]
        for dilation in _DILATIONS:
            padded = jnp.pad(hidden, ((dilation, dilation), (0, 0)))
            taps = jnp.concatenate([padded[: len(real)], hidden, padded[2 * dilation :]], -1)
            hidden += nn.gelu(nn.Dense(self.width)(taps)) * real[:, None]

        start, end, inside, relevance = nn.Dense(4, kernel_init=zeros)(hidden).T
        logits = start[:, None] + end + span_sums(inside / 4)
        first, last, within = jnp.split(nn.Dense(3 * _SPAN_WIDTH)(hidden), 3, -1)
        whole = first[:, None] + last + span_sums(within) / span_lengths(len(real))[..., None]
        if cohesion is not None:
            whole += nn.Dense(_SPAN_WIDTH)(cohesion)
            logits += nn.Dense(1, kernel_init=zeros)(cohesion)[..., 0]
        logits += nn.Dense(1, kernel_init=zeros)(nn.relu(whole))[..., 0]
        return Spans(jnp.where(jnp.triu(real[:, None] & real), logits, EXCLUDED), relevance, real)
