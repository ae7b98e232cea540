"""Conversions between plain facts and scenes, and padding. All but `observed_counterfactual` work on the host."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events, Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.errors import InputError
from dcl_visa.padding import pad_to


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


def scene_of(
    facts: Facts, centers: Float[np.ndarray, "N T 2"], vocabulary: Vocabulary, sizes: Sizes | None = None
) -> Scene:
    """A scene of NumPy arrays in which the facts are certain, padded if `sizes` are given."""
    n = len(facts.objects)
    owners = [(attribute, value) for attribute, values in vocabulary.attributes for value in values]
    attributes = [[description[attribute] == value for attribute, value in owners] for description in facts.objects]
    counterfactual = np.zeros((n, n, n), bool)
    for removed, pairs in facts.counterfactual.items():
        for i, j in pairs:
            counterfactual[removed, i, j] = counterfactual[removed, j, i] = True
    events = Events(
        kinds=_array([event.kind for event in facts.events], np.int32),
        objects=_array([(*event.objects, NO_OBJECT, NO_OBJECT)[:2] for event in facts.events], np.int32),
        frames=_array([event.frame for event in facts.events], np.int32),
        logits=_certain(np.ones(len(facts.events))),
    )
    scene = Scene(
        present=_array(np.ones(n), bool),
        attributes=_certain(np.reshape(attributes, (n, len(owners)))),
        centers=_array(centers, np.float32),
        visible=_array(facts.visible, bool),
        motion=_certain(np.stack([facts.motion[name] for name in vocabulary.motion_names], axis=-1)),
        events=events,
        counterfactual=_certain(counterfactual),
    )
    return scene if sizes is None else pad_scene(scene, sizes)


def facts_of(scene: Scene, vocabulary: Vocabulary) -> Facts:
    """What holds in a scene. Objects are numbered by their order among the present slots."""
    scene = jax.device_get(scene)
    slots = np.flatnonzero(scene.present)
    number = {slot: index for index, slot in enumerate(slots.tolist())}
    objects = [
        {
            attribute: values[int(logits[members].argmax())]
            for (attribute, values), members in zip(vocabulary.attributes, vocabulary.membership, strict=True)
        }
        for logits in scene.attributes[slots]
    ]
    events = [event_in_slot(scene.events, slot) for slot in np.flatnonzero(scene.events.logits > 0).tolist()]
    collides = scene.counterfactual[np.ix_(slots, slots, slots)] > 0
    pairs = list(itertools.combinations(range(len(slots)), 2))
    return Facts(
        objects=objects,
        visible=np.asarray(scene.visible[slots]),
        motion={name: np.asarray(scene.motion[slots, :, m] > 0) for m, name in enumerate(vocabulary.motion_names)},
        events=[event._replace(objects=tuple(number[slot] for slot in event.objects)) for event in events],
        counterfactual={k: {pair for pair in pairs if collides[k][pair]} for k in range(len(slots))},
    )


def event_in_slot(events: Events, slot: int) -> Event:
    objects = tuple(n for n in events.objects[slot].tolist() if n != NO_OBJECT)
    return Event(EventKind(int(events.kinds[slot])), objects, int(events.frames[slot]))


def pad_scene(scene: Scene, sizes: Sizes) -> Scene:
    for name, size, limit in zip(Sizes._fields, sizes_of(scene), sizes, strict=True):
        if size > limit:
            raise InputError(f"The scene has {size} {name}, over the limit of {limit}. Use a shorter or simpler video.")
    n, t, e = sizes

    events = scene.events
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
    )


def _array(values: Any, dtype: type) -> Any:
    """A NumPy array where `Scene` declares a JAX one."""
    return np.asarray(values, dtype)


def _certain(holds: Any) -> Any:
    return np.where(holds, CERTAIN, -CERTAIN).astype(np.float32)
