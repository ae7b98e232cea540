"""What the network reads of one video and one sentence, padded to fixed sizes. None of it holds the labelled moment."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from visa_jax.data.sentence import ROLES

PADDING = -1
KINDS = ("sentence", "event", "action", "object", *ROLES)  # Of the matching graphs' nodes.


class VideoInput(NamedTuple):
    """T segments of equal duration, with the padding last."""

    frames: Float[Array, "T K F"]
    mask: Bool[Array, " T"]
    objects: Float[Array, "T N D"]  # Each detected label's word vector, or zeros.
    actions: Float[Array, "T n D"]


class Phrases(NamedTuple):
    """The sentence's nodes in the space of the frames. The first is the whole sentence."""

    vectors: Float[Array, "n F"]  # Scaled, so that their products with a scene's frames vary by about 1.
    kinds: Int[Array, " n"]  # Indices into KINDS, or PADDING.
    parents: Int[Array, " n"]  # Each phrase's verb, or PADDING.
    order: Float[Array, " n"]  # -1 for a verb whose clause happens first, and 1 for one that happens last.


class SentenceInput(NamedTuple):
    words: Float[Array, "S D"]  # Zeros after the last.
    vector: Float[Array, " D"]  # The whole sentence's.
    predicates: Int[Array, " n"]  # Each action node's word, or PADDING.
    arguments: Int[Array, " N"]  # Each object node's word, or PADDING.
    structures: Int[Array, " N"]  # Each object node's predicate, as an index into `predicates`.
    roles: Int[Array, " N"]  # Each object node's semantic role.
    phrases: Phrases | None = None  # For `zero_shot`.


class MatchInput(NamedTuple):
    """The sentence's n nodes, each with edges to its k nearest labels from each of S sources, in each segment."""

    vectors: Float[Array, "n D"]  # The first is the whole sentence's.
    kinds: Int[Array, " n"]  # Indices into KINDS, or PADDING.
    parents: Int[Array, " n"]  # Each argument's predicate, or PADDING.
    cosines: Float[Array, "n S k"]  # Of the node and the label.
    label_kinds: Int[Array, "n S k"]
    scores: Float[Array, "n S k T"]
    present: Bool[Array, "n S k T"]  # Whether the segment has the label, and so the edge exists.
    visual: Float[Array, "n T"]  # The product of the node's vector and the segment's embedding.


def blank_inputs(feature_width: int, word_width: int, sources: int) -> tuple[VideoInput, SentenceInput, MatchInput]:
    """The smallest inputs, from which the weights take their shapes."""
    frames, labels, index = jnp.ones((1, 1, feature_width)), jnp.ones((1, 1, word_width)), jnp.zeros(1, int)
    edges, phrases = jnp.ones((1, sources, 1, 1)), Phrases(frames[0], index, index, jnp.zeros(1))
    return (
        VideoInput(frames, jnp.ones(1, bool), labels, labels),
        SentenceInput(labels[0], labels[0, 0], index, index, index, index, phrases),
        MatchInput(labels[0], index, index, edges[..., 0], edges[..., 0].astype(int), edges, edges > 0, edges[0, 0]),
    )


def segment_centers(mask: Bool[Array, " T"]) -> Float[Array, " T"]:
    return (np.arange(len(mask)) + 0.5) / mask.sum()


def segment_coverage(windows: Float[Array, "W 2"], mask: Bool[Array, " T"]) -> Float[Array, " T"]:
    """The share of each segment that lies in a window."""
    edges, (starts, ends) = np.arange(len(mask)), (windows * mask.sum()).T[..., None]
    return jnp.clip(jnp.minimum(ends, edges + 1) - jnp.maximum(starts, edges), 0, 1).max(0) * mask
