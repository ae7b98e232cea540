"""The default head, in place of eq. 12: a score for every span of segments, from which several moments are ranked."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, Shaped

from visa_jax.network.attention import EXCLUDED
from visa_jax.network.inputs import segment_centers, segment_coverage

_DILATIONS = (1, 2, 4, 8)
_SPAN_WIDTH = 8  # Of the hidden layer that sees a whole span.
_SHARPNESS = 24  # A span's share of the target goes with this power of its IoU.
_RELEVANCE_WEIGHT = 2
_CANDIDATES = 256  # The likeliest spans, among which the answers are chosen.
_SAME_MOMENT = 0.5  # A span that overlaps a better answer by more is left out.


class Spans(NamedTuple):
    logits: Float[Array, "T L"]  # By first segment, and by the number of further ones.
    relevance: Float[Array, " T"]  # The logit that a segment lies in the moment.
    mask: Bool[Array, " T"]
    confidence: float = 1.7  # Scales the logits for ranking.
    iou_weight: float = 0.1  # In ranking, beside a hit at each of the two thresholds.

    def bounds(self) -> Float[Array, "T L 2"]:
        first, further = jnp.indices(self.logits.shape)
        return jnp.stack([first, first + further + 1], -1) / self.mask.sum()

    def loss(self, windows: Float[Array, "W 2"]) -> Float[Array, ""]:
        """Cross-entropy towards the spans that hit a window, plus each segment's relevance."""
        ious = _iou(self.bounds(), windows[:, None, None]).max(0) * (self.logits > EXCLUDED)
        # Relative to the best span, since a moment that is shorter than a segment has no hit.
        targets = (ious / jnp.maximum(ious.max(), 1e-9)) ** _SHARPNESS
        cross_entropy = -jnp.sum(targets * jax.nn.log_softmax(self.logits, None)) / jnp.maximum(targets.sum(), 1)
        relevance = optax.sigmoid_binary_cross_entropy(self.relevance, segment_coverage(windows, self.mask))
        return cross_entropy + _RELEVANCE_WEIGHT * jnp.mean(relevance, where=self.mask)

    def best(self, count: int) -> Float[Array, "count 3"]:
        """Ranks spans by their chance of a hit at IoU 0.5 and 0.7, which beats ranking them by likelihood.

        Gives rows of start, end and score. One with a score below 0 is padding.
        """
        chances = jax.nn.softmax(self.confidence * self.logits.ravel())
        chances, indices = jax.lax.top_k(chances, min(_CANDIDATES, self.logits.size))
        bounds = self.bounds().reshape(-1, 2)[indices]
        ious = _iou(bounds[:, None], bounds) + 1e-6
        gains = (1.0 * (ious >= 0.5) + (ious >= 0.7) + self.iou_weight * ious) / (2 + self.iou_weight)

        def take(remaining: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
            """A later answer earns nothing for the spans that an earlier one hits."""
            uncovered, allowed = remaining
            scores = jnp.where(allowed, gains @ uncovered, -1)
            top = scores.argmax()
            remaining = uncovered * (ious[top] < 0.5), allowed & (ious[top] <= _SAME_MOMENT + 1e-5)
            return remaining, jnp.append(bounds[top], scores[top])

        return jax.lax.scan(take, (chances, self.logits.ravel()[indices] > EXCLUDED), length=count)[1]

    def shares(self, moments: Float[Array, "count 2"]) -> Float[Array, " count"]:
        """The chance that a second of each moment shows the sentence, if the video does anywhere."""
        inside = jax.vmap(segment_coverage, (0, None))(moments[:, None], self.mask)
        return inside @ nn.sigmoid(self.relevance) / jnp.maximum(inside.sum(1), 1e-6)


class SpanHead(nn.Module):
    """After dilated convolutions along time, a span scores its start, its end and its inside: alone, and jointly."""

    width: int
    confidence: float
    dropout: float

    @nn.compact
    def __call__(
        self,
        segments: Float[Array, "T F"],
        mask: Bool[Array, " T"],
        span_features: Float[Array, "T L f"] | None,
        longest: int,
        scenes: Int[Array, " T"] | None = None,
    ) -> Spans:
        """`longest` is L, the most segments that a span has. With `scenes`, it sees no position and past no cut."""
        order, zeros = np.arange(len(mask)), nn.initializers.zeros
        drop = nn.Dropout(self.dropout, broadcast_dims=(0,), deterministic=False)
        positions = jnp.stack([order == 0, order == mask.sum() - 1, 2 * segment_centers(mask) - 1], -1)
        if scenes is not None:
            positions = jnp.hstack([1 - in_scene(1.0 * mask[:, None], scenes, offset) for offset in (-1, 1)])
        hidden = nn.Dense(self.width)(jnp.concatenate([segments, positions], -1)) * mask[:, None]
        for dilation in _DILATIONS:
            taps = jnp.hstack([in_scene(hidden, scenes, offset) for offset in (-dilation, 0, dilation)])
            hidden += drop(nn.gelu(nn.Dense(self.width)(taps))) * mask[:, None]

        start, end, inside, relevance = jnp.split(nn.Dense(4, kernel_init=zeros)(hidden), 4, -1)
        first, last, within = jnp.split(nn.Dense(3 * _SPAN_WIDTH)(hidden), 3, -1)
        logits = start[:, None] + ahead(end, longest) + span_sums(inside / 4, longest)
        means = span_sums(within, longest) / np.arange(1, longest + 1)[:, None]
        whole = first[:, None] + ahead(last, longest) + means
        if span_features is not None:
            whole += nn.Dense(_SPAN_WIDTH)(span_features)
            logits += nn.Dense(1, kernel_init=zeros)(span_features)
        logits += nn.Dense(1, kernel_init=zeros)(nn.relu(whole))
        return Spans(jnp.where(ahead(mask, longest), logits[..., 0], EXCLUDED), relevance[:, 0], mask, self.confidence)


def ahead(values: Shaped[Array, "T ..."], count: int) -> Shaped[Array, "T count ..."]:
    """Row t holds the values from t on, and zeros past the end."""
    padded = jnp.concatenate([values, jnp.zeros((count, *values.shape[1:]), values.dtype)])
    return padded[np.arange(len(values))[:, None] + np.arange(count)]


def shifted(vectors: Shaped[Array, "T F"], offset: int) -> Shaped[Array, "T F"]:
    """Row t is row t + offset, or zeros."""
    return jax.lax.pad(vectors, jnp.zeros((), vectors.dtype), [(-offset, offset, 0), (0, 0, 0)])


def in_scene(vectors: Float[Array, "T F"], scenes: Int[Array, " T"] | None, offset: int) -> Float[Array, "T F"]:
    """The same, with zeros also for a row of another scene."""
    if scenes is None or not offset:
        return shifted(vectors, offset)
    return shifted(vectors, offset) * (shifted(scenes[:, None], offset) == scenes[:, None])


def span_sums(values: Float[Array, "T F"], longest: int) -> Float[Array, "T L F"]:
    """By first segment, and by the number of further ones."""
    totals = jnp.cumsum(values, 0)
    return ahead(totals, longest) - (totals - values)[:, None]


def _iou(one: Float[Array, "... 2"], other: Float[Array, "... 2"]) -> Float[Array, "..."]:
    shared = jnp.minimum(one[..., 1], other[..., 1]) - jnp.maximum(one[..., 0], other[..., 0])
    hull = jnp.maximum(one[..., 1], other[..., 1]) - jnp.minimum(one[..., 0], other[..., 0])
    return jnp.maximum(shared, 0) / jnp.maximum(hull, 1e-9)
