"""The dynamics interface: from an observed `Scene` to one that also holds its future and its counterfactuals."""

import dataclasses
from typing import Any, Literal, Protocol

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from dcl_jax.camera import Camera
from dcl_jax.dynamics.rigid import RigidBodies, RigidConfig
from dcl_jax.dynamics.splice import NEVER, Outcome
from dcl_jax.programs.scenes import observed_counterfactual
from dcl_jax.programs.tables import pair_slots
from dcl_jax.scene import CERTAIN, EventKind, Events, Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.errors import InputError

UNSEEN_KINDS = ("predictive", "counterfactual")  # The questions that need dynamics.
MAX_FRAMES = 2048
STRIDE = 5  # The paper predicts every fifth frame, so the future is counted from the last multiple of five.
SAME_COLLISION = 15  # A pair's contacts within this many frames are one event.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Platt scaling of the share of an ensemble in which a pair collides."""

    slope: float = 1.25
    even_share: float = 0.46  # The share that means a probability of one half.

    def logits(self, happens: Bool[np.ndarray, "members ..."]) -> Float[np.ndarray, "..."]:
        members, prior = len(happens), 0.5

        def log_odds(votes: Any) -> Any:
            return np.log((votes + prior) / (members - votes + prior))

        return self.slope * (log_odds(happens.sum(0)) - log_odds(min(self.even_share, 1) * members))


@dataclasses.dataclass(frozen=True)
class DynamicsConfig:
    # "observed" predicts nothing: a removal cancels the object's own collisions and leaves the rest.
    route: Literal["rigid", "observed"] = "rigid"
    splice: bool = True
    future_frames: int = 60
    repeat_penalty: float = 3.0  # Taken from the logit of a future collision of a pair that has collided.
    calibration: Calibration = dataclasses.field(default_factory=Calibration)
    rigid: RigidConfig = dataclasses.field(default_factory=RigidConfig)


class Simulator(Protocol):
    def __call__(self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, last: int, splice: bool) -> Outcome:
        """Rolls the objects in `slots` out to frame `last`. Gives `roll_out_all`'s result for each ensemble member."""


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
        simulator: Simulator = RigidBodies(config.rigid, self.camera, self.vocabulary)
        kept, contacts = map(np.asarray, simulator(scene, slots, end, last, config.splice))
        runs = np.full(len(counterfactual), -1)  # Removing an object that has no track gives the factual run.
        runs[slots] = np.arange(len(slots))
        logits = config.calibration.logits(kept | (contacts < NEVER))[runs]
        pairs = np.sort(slots[pair_slots(len(slots))])
        possible = (pairs != np.arange(len(runs))[:, None, None]).all(-1) & np.asarray(scene.present)[:, None]
        for one, other in (pairs.T, pairs.T[::-1]):
            counterfactual[:, one, other] = np.where(possible, logits, -CERTAIN)
        future = self._future(contacts[:, -1], events, pairs, end, last)
        events = jax.tree.map(lambda *parts: np.concatenate(parts, dtype=parts[0].dtype), events, future)
        return scene.replace(events=events, counterfactual=counterfactual)

    def _future(
        self, frames: Int[np.ndarray, "members P"], seen: Events, pairs: Int[np.ndarray, "P 2"], end: int, last: int
    ) -> Events:
        theirs = (np.sort(seen.objects) == pairs[:, None]).all(-1) & (np.asarray(seen.logits) > 0)
        latest = np.where(theirs, seen.frames, -NEVER).max(-1)
        happens = (frames < NEVER) & (frames > latest + SAME_COLLISION)
        typical = np.ma.median(np.ma.array(frames, mask=~happens), axis=0).filled(last)
        fields: dict[str, Any] = {
            "kinds": np.full(len(pairs), EventKind.COLLISION),
            "objects": pairs,
            "frames": np.maximum(typical, end + 1).astype(int),
            "logits": self.config.calibration.logits(happens) - self.config.repeat_penalty * theirs.any(-1),
        }
        return Events(**fields)


def _seen_slots(scene: Scene, end: int) -> Int[np.ndarray, " N"]:
    """The objects that have a track, by when and where it begins: an order that owes nothing to their slots."""
    visible = np.asarray(scene.visible)[:, : end + 1]
    slots = np.flatnonzero(scene.present & visible.any(1))
    entries = visible[slots].argmax(1)
    return slots[np.lexsort((*np.asarray(scene.centers)[slots, entries].T, entries))]
