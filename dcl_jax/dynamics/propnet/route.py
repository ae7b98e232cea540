"""The paper's route: PropNet predicts each rollout, and the learned collision concept reads it."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from dcl_jax.concepts.learner import ConceptLearner
from dcl_jax.dynamics.forecast import Forecast, Request, Rollout
from dcl_jax.dynamics.propnet.rollouts import PredictedScenes, ScenePredictor
from dcl_jax.dynamics.propnet.trajectories import Trajectories, reprojected
from dcl_jax.facts import EventKind
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.regions import FrozenBackbone
from dcl_jax.scene import CERTAIN, Scene, pair_slots
from dcl_visa.errors import InputError
from dcl_visa.padding import padded_size
from dcl_visa.training.task import Params

SLOTS = (6, 8, 12, 16)  # Objects are padded to one of these, which bounds the number of compilations.
MAX_FRAMES = 512


def check_limits(name: str, objects: int, frames: int) -> None:
    """Raises if a video is too large to roll out."""
    for what, size, limit in (("objects", objects, SLOTS[-1]), ("frames", frames, MAX_FRAMES)):
        if size > limit:
            raise InputError(f"{name} has {size} {what}, over PropNet's limit of {limit}. Use the route rigid.")


@functools.partial(jax.jit, static_argnums=0)
def score_rollouts(
    learner: ConceptLearner, params: Params, rollouts: PredictedScenes, end: Int[Array, ""], stride: int
) -> Forecast:
    """Scores the collisions in PropNet's rollouts. It is differentiable, so stage 4 trains the concepts through it.

    Args:
        learner: The concept learner.
        params: Its weights.
        rollouts: From a `ScenePredictor`.
        end: The video's last frame.
        stride: The frames in one of PropNet's steps.

    Returns:
        Logits for every pair of slots, padding included.
    """

    def predicted_collisions(run: PredictedScenes) -> tuple[Array, Array]:
        observation = run.with_pictures(learner.camera, learner.config.picture_shrink)
        return learner.bind({"params": params}).predicted_collisions(observation, run.horizons)

    logits, frames = jax.vmap(predicted_collisions)(rollouts)
    # The frames of a predicted step are interpolated, so a collision in the first may be dated a little early.
    later = jnp.where(frames[-1] > end - stride, logits[-1], -CERTAIN)
    return Forecast(logits.max(-1), later.max(-1), frames[-1, jnp.arange(len(later)), later.argmax(-1)])


@dataclasses.dataclass(frozen=True)
class PropNetRoute:
    """A `Route` for one video, whose patches it holds."""

    scene_predictor: ScenePredictor
    learner: ConceptLearner
    params: Params  # Has the keys "propnet" and "concepts", and "backbone" if that is frozen.
    trajectories: Trajectories  # As the model's camera would see them.
    camera: Camera  # The video's.

    def __call__(self, request: Request) -> Forecast:
        rollouts, stride = self._predict(request), self.scene_predictor.config.stride
        if (concepts := self.learner.config).is_frozen:
            backbone = FrozenBackbone(self.params["backbone"], concepts.sampled_frames, self.learner.camera.size)
            rollouts = rollouts.with_features(backbone)
        forecast = score_rollouts(self.learner, self.params["concepts"], rollouts, request.end, stride)
        (ever, future, frames), objects, count = (
            jax.device_get(forecast),
            len(request.slots),
            rollouts.horizons.shape[1],
        )
        runs, used = np.r_[:objects, count], pair_slots(count)[:, 1] < objects
        return Forecast(ever[runs][:, used], future[used], frames[used])

    def rollout(self, request: Request, run: int) -> Rollout:
        observations, horizons, *_ = jax.device_get(self._predict(request))
        boxes = reprojected(np.asarray(observations.boxes), self.learner.camera, self.camera)
        parts = box_centers(boxes) / self.camera.size, observations.visible, horizons > 0
        return Rollout(*(part[run, : len(request.slots), : request.last + 1] for part in parts))

    def _predict(self, request: Request) -> PredictedScenes:
        scene, slots, end, last, splice = request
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
