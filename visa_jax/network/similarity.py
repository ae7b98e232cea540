"""Likenesses in the pretrained space of the vectors. A small data set can teach their use, but not a new alignment.

The factors and offsets bring each to about unit scale.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import masked_softmax
from visa_jax.network.inputs import SentenceInput, VideoInput
from visa_jax.network.intervals import span_lengths

_REACHES = (1, 2, 4)  # A boundary's change is measured over these many segments on each side.
_FOCUS = (1.0, 3.0)  # How sharply the best-matching segments are picked out.
_REPEATED = 0.9  # Captions with a higher cosine say the same.


class Likenesses(NamedTuple):
    of_segments: Float[Array, "T F"]
    of_spans: Float[Array, "T T f"]


class Comparison(nn.Module):
    captions: bool  # The segments' features share the sentence's space.

    @nn.compact
    def __call__(self, video: VideoInput, sentence: SentenceInput) -> Likenesses:
        real, segments = video.real, _unit(video.frames.mean(1))
        alike = _likeness(segments, real)
        parts = [_label_matches(video, sentence), _boundary_changes(alike)]
        if self.captions:
            scales = self.param("scales", nn.initializers.ones, sentence.vector.shape)
            queries = jnp.stack([sentence.vector, scales * sentence.vector], -1)
            cosines = segments @ segments.T
            parts += [
                _sentence_matches(segments @ queries, alike, real),
                5 * _distinct(segments, real) @ queries[:, :1],
                4 * (jnp.mean(cosines, 1, where=real, keepdims=True) - 0.35),
                *(
                    2 * _neighbours(pairs * (real[:, None] & real))
                    for pairs in (cosines - 0.4, 1.0 * (cosines > _REPEATED), _likeness(label_bags(video), real))
                ),
            ]
        return Likenesses(jnp.concatenate(parts, -1), cohesion(alike))


def label_bags(video: VideoInput) -> Float[Array, "T D"]:
    return _unit(video.objects.sum(1) + video.actions.sum(1))


def affinity(video: VideoInput, sentence: SentenceInput) -> Float[Array, "N n"]:
    """Logits that start the correspondence between nodes whose words are alike."""
    cosines = jnp.concatenate([own.reshape(-1, own.shape[-1]) for own in _label_cosines(video, sentence)])
    return 10 * (cosines - 0.5)


def cohesion(alike: Float[Array, "T T"]) -> Float[Array, "T T 3"]:
    """For each span: the mean likeness among its segments, that times its log length, and the log length."""
    sums = jnp.pad((alike * (1 - np.eye(len(alike)))).cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    lengths, corners = span_lengths(len(alike)), jnp.diagonal(sums)
    means = (corners[:-1, None] + corners[1:] - 2 * sums[:-1, 1:]) / np.maximum(lengths * (lengths - 1), 1)
    return jnp.stack([10 * means, 5 * means * np.log(lengths), jnp.log(lengths)], -1)


def _unit(vectors: Float[Array, "... F"]) -> Float[Array, "... F"]:
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-9)


def _standardized(values: Float[Array, "T F"], real: Bool[Array, " T"]) -> Float[Array, "T F"]:
    """Within the video."""
    centred = values - jnp.mean(values, 0, where=real[:, None])
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, 0, where=real[:, None]) + 1e-4)


def _distinct(segments: Float[Array, "T F"], real: Bool[Array, " T"]) -> Float[Array, "T F"]:
    """Apart from what they all share."""
    return _unit(segments - jnp.mean(segments, 0, where=real[:, None])) * real[:, None]


def _likeness(segments: Float[Array, "T F"], real: Bool[Array, " T"]) -> Float[Array, "T T"]:
    return (distinct := _distinct(segments, real)) @ distinct.T


def _label_cosines(video: VideoInput, sentence: SentenceInput) -> list[Float[Array, "T N n"]]:
    """Of the objects' labels, and of the actions', with the words of the sentence's nodes."""
    words = sentence.words[jnp.concatenate([sentence.arguments, sentence.predicates])]
    return [labels @ words.T for labels in (video.objects, video.actions)]


def _label_matches(video: VideoInput, sentence: SentenceInput) -> Float[Array, "T 4"]:
    """How well the sentence's arguments, and its predicates, find themselves among a segment's labels."""
    cosines = jnp.concatenate(_label_cosines(video, sentence), 1).max(1, initial=0)  # As an empty slot gives.
    bests = jnp.split(cosines, [len(sentence.arguments)], -1)
    masks = sentence.arguments >= 0, sentence.predicates >= 0
    raw = jnp.stack([best @ mask / jnp.maximum(mask.sum(), 1) for best, mask in zip(bests, masks, strict=True)], -1)
    return jnp.concatenate([4 * (raw - 0.5), _standardized(raw, video.real)], -1)


def _sentence_matches(
    cosines: Float[Array, "T 2"], alike: Float[Array, "T T"], real: Bool[Array, " T"]
) -> Float[Array, "T F"]:
    """Each segment's likeness to the sentence, and to the segments that match the sentence best."""
    relative = _standardized(cosines, real)
    kin = alike @ masked_softmax(np.array(_FOCUS)[:, None] * relative[:, 1], real).T
    below_best = cosines - jnp.max(cosines, 0, where=real[:, None], initial=-1)
    return jnp.concatenate([5 * (cosines - 0.3), relative, 5 * below_best, 3 * kin, _standardized(kin, real)], -1)


def _neighbours(pairs: Float[Array, "T T"]) -> Float[Array, "T 4"]:
    """Each segment's values with the two before it and the two after it."""
    return jnp.stack([jnp.sum(pairs * np.eye(len(pairs), k=offset), 1) for offset in (-2, -1, 1, 2)], -1)


def _boundary_changes(alike: Float[Array, "T T"]) -> Float[Array, "T F"]:
    """The likeness across each segment's start, and across its end."""
    offsets = np.arange(len(alike)) - np.arange(len(alike) + 1)[:, None]
    across = [
        jnp.sum(((offsets < 0) & (offsets >= -reach)) @ alike * ((offsets >= 0) & (offsets < reach)), -1) / reach**2
        for reach in _REACHES
    ]
    return 3 * jnp.stack([*(own[:-1] for own in across), *(own[1:] for own in across)], -1)
