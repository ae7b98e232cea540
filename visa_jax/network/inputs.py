"""What the network reads of one video and one sentence, padded to fixed sizes. It holds no label."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

PADDING = -1


class VideoInput(NamedTuple):
    """Real segments come first, and share the duration equally."""

    frames: Float[Array, "T K F"]
    real: Bool[Array, " T"]
    objects: Float[Array, "T N D"]  # Each label's word vector, or zeros.
    actions: Float[Array, "T n D"]


class SentenceInput(NamedTuple):
    words: Float[Array, "S D"]  # Zeros after the last.
    vector: Float[Array, " D"]  # The whole sentence's.
    predicates: Int[Array, " n"]  # Each action node's word, or PADDING.
    arguments: Int[Array, " N"]  # Each object node's word, or PADDING.
    structures: Int[Array, " N"]  # Its structure, which is also the index of its predicate.
    roles: Int[Array, " N"]
