"""Conversions between plain `Facts` and a `Scene`'s logits, on the host."""

import itertools
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Facts
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events, Scene, Sizes, event_in_slot, pad_scene


def scene_of(
    facts: Facts, centers: Float[np.ndarray, "N T 2"], vocabulary: Vocabulary, sizes: Sizes | None = None
) -> Scene:
    """Makes a scene in which the facts are certain.

    Args:
        facts: The objects and their events, as an annotation gives them.
        centers: Each object's x and y in each frame, as fractions of the image's width and height.
        vocabulary: Orders the concepts.
        sizes: What to pad to, if anything.

    Returns:
        A scene of NumPy arrays, whose logits are all CERTAIN or -CERTAIN.
    """
    n = len(facts.objects)
    concepts = [(attribute, value) for attribute, values in vocabulary.attributes for value in values]
    attributes = [[description[attribute] == value for attribute, value in concepts] for description in facts.objects]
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
        attributes=_certain(np.reshape(attributes, (n, len(concepts)))),
        centers=_array(centers, np.float32),
        visible=_array(facts.visible, bool),
        motion=_certain(np.stack([facts.motion[name] for name in vocabulary.motion_names], axis=-1)),
        events=events,
        counterfactual=_certain(counterfactual),
        geometry=facts.geometry,
    )
    return scene if sizes is None else pad_scene(scene, sizes)


def facts_of(scene: Scene, vocabulary: Vocabulary) -> Facts:
    """Decides what holds in a scene.

    Args:
        scene: One scene, padded or not.
        vocabulary: Names its concepts.

    Returns:
        Each attribute's best value, and all else whose logit is positive. Objects are numbered in the order of the
        present slots.
    """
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
        centers=np.asarray(scene.centers[slots]),
        geometry=scene.geometry and scene.geometry._replace(ground=scene.geometry.ground[slots]),
    )


def _array(values: Any, dtype: type) -> Any:
    """A NumPy array where `Scene` declares a JAX one."""
    return np.asarray(values, dtype)


def _certain(holds: Any) -> Any:
    return np.where(holds, CERTAIN, -CERTAIN).astype(np.float32)
