"""PropNet's rollouts, made into observations that the concept learner reads as it would a video's."""

import dataclasses
import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from dcl_jax.dynamics.propnet import pasting
from dcl_jax.dynamics.propnet.network import History, PropNet, PropNetConfig, unit_patches
from dcl_jax.dynamics.propnet.trajectories import Coordinates, Trajectories, states_at
from dcl_jax.dynamics.splice import Observed, roll_out_all
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.detections import CROP_SIZE
from dcl_jax.perception.observation import NO_FRAMES, Observation, sampled_frames
from dcl_jax.perception.regions import FrozenBackbone, in_batches
from dcl_jax.scene import NO_OBJECT, pair_slots
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Params

CONTACT = 1.4  # Object widths. A predicted object that comes this near takes another off its observed track.
_MARGIN = 0.25  # An object is followed until it is this share of the image beyond the border.
_STEP_BUCKET = 8


class PredictedScenes(NamedTuple):
    """The rollout without each object in turn, and then the factual one."""

    observations: Observation
    horizons: Int[Array, "runs N T"]  # How many frames the object has been predicted for: 0 while it is observed.
    # The pictures are drawn from these on use, since they would take far more memory.
    patches: UInt8[Array, "runs K N H W 3"]
    floor: UInt8[Array, "runs 3"]

    def with_pictures(self, camera: Camera, shrink: int) -> Observation:
        """One rollout's observation, with its pictures."""
        observation, (width, height) = self.observations, camera.size.astype(int)
        if not len(self.patches):
            return observation

        def picture(frame: Int[Array, ""], patches: UInt8[Array, "N H W 3"]) -> Float[Array, "h w 3"]:
            window, shape = jnp.array([0, 0, width, height]), (height // shrink, width // shrink)
            boxes, visible = observation.boxes[:, frame], observation.visible[:, frame]
            return pasting.paste(patches, boxes, visible, self.floor, window, shape)

        frames = sampled_frames(len(self.patches), observation.length)
        return observation.replace(pictures=jax.vmap(picture)(frames, self.patches))

    def with_features(self, backbone: FrozenBackbone) -> "PredictedScenes":
        """On the host: every rollout with a frozen backbone's features of its pasted frames, and no more patches."""
        scenes = jax.device_get(self)

        def read(run: Any) -> Observation:
            observation = run.observations
            frames = sampled_frames(len(run.patches), observation.length)
            boxes, visible = (part[:, frames].swapaxes(0, 1) for part in (observation.boxes, observation.visible))
            paste = functools.partial(_paste_regions, run.patches, boxes, visible, run.floor)
            return backbone.with_features(observation, functools.partial(in_batches, paste))

        runs = [read(jax.tree.map(operator.itemgetter(run), scenes)) for run in range(len(scenes.floor))]
        observations = jax.tree.map(lambda *parts: np.stack(parts), *runs)
        return scenes._replace(observations=observations, patches=scenes.patches[:, :0])


@jax.jit
def _paste_regions(
    patches: UInt8[Array, "K N H W 3"],
    boxes: Float[Array, "K N 4"],
    visible: Bool[Array, "K N"],
    floor: UInt8[Array, " 3"],
    which: Int[Array, " U"],
    windows: Float[Array, "U 4"],
) -> UInt8[Array, "U h w 3"]:
    paste = jax.vmap(functools.partial(pasting.paste, shape=(CROP_SIZE, CROP_SIZE)), (0, 0, 0, None, 0))
    return paste(patches[which], boxes[which], visible[which], floor, windows).round().astype(jnp.uint8)


class _Inputs(NamedTuple):
    """What was observed, padded. The axis K counts steps. Each array runs on past the video."""

    boxes: Float[Array, "N T 4"]
    visible: Bool[Array, "N T"]
    imputed: Bool[Array, "N T 4"]
    states: Float[Array, "N K+w-1 4"]
    patches: UInt8[Array, "N K+w-1 H W 3"]
    collides: Bool[Array | np.ndarray, "K P"]
    end: int
    last: int


@dataclasses.dataclass(frozen=True)
class ScenePredictor:
    """Rolls PropNet out for each removal, and for the future."""

    config: PropNetConfig
    camera: Camera
    pictures: int  # How many whole frames the concept learner reads.

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.camera, self.config.coordinates == "ground")

    def __call__(
        self,
        params: Params,
        trajectories: Trajectories,
        count: int,
        last: int,
        collisions: Bool[np.ndarray, "T N N"] | None,
    ) -> PredictedScenes:
        """Makes all of one video's rollouts.

        Args:
            params: PropNet's weights.
            trajectories: The video's tracks and patches.
            count: The number of objects to pad to.
            last: The last frame to predict.
            collisions: The observed ones, to splice by. With None, a removal has every object predicted from its
                entry, as in the paper.

        Returns:
            `count` + 1 rollouts, in the video's frames and pixels.
        """
        end, history, stride = trajectories.visible.shape[1] - 1, self.config.history, self.config.stride
        steps = _STEP_BUCKET * -(-(last // stride + 2) // _STEP_BUCKET)
        numbers = np.arange(1 - history, steps)
        collides = np.zeros((steps, count, count), bool)
        if collisions is not None:
            frames, one, other = collisions.nonzero()
            collides[np.maximum(np.round((frames - end % stride) / stride).astype(int), 0), one, other] = True
        inputs = _Inputs(
            boxes=pad_to(trajectories.boxes, count, steps * stride),
            visible=pad_to(trajectories.visible, count, steps * stride),
            imputed=pad_to(trajectories.imputed, count, steps * stride),
            states=pad_to(states_at(trajectories, self.coordinates, end % stride + stride * numbers), count),
            patches=pad_to(trajectories.patches.take(numbers, 1, mode="clip"), count),
            collides=collides[:, *pair_slots(count).T],
            end=end,
            last=last,
        )
        return self._roll_out(params, inputs, collisions is not None)

    @functools.partial(jax.jit, static_argnums=0)
    def _roll_out(self, params: Params, inputs: _Inputs, splice: Bool[Array, ""]) -> PredictedScenes:
        network, history = PropNet(self.config).bind({"params": params}), self.config.history
        count, steps, end, stride = len(inputs.visible), len(inputs.collides), inputs.end, self.config.stride
        pairs, windows = pair_slots(count), np.arange(steps)[:, None] + np.arange(history)

        def step(state: History, linked: Bool[Array, " P"]) -> tuple[History, Bool[Array, " P"]]:
            state = network.step(jax.tree.map(lambda part: jnp.moveaxis(part, -1, 0), state), linked)
            one, other = state.boxes[pairs.T, -2:, :2]
            near = jnp.linalg.norm(one - other, axis=-1).min(-1) < CONTACT
            return jax.tree.map(lambda part: jnp.moveaxis(part, 0, -1), state), linked & near

        codes, patches = (
            network.encode_patches(unit_patches(inputs.patches)),
            unit_patches(inputs.patches[:, history - 1 :]),
        )
        states = History(inputs.states[:, windows], codes[:, windows], patches)
        entries = -((end % stride - inputs.visible.argmax(1)) // stride)
        observed = Observed(
            states=jax.tree.map(lambda part: jnp.moveaxis(part, 0, -1), states),
            exists=inputs.visible.any(1) & (jnp.arange(steps)[:, None] >= entries - 1),
            collides=jnp.asarray(inputs.collides),
            entries=entries + history - 2,  # Without the splice, an object is predicted once its history is whole.
            end=jnp.asarray(end // stride),
        )
        _, trace = roll_out_all(step, observed, splice, lead=1)
        predicted, free = jax.tree.map(lambda part: jnp.moveaxis(part, -1, 1), (trace.states, trace.free))
        removed = jnp.eye(count + 1, count, dtype=bool)
        return jax.vmap(self._observe, (None, None, 0, 0, 0))(inputs, patches, predicted, free, removed)

    def _observe(
        self,
        inputs: _Inputs,
        patches: Float[Array, "N K H W 3"],
        predicted: Any,
        free: Bool[Array, "N K"],
        removed: Bool[Array, " N"],
    ) -> PredictedScenes:
        """Fills in the frames between steps, and pastes the patches."""
        count, length = inputs.visible.shape
        size, frames, stride = self.camera.size, jnp.arange(length), self.config.stride
        steps, into = jnp.divmod(frames - 1 - inputs.end % stride, stride)
        free = free[:, steps] & (steps >= 0)
        before, after = (predicted.boxes[:, steps, index] for index in (-2, -1))
        boxes = self.coordinates.boxes(before + (after - before) * (into[:, None] + 1) / stride)
        boxes = jnp.where(free[..., None], boxes, inputs.boxes)
        near_view = (abs(box_centers(boxes) / size - 0.5) < 0.5 + _MARGIN).all(-1)
        begun = jnp.cumsum(inputs.visible, 1) > 0
        gone = jnp.cumsum(begun & ~jnp.where(free, near_view, inputs.visible), 1) > 0
        visible = begun & ~gone & ~removed[:, None] & (frames <= inputs.last)
        floor = pasting.floor_color(patches[:, inputs.end // stride], inputs.visible.any(1))

        def patches_at(frame: Int[Array, ""]) -> Float[Array, "N H W 3"]:
            step = jnp.maximum(steps[frame], 0)
            return jnp.where(free[:, frame, None, None, None], predicted.patch[:, step], patches[:, step])

        def crop(frame: Int[Array, ""], window: Float[Array, " 4"]) -> Float[Array, "h w 3"]:
            shape = CROP_SIZE, CROP_SIZE
            return pasting.paste(patches_at(frame), boxes[:, frame], visible[:, frame], floor, window, shape)

        best = _clearest_frames(box_centers(boxes), visible, free, size)
        observation = Observation(
            boxes=boxes,
            visible=visible,
            imputed=inputs.imputed & ~free[..., None],
            length=jnp.asarray(inputs.last + 1),
            crops=_as_bytes(jax.vmap(crop)(best, pasting.squares(boxes[jnp.arange(count), best]))),
            owners=jnp.where(visible.any(1), jnp.arange(count), NO_OBJECT),
            crop_frames=best,
            pictures=jnp.asarray(NO_FRAMES),
            shots=jnp.tile(jnp.array([0, inputs.last]), (count, 1)),
            cameras=jnp.zeros((count, 5)),
            crop_features=jnp.zeros((count, 0), jnp.float16),
            union_features=jnp.zeros((0, 0, 0), jnp.float16),
        )
        shown = jax.vmap(patches_at)(sampled_frames(self.pictures, observation.length))
        return PredictedScenes(observation, jnp.cumsum(free, 1), _as_bytes(shown), _as_bytes(floor))


def _as_bytes(pixels: Float[Array, "... 3"]) -> UInt8[Array, "... 3"]:
    return jnp.round(127.5 * (pixels + 1)).astype(jnp.uint8)


def _clearest_frames(
    centers: Float[Array, "N T 2"], visible: Bool[Array, "N T"], free: Bool[Array, "N T"], size: Float[np.ndarray, " 2"]
) -> Int[Array, " N"]:
    """Where each object is farthest from the border and from the others: in a predicted frame, if one shows it."""
    others = visible & ~jnp.eye(len(centers), dtype=bool)[..., None]
    room = jnp.min(abs(centers[:, None] - centers).max(-1), 1, where=others, initial=size[1] / 4)
    room = jnp.minimum(room, 2 * jnp.minimum(centers, size - centers).min(-1))
    return jnp.where(visible, room + size[1] * (free & (room > 0)), -jnp.inf).argmax(1)
