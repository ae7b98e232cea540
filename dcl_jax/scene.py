"""What is known about one video, whether it came from pixels or from a scene file.

Scores are logits: a statement holds where its logit is positive.
"""

from flax import struct
from jaxtyping import Array, Bool, Float, Int

CERTAIN = 20.0  # The logit of a given fact. Finite, so that masking keeps gradients finite.
NO_OBJECT = -1


class Events(struct.PyTreeNode):
    """Candidate events in any order, one START and one END among them. Padding has the logit -CERTAIN."""

    kinds: Int[Array, " E"]
    objects: Int[Array, "E 2"]  # Slots of the participants, then NO_OBJECT.
    frames: Int[Array, " E"]  # An event after END's frame is a predicted one.
    logits: Float[Array, " E"]


class Scene(struct.PyTreeNode):
    """Objects, their tracks and their events, padded to fixed sizes."""

    present: Bool[Array, " N"]  # False for padding.
    attributes: Float[Array, "N C"]  # An object's value for an attribute is the highest-scoring one.
    centers: Float[Array, "N T 2"]  # x and y, as fractions of the image's width and height.
    visible: Bool[Array, "N T"]  # In view, even if hidden behind another object. False on padded frames.
    motion: Float[Array, "N T M"]  # Meaningful only where visible.
    events: Events
    counterfactual: Float[Array, "N N N"]  # [k, i, j]: i and j ever collide once k is removed. Symmetric in i, j.
