"""What is known about one video, whether it came from pixels or from a scene file.

Scores are logits: a statement holds where its logit is positive.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.facts import Event, EventKind, Geometry
from dcl_visa.errors import InputError
from dcl_visa.padding import pad_to

CERTAIN = 20.0  # The logit of a given fact. Finite, so that masking keeps gradients finite.
NO_OBJECT = -1


class Events(struct.PyTreeNode):
    """Candidate events, in any order.

    Attributes:
        kinds: Each one's `EventKind`. In a scene there is one START and one END.
        objects: The slots of the one or two objects that take part, and then -1.
        frames: When it happens. An event after END's frame is a predicted one.
        logits: Whether it happens. Padding has the logit -20.
    """

    kinds: Int[Array, " E"]
    objects: Int[Array, "E 2"]
    frames: Int[Array, " E"]
    logits: Float[Array, " E"]


class Scene(struct.PyTreeNode):
    """N objects, their tracks over T frames, and their events: a pytree of arrays, which may be padded.

    Attributes:
        present: False for an object slot that is padding. The real objects come first.
        attributes: A logit for each of `Vocabulary.concepts`. A softmax over an attribute's values gives their
            probabilities.
        centers: x and y, as fractions of the image's width and height.
        visible: In view, even if hidden behind another object. False on padded frames.
        motion: A logit for each of `Vocabulary.motion_names`. It counts only where the object is visible.
        events: Entries, exits and collisions.
        counterfactual: [k, i, j] is the logit that i and j ever collide once k is removed. Symmetric in i and j.
        geometry: For questions about speeds, distances and frame numbers. By default, CLEVRER's camera and clock.
    """

    present: Bool[Array, " N"]
    attributes: Float[Array, "N C"]
    centers: Float[Array, "N T 2"]
    visible: Bool[Array, "N T"]
    motion: Float[Array, "N T M"]
    events: Events
    counterfactual: Float[Array, "N N N"]
    geometry: Geometry | None = None


class Sizes(NamedTuple):
    objects: int
    frames: int
    events: int


LIMITS = Sizes(objects=32, frames=32_768, events=1_280)  # The largest scene that questions are answered on.


def sizes_of(scene: Scene) -> Sizes:
    return Sizes(scene.visible.shape[-2], scene.visible.shape[-1], scene.events.kinds.shape[-1])


def observed_counterfactual(events: Events, n: int) -> Float[Array, "N N N"]:
    """Without dynamics: removing an object cancels its own collisions and leaves all others as they were."""
    xp: Any = np if isinstance(events.logits, np.ndarray) else jnp  # Readers must not compile for each scene's size.
    slots = np.arange(n)
    first, second = events.objects[:, 0, None, None], events.objects[:, 1, None, None]
    collisions = (events.kinds == EventKind.COLLISION)[:, None, None] & (first == slots[:, None]) & (second == slots)
    ordered = xp.where(collisions, events.logits[:, None, None], -CERTAIN).max(axis=0)
    removed = np.eye(n, dtype=bool)
    return xp.where(removed[:, :, None] | removed[:, None, :], -CERTAIN, xp.maximum(ordered, ordered.T))


def event_in_slot(events: Events, slot: int) -> Event:
    objects = tuple(n for n in events.objects[slot].tolist() if n != NO_OBJECT)
    return Event(EventKind(int(events.kinds[slot])), objects, int(events.frames[slot]))


def pad_scene(scene: Scene, sizes: Sizes) -> Scene:
    """On the host. A scene that is larger than `sizes` is refused."""
    for name, size, limit in zip(Sizes._fields, sizes_of(scene), sizes, strict=True):
        if size > limit:
            raise InputError(f"The scene has {size} {name}, over the limit of {limit}. Use a shorter or simpler video.")
    n, t, e = sizes

    events, geometry = scene.events, scene.geometry
    if geometry:
        ground, aspect, frame_ids, seconds = geometry
        geometry = Geometry(pad_to(ground, n, t), aspect, pad_to(frame_ids, t), pad_to(seconds, t))
    return Scene(
        present=pad_to(scene.present, n),
        attributes=pad_to(scene.attributes, n, value=-CERTAIN),
        centers=pad_to(scene.centers, n, t),
        visible=pad_to(scene.visible, n, t),
        motion=pad_to(scene.motion, n, t, value=-CERTAIN),
        events=Events(
            kinds=pad_to(events.kinds, e, value=EventKind.COLLISION),
            objects=pad_to(events.objects, e, value=NO_OBJECT),
            frames=pad_to(events.frames, e),
            logits=pad_to(events.logits, e, value=-CERTAIN),
        ),
        counterfactual=pad_to(scene.counterfactual, n, n, n, value=-CERTAIN),
        geometry=geometry,
    )


def pair_slots(n: int) -> Int[np.ndarray, "P 2"]:
    """Every unordered pair of n slots."""
    return np.stack(np.triu_indices(n, 1), axis=-1)


def end_frame(scene: Scene) -> int:
    """The last observed frame."""
    return int(scene.events.frames[np.argmax((scene.events.kinds == EventKind.END) & (scene.events.logits > 0))])
