"""The dynamics interface: from an observed `Scene` to one that also holds its future and its counterfactuals."""

import dataclasses
from typing import Any, Literal

import jax
import numpy as np
from jaxtyping import Int

from dcl_jax.camera import Camera
from dcl_jax.dynamics.forecast import Route
from dcl_jax.dynamics.rigid import RigidBodies, RigidConfig
from dcl_jax.programs.scenes import observed_counterfactual
from dcl_jax.programs.tables import pair_slots
from dcl_jax.scene import CERTAIN, EventKind, Events, Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.errors import InputError

UNSEEN_KINDS = ("predictive", "counterfactual")  # The questions that need dynamics.
MAX_FRAMES = 2048
STRIDE = 5  # The paper predicts every fifth frame, so the future is counted from the last multiple of five.


@dataclasses.dataclass(frozen=True)
class DynamicsConfig:
    # "observed" predicts nothing: a removal cancels the object's own collisions and leaves the rest.
    route: Literal["rigid", "observed"] = "rigid"
    splice: bool = True
    future_frames: int = 60
    rigid: RigidConfig = dataclasses.field(default_factory=RigidConfig)


@dataclasses.dataclass(frozen=True)
class Dynamics:
    config: DynamicsConfig
    camera: Camera
    vocabulary: Vocabulary

    def __call__(self, scene: Scene, name: str = "The scene") -> Scene:
        """Adds a future collision for each pair, however unlikely, and replaces `counterfactual`."""
        scene, config = jax.device_get(scene), self.config
        events = scene.events
        end = int(events.frames[(events.kinds == EventKind.END) & (events.logits > 0)][0])
        events = jax.tree.map(lambda part: part[(events.logits > -CERTAIN) & (events.frames <= end)], events)
        counterfactual = np.array(observed_counterfactual(events, len(scene.present)), np.float32)
        slots = _seen_slots(scene, end)
        if config.route == "observed" or len(slots) < 2:
            return scene.replace(events=events, counterfactual=counterfactual)
        if end >= MAX_FRAMES:
            raise InputError(f"{name} has {end + 1} frames, over the dynamics' limit of {MAX_FRAMES}. Shorten it.")

        last = max(end - end % STRIDE + config.future_frames, end + 1)
        route: Route = RigidBodies(config.rigid, self.camera, self.vocabulary)
        forecast = route(scene.replace(events=events), slots, end, last, config.splice)
        runs = np.full(len(counterfactual), -1)  # Removing an object that has no track gives the factual run.
        runs[slots] = np.arange(len(slots))
        pairs = np.sort(slots[pair_slots(len(slots))])
        possible = (pairs != np.arange(len(runs))[:, None, None]).all(-1) & np.asarray(scene.present)[:, None]
        for one, other in (pairs.T, pairs.T[::-1]):
            counterfactual[:, one, other] = np.where(possible, forecast.ever[runs], -CERTAIN)
        future: Any = np.full(len(pairs), EventKind.COLLISION), pairs, np.maximum(forecast.frames, end + 1)
        events = jax.tree.map(
            lambda *parts: np.concatenate(parts, dtype=parts[0].dtype), events, Events(*future, forecast.future)
        )
        return scene.replace(events=events, counterfactual=counterfactual)


def _seen_slots(scene: Scene, end: int) -> Int[np.ndarray, " N"]:
    """The objects that have a track, by when and where it begins: an order that owes nothing to their slots."""
    visible = np.asarray(scene.visible)[:, : end + 1]
    slots = np.flatnonzero(scene.present & visible.any(1))
    entries = visible[slots].argmax(1)
    return slots[np.lexsort((*np.asarray(scene.centers)[slots, entries].T, entries))]
