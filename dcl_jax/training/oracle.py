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
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.observation import Observation
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import CERTAIN, Scene

_NEVER = -1000  # The collision frame of a pair that does not collide.


def track_labels(observation: Observation, annotation: Scene, camera: Camera) -> dict[str, np.ndarray]:
    """Each track's concepts, and the frame at which each pair collides, from an `aligned` annotation."""
    centers = box_centers(np.asarray(observation.boxes)) / camera.size
    events, slots = annotation.events, len(centers)
    match = match_objects(centers, np.asarray(observation.visible), annotation)
    concepts = np.zeros((slots, annotation.attributes.shape[1]), bool)  # A track of no object has none.
    concepts[list(match.values())] = np.asarray(annotation.attributes)[list(match)] > 0
    frames = np.full((slots, slots), _NEVER, np.int32)
    for (one, other), frame, logit in zip(events.objects.tolist(), events.frames, events.logits, strict=True):
        if logit > 0 and one in match and other in match:
            frames[match[one], match[other]] = frames[match[other], match[one]] = frame
    return {"concept_labels": concepts, "collision_labels": frames}


def padded_labels(record: Mapping[str, Any], objects: int) -> dict[str, np.ndarray]:
    padding = 0, objects - len(record["concept_labels"])
    return {
        "concept_labels": np.pad(record["concept_labels"], (padding, (0, 0))),
        "collision_labels": np.pad(record["collision_labels"], padding, constant_values=_NEVER),
    }


def label_loss(scene: Scene, labels: Mapping[str, Any], vocabulary: Vocabulary) -> Float[Array, ""]:
    """Cross-entropy on each attribute and on each candidate collision, per object."""
    log_probabilities = jax.nn.log_softmax(within_attribute(scene.attributes[:, None], vocabulary.membership))
    attribute_loss = -jnp.sum(log_probabilities, where=labels["concept_labels"][:, None] & vocabulary.membership)
    events = scene.events
    happens = abs(labels["collision_labels"][tuple(events.objects.T)] - events.frames) <= COLLISION_TOLERANCE
    candidates = (events.kinds == EventKind.COLLISION) & (events.logits > -CERTAIN)
    collision_loss = jnp.sum(optax.sigmoid_binary_cross_entropy(events.logits, happens), where=candidates)
    return (attribute_loss + collision_loss) / jnp.maximum(scene.present.sum(), 1)
