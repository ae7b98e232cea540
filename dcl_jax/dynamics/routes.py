"""The dynamics interface: from an observed `Scene` to one that also holds its future and its counterfactuals."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import jax
import numpy as np
from jaxtyping import Int

from dcl_jax.concepts.learner import ConceptLearner
from dcl_jax.dynamics.forecast import Request, Rollout, Route, with_forecast
from dcl_jax.dynamics.learned.route import LearnedRoute
from dcl_jax.dynamics.propnet.network import PropNetConfig
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.dynamics.rigid.route import RigidConfig, RigidRoute
from dcl_jax.dynamics.shots import joined_forecasts, joined_rollouts, scene_of_shot, trajectories_of_shot
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import CERTAIN, Scene, end_frame, observed_counterfactual
from dcl_visa.errors import InputError
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Params

if TYPE_CHECKING:  # PropNet's rollouts are imported on use, since the default route needs none of them.
    from dcl_jax.dynamics.propnet.rollouts import ScenePredictor

UNSEEN_KINDS = ("predictive", "counterfactual")  # The questions that need dynamics.
MAX_FRAMES, MAX_FUTURE = 16_384, 500
CROWD, MAX_CROWDED_FRAMES = 10, 2048  # The simulator's work grows with the cube of the objects.
# Rollouts magnify rounding, so they give the same answers only in the same precision, whatever JAX_ENABLE_X64 says.
_single_precision = functools.partial(jax.enable_x64, False)


@dataclasses.dataclass(frozen=True)
class DynamicsConfig:
    """Which route predicts, and how far."""

    # "learned" is "rigid" with the physics that a network reads from the video. It has the same settings.
    # "paper" is "propnet" that never splices.
    # "observed" predicts nothing: a removal cancels the object's collisions and leaves the rest.
    route: Literal["learned", "rigid", "propnet", "paper", "observed"] = "learned"
    splice: bool = True  # After a removal, an object keeps to its observed track until the removal can affect it.
    future_frames: int = 60  # How far past the video to predict.
    rigid: RigidConfig = dataclasses.field(default_factory=RigidConfig)
    propnet: PropNetConfig = dataclasses.field(default_factory=PropNetConfig)

    def __post_init__(self) -> None:
        if self.future_frames > MAX_FUTURE:
            raise InputError(f"The dynamics' future_frames is {self.future_frames}. Make it at most {MAX_FUTURE}.")

    @property
    def splices(self) -> bool:
        return self.splice and self.route in ("learned", "rigid", "propnet")

    @property
    def simulates(self) -> bool:
        """Whether the route rolls out an ensemble of rigid bodies, and so reads the section `rigid`."""
        return self.route in ("learned", "rigid")

    @property
    def needs_pixels(self) -> bool:
        return self.route in ("propnet", "paper")

    def threshold(self, removal: bool) -> float:
        """The probability above which an offered collision is taken to happen. Only an ensemble has to set one."""
        if not self.simulates:
            return 0.5
        return self.rigid.removal_threshold if removal else self.rigid.future_threshold

    def last_frame(self, end: int) -> int:
        """The future is counted from the last multiple of five, where CLEVRER's given scenes end."""
        return max(end - end % 5 + self.future_frames, end + 1)


