"""The packaged model's network. It reads only similarities, so it can learn on generated ones and serve any encoder.

1. The video is divided into scenes, where the picture changes wholly. All that follows is computed within a scene, and
   nothing reads a position. So other footage before or after it does not change a moment.
2. Each phrase of the sentence is a node. Its state in a segment says how its similarity stands out there (eq. 10).
3. `Binding` (eq. 1-2) passes a clause's phrases to its verb, so that they must hold at the same time.
4. The clauses are pooled (eq. 4), with the first and the last kept apart. A span gains if they come in that order.
"""

import itertools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from visa_jax.network.attention import EXCLUDED
from visa_jax.network.config import NetworkConfig
from visa_jax.network.extensions.matching import Binding
from visa_jax.network.extensions.similarity import span_similarity, unit
from visa_jax.network.extensions.spans import SpanHead, Spans, in_scene, shifted, span_sums
from visa_jax.network.inputs import KINDS, PADDING, Phrases

_ACTION, _EVENT = KINDS.index("action"), KINDS.index("event")
_CUT_REACH = 2  # Segments on each side, so that a flash or a passer-by starts no scene.
_BOUNDARY_WIDTHS = (1, 2, 4)
_REACH = 2 * max(_BOUNDARY_WIDTHS)
_NEIGHBOURS = np.r_[-6:0, 1:7]  # A similarity is smoothed over those of these that look the same.
_SHARPNESS = np.array([1.0, 3.0])  # Of the softmax that picks out a scene's best segments.
_SHARE_WEIGHT = 3
_IOU_WEIGHT = 1  # With less, a clear moment is padded, which costs no hit.
_MOST = 4  # Standard deviations. A brief event in a long scene has more than any that training shows.
_LEAST_SPREAD = 0.1  # Similarities that vary less within a scene say nothing.


class Curves(NamedTuple):
    """All that the network knows of a video and a sentence."""

    similarities: Float[Array, "n T"]  # Of each phrase. They vary by about 1 within a scene.
    frames: Float[Array, "T F"]  # Only their products with each other are read.
    scenes: Int[Array, " T"]  # Counted from 0, or PADDING.
    kinds: Int[Array, " n"]  # These three are as in `Phrases`.
    parents: Int[Array, " n"]
    order: Float[Array, " n"]

    @classmethod
    def compare(cls, frames: Float[Array, "T F"], mask: Bool[Array, " T"], phrases: Phrases, cut: float) -> "Curves":
        """A scene starts where no frame just before has a cosine of `cut` with any frame just after."""
        frames = unit(frames) * mask[:, None]
        products, pairs = (
            _products(frames, 2 * _CUT_REACH),
            itertools.product(range(1, _CUT_REACH + 1), range(_CUT_REACH)),
        )
        across = jnp.hstack([shifted(products[:, before + after, None], -before) for before, after in pairs]).max(1)
        scenes = jnp.where(mask, jnp.cumsum((across < cut).at[0].set(False)), PADDING)
        return cls(phrases.vectors @ frames.T, frames, scenes, *phrases[1:])


class ZeroShot(nn.Module):
    config: NetworkConfig
    training: bool = False

    @nn.compact
    def __call__(self, curves: Curves, longest: int, learned: Float[Array, "T F"] | float = 0.0) -> Spans:
        """`learned` is what fine-tuning adds to the whole sentence's state."""
        config, (_, frames, scenes, kinds, parents, order) = self.config, curves
        width, mask, verbs = config.width, scenes >= 0, kinds == _ACTION
        centered = unit(frames - _scene_means(frames, scenes)) * mask[:, None]
        products = _products(centered, _REACH)
        matches, relative = _matches(curves.similarities.T, products, scenes)

        texts = nn.Embed(len(KINDS), width, name="kind")(kinds.clip(0))
        scale, shift = jnp.split(nn.Dense(2 * width, name="film")(texts)[:, None], 2, -1)
        states = nn.relu(nn.Dense(width, name="match")(matches) * (1 + scale) + shift)
        _, states = Binding(name="binding")(texts, states, jnp.where(kinds >= 0, parents, PADDING))

        members = jnp.stack([verbs, verbs & (order < 0), verbs & (order > 0)])
        events = jnp.einsum("en,ntf->etf", members / jnp.maximum(members.sum(1, keepdims=True), 1), states)
        # The gradient of `max` finds its place by equality, which rounding can undo.
        best = jnp.take_along_axis(states, jnp.where(verbs[:, None, None], states, -1).argmax(0, keepdims=True), 0)[0]
        segments = jnp.concatenate(
            [states[0] + learned, *events, best, matches[0], _context(centered, products, relative, scenes)], -1
        )
        head = SpanHead(config.head_width, config.confidence, config.dropout * self.training, name="spans")
        ordered = _in_order(matches[..., 0], jnp.where(kinds == _EVENT, order[parents], 0), longest)
        spans = head(segments, mask, jnp.dstack([span_similarity(centered, longest) / 2, ordered]), longest, scenes)
        # However unlike the generated ones a video is, a span of segments that do not match must not win.
        shares = span_sums(nn.sigmoid(spans.relevance)[:, None], longest)[..., 0] / np.arange(1, longest + 1)
        return spans._replace(iou_weight=_IOU_WEIGHT, logits=spans.logits + _SHARE_WEIGHT * jnp.log(shares.clip(1e-3)))


