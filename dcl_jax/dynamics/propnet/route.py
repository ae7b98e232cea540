"""The paper's route: PropNet imagines each run, and the learned collision concept reads it."""

import dataclasses
import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from dcl_jax.concepts.learner import ConceptLearner
from dcl_jax.dynamics.forecast import Forecast, Replay
from dcl_jax.dynamics.propnet.rollouts import PredictedScenes, ScenePredictor
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.facts import EventKind
from dcl_jax.perception.boxes import box_centers
from dcl_jax.scene import CERTAIN, Scene, pair_slots
from dcl_visa.errors import InputError
from dcl_visa.padding import padded_size
from dcl_visa.training.task import Params

SLOTS = (6, 8, 12, 16)  # Objects are padded to one of these, which bounds the number of compilations.
MAX_FRAMES = 512


def check_limits(name: str, objects: int, frames: int) -> None:
    for what, size, limit in (("objects", objects, SLOTS[-1]), ("frames", frames, MAX_FRAMES)):
        if size > limit:
            raise InputError(f"{name} has {size} {what}, over PropNet's limit of {limit}. Use the route rigid.")


@functools.partial(jax.jit, static_argnums=0)
def read_runs(
    learner: ConceptLearner, params: Params, imagined: PredictedScenes, end: Int[Array, ""], stride: int
) -> Forecast:
    """It is differentiable, so that answers about the unseen teach the concepts."""

    def predicted_collisions(run: PredictedScenes) -> tuple[Array, Array]:
        observation = run.painted(learner.camera, learner.config.picture_shrink)
        return cast(
            tuple[Array, Array], learner.apply({"params": params}, observation, run.ages, method="predicted_collisions")
        )

    logits, frames = jax.vmap(predicted_collisions)(imagined)
    # The frames of a predicted step are interpolated, so a collision in the first may be dated a little early.
    later = jnp.where(frames[-1] > end - stride, logits[-1], -CERTAIN)
    return Forecast(logits.max(-1), later.max(-1), frames[-1, jnp.arange(len(later)), later.argmax(-1)])


@dataclasses.dataclass(frozen=True)
class PropNetRoute:
    scene_predictor: ScenePredictor
    learner: ConceptLearner
    params: Params  # Has the keys "propnet" and "concepts".
    trajectories: Trajectories

    def __call__(self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, last: int, splice: bool) -> Forecast:
        imagined, stride = self._imagine(scene, slots, end, last, splice), self.scene_predictor.config.stride
        count = imagined.ages.shape[1]
        ever, future, frames = jax.device_get(read_runs(self.learner, self.params["concepts"], imagined, end, stride))
        runs, used = np.r_[: len(slots), count], pair_slots(count)[:, 1] < len(slots)
        return Forecast(ever[runs][:, used], future[used], frames[used])

    def replay(self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, last: int, splice: bool, run: int) -> Replay:
        seen, ages, *_ = jax.device_get(self._imagine(scene, slots, end, last, splice))
        parts = box_centers(seen.boxes) / self.learner.camera.size, seen.visible, ages > 0
        return Replay(*(part[run, : len(slots), : last + 1] for part in parts))

    def _imagine(
        self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, last: int, splice: bool
    ) -> PredictedScenes:
        count = padded_size(len(slots), SLOTS)
        trajectories = Trajectories(*(part[slots] for part in self.trajectories))
        collisions = _collisions(scene, end)[:, slots[:, None], slots] if splice else None
        return self.scene_predictor(self.params["propnet"], trajectories, count, last, collisions)


def _collisions(scene: Scene, end: int) -> Bool[np.ndarray, "T N N"]:
    events: Any = scene.events
    seen = (events.kinds == EventKind.COLLISION) & (events.logits > 0)
    collisions = np.zeros((end + 1, len(scene.present), len(scene.present)), bool)
    collisions[events.frames[seen], *events.objects[seen].T] = True
    return collisions | collisions.mT
