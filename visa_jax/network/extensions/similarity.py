"""Cosine similarities between pretrained vectors, as features of each segment and each span.

A small data set is enough to learn how to weigh these, but not to learn a new alignment of text and video.
The constant factors and offsets bring each feature to about unit scale.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import masked_softmax
from visa_jax.network.extensions.spans import shifted
from visa_jax.network.inputs import SentenceInput, VideoInput

_BOUNDARY_WIDTHS = (1, 2, 4)  # A boundary's change is measured over so many segments on each side.
_SHARPNESS = (1.0, 3.0)  # Of the softmax that picks out the best-matching segments.
_REPEATED = 0.9  # Captions with a higher cosine say the same.


class Similarities(NamedTuple):
    segments: Float[Array, "T F"]
    spans: Float[Array, "T L f"]


class SimilarityFeatures(nn.Module):
    """Compares the sentence with each segment, and the segments with each other."""

    captions: bool  # The segments' features share the sentence's space.
    labels: bool  # Compare the sentence's words with the labels.

    @nn.compact
    def __call__(self, video: VideoInput, sentence: SentenceInput, longest: int) -> Similarities:
        """`longest` is L, the most segments that a span has."""
        mask, segments = video.mask, unit(video.frames.mean(1))
        centered = _centered(segments, mask)
        parts = [_label_matches(video, sentence)] if self.labels else []
        parts.append(_boundary_changes(centered))
        if self.captions:
            scales = self.param("scales", nn.initializers.ones, sentence.vector.shape)
            queries = jnp.stack([sentence.vector, scales * sentence.vector], -1)
            cosines, real = _neighbours(segments), _neighbours(1.0 * mask[:, None])
            parts += [
                _sentence_matches(segments @ queries, centered, mask),
                5 * centered @ queries[:, :1],
                4 * (segments @ jnp.mean(segments, 0, where=mask[:, None])[:, None] - 0.35),
                *(
                    2 * real * pairs
                    for pairs in (cosines - 0.4, cosines > _REPEATED, _neighbours(_centered(label_bags(video), mask)))
                ),
            ]
        return Similarities(jnp.concatenate(parts, -1), span_similarity(centered, longest))


def label_bags(video: VideoInput) -> Float[Array, "T D"]:
    """Each segment as a bag of words: the normalised sum of its labels' vectors."""
    return unit(video.objects.sum(1) + video.actions.sum(1))


def correspondence_bias(video: VideoInput, sentence: SentenceInput) -> Float[Array, "N n"]:
    """Adds to the logits of eq. 8 and 9, so that nodes with similar words correspond from the start."""
    cosines = jnp.concatenate([level.reshape(-1, level.shape[-1]) for level in _label_cosines(video, sentence)])
    return 10 * (cosines - 0.5)


def span_similarity(vectors: Float[Array, "T F"], longest: int) -> Float[Array, "T L 3"]:
    """For each span: the mean product among its segments, that times its log length, and the log length."""
    # Block by block, each segment's products with the L - 1 before it.
    count, lengths = len(vectors), np.arange(1, longest + 1)
    blocks = jnp.pad(vectors, ((longest, -count % longest), (0, 0))).reshape(-1, longest, vectors.shape[1])
    products = (blocks[1:] @ jnp.concatenate([blocks[:-1], blocks[1:]], 1).mT).reshape(-1, 2 * longest)
    rows = np.arange(len(products))[:, None]
    behind = (products[rows, longest + rows % longest - (lengths - 1)] * (lengths > 1)).cumsum(1)
    # What each further segment adds to a span.
    added = behind[np.minimum(rows[:count] + lengths - 1, count - 1), lengths - 1]
    means = 2 * added.cumsum(1) / np.maximum(lengths * (lengths - 1), 1)
    return jnp.stack(jnp.broadcast_arrays(10 * means, 5 * means * np.log(lengths), np.log(lengths)), -1)


def unit(vectors: Float[Array, "... F"]) -> Float[Array, "... F"]:
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-9)


def _standardized(values: Float[Array, "T F"], mask: Bool[Array, " T"]) -> Float[Array, "T F"]:
    """Within the video."""
    centered = values - jnp.mean(values, 0, where=mask[:, None])
    return centered * jax.lax.rsqrt(jnp.mean(centered**2, 0, where=mask[:, None]) + 1e-4)


def _centered(segments: Float[Array, "T F"], mask: Bool[Array, " T"]) -> Float[Array, "T F"]:
    """Unit vectors, after the video's mean is taken away."""
    return unit(segments - jnp.mean(segments, 0, where=mask[:, None])) * mask[:, None]


def _label_cosines(video: VideoInput, sentence: SentenceInput) -> list[Float[Array, "T N n"]]:
    """Of the objects' labels, and of the actions', with the words of the sentence's nodes."""
    words = sentence.words[jnp.concatenate([sentence.arguments, sentence.predicates])]
    return [unit(labels) @ words.T for labels in (video.objects, video.actions)]


def _label_matches(video: VideoInput, sentence: SentenceInput) -> Float[Array, "T 4"]:
    """The cosine of a word with a segment's closest label, averaged over the arguments and over the predicates."""
    cosines = jnp.concatenate(_label_cosines(video, sentence), 1).max(1, initial=0)  # As an empty slot gives.
    bests = jnp.split(cosines, [len(sentence.arguments)], -1)
    masks = sentence.arguments >= 0, sentence.predicates >= 0
    raw = jnp.stack([best @ mask / jnp.maximum(mask.sum(), 1) for best, mask in zip(bests, masks, strict=True)], -1)
    return jnp.concatenate([4 * (raw - 0.5), _standardized(raw, video.mask)], -1)


def _sentence_matches(
    cosines: Float[Array, "T 2"], centered: Float[Array, "T F"], mask: Bool[Array, " T"]
) -> Float[Array, "T F"]:
    """Each segment's similarity to the sentence, and to the segments that match the sentence best."""
    relative = _standardized(cosines, mask)
    to_best = centered @ (masked_softmax(np.array(_SHARPNESS)[:, None] * relative[:, 1], mask) @ centered).T
    below_best = cosines - jnp.max(cosines, 0, where=mask[:, None], initial=-1)
    return jnp.concatenate(
        [5 * (cosines - 0.3), relative, 5 * below_best, 3 * to_best, _standardized(to_best, mask)], -1
    )


def _neighbours(vectors: Float[Array, "T F"]) -> Float[Array, "T 4"]:
    """Each segment's products with the two before it and the two after it."""
    return jnp.stack([jnp.sum(vectors * shifted(vectors, offset), 1) for offset in (-2, -1, 1, 2)], -1)


def _boundary_changes(vectors: Float[Array, "T F"]) -> Float[Array, "T f"]:
    """The similarity across each segment's start, and across its end."""
    padded = jnp.pad(vectors, ((0, 1), (0, 0)))

    def side(offsets: range) -> Array:
        return jnp.mean(jnp.stack([shifted(padded, offset) for offset in offsets]), 0)

    across = jnp.stack([jnp.sum(side(range(-width, 0)) * side(range(width)), 1) for width in _BOUNDARY_WIDTHS], -1)
    return 3 * jnp.concatenate([across[:-1], across[1:]], -1)