def _in_order(relative: Float[Array, "n T"], order: Float[Array, " n"], longest: int) -> Float[Array, "T L"]:
    """By how much the last clause outdoes the first in a span's second half, and the first the last in its first."""
    sums = span_sums((order @ relative)[:, None] / jnp.maximum(abs(order).sum(), 1), longest)[..., 0]
    lengths = np.arange(1, longest + 1)
    # A middle segment counts for neither half.
    return 4 * (sums - sums[:, (lengths - 1) // 2] - (lengths > 1) * sums[:, lengths // 2 - 1]) / lengths


def _matches(
    similarities: Float[Array, "T n"], products: Float[Array, "T K"], scenes: Int[Array, " T"]
) -> tuple[Float[Array, "n T f"], Float[Array, " T"]]:
    """Each phrase's similarity beside the others in its scene, and the whole sentence's in standard deviations."""
    means = _scene_means(similarities, scenes)
    above = similarities - means
    spread = jnp.sqrt(_scene_means(above**2, scenes) + _LEAST_SPREAD**2)
    top, bottom = _scene_maxima(similarities, scenes), -_scene_maxima(-similarities, scenes)
    best_scene = jnp.where(scenes >= 0, top[:, 0] + means[:, 0], EXCLUDED).argmax()
    relative = (above / spread).clip(-_MOST, _MOST)
    alike = jnp.hstack([_between(products, scenes, *sorted((0, offset))) for offset in _NEIGHBOURS]).T.clip(0) ** 2
    near = jnp.stack([in_scene(relative, scenes, offset) for offset in _NEIGHBOURS])
    features = [
        relative,
        (relative + jnp.einsum("kt,ktn->tn", alike, near)) / (1 + alike.sum(0)[:, None]),
        2 * (similarities - bottom) / (top - bottom + _LEAST_SPREAD) - 1,
        *map(jnp.arcsinh, (above, similarities - top, (similarities - top[best_scene]) / 2, (top - top[best_scene]))),
        jnp.log(spread + (top - bottom) / 8),
    ]
    return jnp.stack(features, -1).swapaxes(0, 1), relative[:, 0]


def _context(
    centered: Float[Array, "T F"], products: Float[Array, "T K"], relative: Float[Array, " T"], scenes: Int[Array, " T"]
) -> Float[Array, "T f"]:
    """How the picture changes at each segment's start and end, and how like it is to those that match best."""

    def across(edge: int, width: int) -> Float[Array, "T 1"]:
        pairs = itertools.product(range(edge - width, edge), range(edge, edge + width))
        return jnp.mean(jnp.stack([_between(products, scenes, *pair) for pair in pairs]), 0)

    changes = jnp.hstack([across(edge, width) for width in _BOUNDARY_WIDTHS for edge in (0, 1)])
    weights = jnp.exp(_SHARPNESS * (relative - _scene_maxima(relative, scenes))[:, None].clip(max=0))
    best = (_scene_means(weight[:, None] * centered, scenes) for weight in weights.T)
    to_best = jnp.stack([jnp.sum(mean * centered, 1) for mean in best], 1) / (_scene_means(weights, scenes) + 1e-9)
    standardized = (to_best / jnp.sqrt(_scene_means(to_best**2, scenes) + 1e-3)).clip(-_MOST, _MOST)
    lengths = jraph.segment_sum(jnp.ones(len(scenes)), scenes, len(scenes))[scenes].clip(1, 80)
    return jnp.concatenate([2 * changes, 2 * to_best, standardized, jnp.log(lengths / 16)[:, None]], -1)


def _products(vectors: Float[Array, "T F"], count: int) -> Float[Array, "T count"]:
    """Of each row with itself and those after it. Taken in turn, they need no copies of a long video."""
    padded = jnp.pad(vectors, ((0, count), (0, 0)))
    return jax.lax.map(
        lambda k: jnp.sum(vectors * jax.lax.dynamic_slice_in_dim(padded, k, len(vectors)), 1), np.arange(count)
    ).T


def _between(products: Float[Array, "T K"], scenes: Int[Array, " T"], one: int, other: int) -> Float[Array, "T 1"]:
    """For segment t, the product of t + one with the later t + other, if both are of its scene."""
    return in_scene(products[:, other - one, None], scenes, one) * in_scene(jnp.ones((len(scenes), 1)), scenes, other)


def _scene_means(values: Float[Array, "T ..."], scenes: Int[Array, " T"]) -> Float[Array, "T ..."]:
    return jraph.segment_mean(values, scenes, len(scenes))[scenes.clip(0)]


def _scene_maxima(values: Float[Array, "T ..."], scenes: Int[Array, " T"]) -> Float[Array, "T ..."]:
    return jraph.segment_max(values, scenes, len(scenes))[scenes.clip(0)]
