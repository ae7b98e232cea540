"""DCL-Oracle's extra supervision (section 4.2): the annotations' attributes and collisions."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.evaluation.perception import COLLISION_TOLERANCE, match_objects
from dcl_jax.facts import EventKind
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.observation import Observation
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import CERTAIN, Scene
from dcl_visa.padding import pad_to


def track_labels(observation: Observation, annotation: Scene, size: Float[np.ndarray, " 2"]) -> dict[str, np.ndarray]:
    """Each track's concepts, and the frames at which each pair collides, from an `aligned` annotation."""
    centers = box_centers(np.asarray(observation.boxes)) / size
    events, slots = annotation.events, len(centers)
    match = match_objects(centers, np.asarray(observation.visible), annotation)
    concepts = np.zeros((slots, annotation.attributes.shape[1]), bool)  # A track of no object has none.
    concepts[list(match.values())] = np.asarray(annotation.attributes)[list(match)] > 0
    collides = np.zeros((slots, slots, int(observation.length)), bool)
    for (one, other), frame, logit in zip(events.objects.tolist(), events.frames, events.logits, strict=True):
        if logit > 0 and one in match and other in match:
            collides[match[one], match[other], frame] = collides[match[other], match[one], frame] = True
    return {"concept_labels": concepts, "collision_labels": collides}


def padded_labels(record: Mapping[str, Any], objects: int, frames: int) -> dict[str, np.ndarray]:
    return {
        "concept_labels": pad_to(record["concept_labels"], objects),
        "collision_labels": pad_to(record["collision_labels"], objects, objects, frames),
    }


def label_loss(scene: Scene, labels: Mapping[str, Any], vocabulary: Vocabulary) -> Float[Array, ""]:
    """Cross-entropy on each attribute and on each candidate collision, per object."""
    log_probabilities = jax.nn.log_softmax(within_attribute(scene.attributes[:, None], vocabulary.membership))
    attribute_loss = -jnp.sum(log_probabilities, where=labels["concept_labels"][:, None] & vocabulary.membership)
    events = scene.events
    collides = labels["collision_labels"][tuple(events.objects.T)]
    happens = (collides & (abs(jnp.arange(collides.shape[1]) - events.frames[:, None]) <= COLLISION_TOLERANCE)).any(1)
    candidates = (events.kinds == EventKind.COLLISION) & (events.logits > -CERTAIN)
    collision_loss = jnp.sum(optax.sigmoid_binary_cross_entropy(events.logits, happens), where=candidates)
    return (attribute_loss + collision_loss) / jnp.maximum(scene.present.sum(), 1)