@dataclasses.dataclass(frozen=True)
class Dynamics:
    """Predicts by the route that its config names.

    Attributes:
        config: The route and its settings.
        learner: Has the camera and the vocabulary, and finds the collisions in PropNet's rollouts.
        params: The weights, under "physics" for the route learned, and under "propnet" and "concepts" for PropNet.
    """

    config: DynamicsConfig
    learner: ConceptLearner
    params: Params

    @property
    def scene_predictor(self) -> "ScenePredictor":
        from dcl_jax.dynamics.propnet.rollouts import ScenePredictor

        return ScenePredictor(self.config.propnet, self.learner.camera, self.learner.config.picture_count)

    def __call__(
        self,
        scene: Scene,
        name: str = "The scene",
        trajectories: Trajectories | None = None,
        shots: Sequence[range] = (),
        cameras: Sequence[Camera] = (),
    ) -> Scene:
        """Predicts a scene's future, and what happens without each of its objects.

        Args:
            scene: One scene, padded or not. Any earlier prediction in it is dropped.
            name: What error messages call it.
            trajectories: Its tracks' pixels, for a route that `needs_pixels`.
            shots: The frames of each shot, if there are cuts. The future is that of the last.
            cameras: Each shot's. The default is the model's.

        Returns:
            A scene of NumPy arrays, with the predicted collisions among its events and in `counterfactual`.

        Raises:
            InputError: The scene is too large for the route, or the route lacks its pixels or weights.
        """
        if len(shots) > 1:
            predicted = [
                self(part, name, pixels, (), view)
                for part, pixels, view in self._by_shot(scene, trajectories, shots, cameras)
            ]
            return joined_forecasts(_observed(scene), shots, predicted)
        request, route = self._prepare(scene, name, trajectories, *cameras)
        if not route or len(request.slots) < 2:
            return request.scene
        with _single_precision():
            return with_forecast(request.scene, route(request), request.slots, request.end)

    def rollout(
        self,
        scene: Scene,
        name: str,
        trajectories: Trajectories | None,
        removed: int | None,
        shots: Sequence[range] = (),
        cameras: Sequence[Camera] = (),
    ) -> Rollout:
        """Gives the tracks of one rollout.

        Args:
            scene: As for a call.
            name: As for a call.
            trajectories: As for a call.
            removed: The slot of the object to remove, or None for the factual rollout.
            shots: As for a call.
            cameras: As for a call.

        Returns:
            A track for each of the scene's slots, from the first frame to the last predicted one.
        """
        if len(shots) > 1:
            parts = self._by_shot(scene, trajectories, shots, cameras)
            return joined_rollouts(
                shots, [self.rollout(part, name, pixels, removed, (), view) for part, pixels, view in parts]
            )
        request, route = self._prepare(scene, name, trajectories, *cameras)
        scene, slots, end, last, _ = request
        centers, visible = (pad_to(part[:, : end + 1], len(part), last + 1) for part in (scene.centers, scene.visible))
        tracks = Rollout(centers, visible, np.zeros_like(visible))
        if route:
            run = slots.tolist().index(removed) if removed in slots.tolist() else -1
            with _single_precision():
                predicted = route.rollout(request, run)
            for whole, part in zip(tracks, predicted, strict=True):
                whole[slots] = part
        visible[np.arange(len(visible)) == removed] = False
        return tracks

    def _by_shot(
        self, scene: Scene, trajectories: Trajectories | None, shots: Sequence[range], cameras: Sequence[Camera]
    ) -> Iterator[tuple[Scene, Trajectories | None, Sequence[Camera]]]:
        scene, stride = _observed(scene), self.config.propnet.stride
        for index, shot in enumerate(shots):
            yield (
                scene_of_shot(scene, shot),
                trajectories_of_shot(trajectories, shot, stride),
                cameras[index : index + 1],
            )

    def _prepare(
        self, scene: Scene, name: str, trajectories: Trajectories | None, camera: Camera | None = None
    ) -> tuple[Request, Route | None]:
        """There is no route where there is nothing to predict."""
        scene, end = _observed(scene), end_frame(scene)
        slots = _seen_slots(scene, end)
        route = self._route(name, trajectories, len(slots), end + 1, camera or self.learner.camera)
        request = Request(scene, slots, end, self.config.last_frame(end), self.config.splices)
        return request, route if len(slots) else None

    def _route(
        self, name: str, trajectories: Trajectories | None, objects: int, frames: int, camera: Camera
    ) -> Route | None:
        if self.config.route == "observed":
            return None
        if self.config.simulates:
            if frames > (limit := MAX_FRAMES if objects <= CROWD else MAX_CROWDED_FRAMES):
                raise InputError(
                    f"{name} has {frames} frames, over the dynamics' limit of {limit} for {objects} objects. "
                    "Shorten it."
                )
            if self.config.route == "rigid":
                return RigidRoute(self.config.rigid, camera, self.learner.vocabulary)
            if "physics" not in self.params:
                raise InputError("The model has no weights for the route learned. Choose the route rigid.")
            return LearnedRoute(self.config.rigid, camera, self.learner.vocabulary, self.params["physics"])
        if "propnet" not in self.params:
            raise InputError("The model has not learned to predict with PropNet. Choose the route rigid.")
        if trajectories is None:
            raise InputError(f"{name} has no pixels, and PropNet needs them. Give the video, or the route rigid.")
        from dcl_jax.dynamics.propnet.route import PropNetRoute, check_limits

        check_limits(name, objects, frames)
        return PropNetRoute(self.scene_predictor, self.learner, self.params, trajectories, camera)


def _observed(scene: Scene) -> Scene:
    """In NumPy, without padding among its events, and without any earlier prediction."""
    scene = jax.device_get(scene)
    kept = (scene.events.logits > -CERTAIN) & (scene.events.frames <= end_frame(scene))
    events = jax.tree.map(lambda part: part[kept], scene.events)
    return scene.replace(events=events, counterfactual=observed_counterfactual(events, len(scene.present)))


def _seen_slots(scene: Scene, end: int) -> Int[np.ndarray, " N"]:
    """The objects that have a track, by when and where it begins: an order that owes nothing to their slots."""
    visible = np.asarray(scene.visible)[:, : end + 1]
    slots = np.flatnonzero(scene.present & visible.any(1))
    entries = visible[slots].argmax(1)
    return slots[np.lexsort((*np.asarray(scene.centers)[slots, entries].T, entries))]
