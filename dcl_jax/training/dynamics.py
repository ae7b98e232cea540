"""Trains PropNet on the model's own tracks (eq. 13). It sees no label of any kind."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key

from dcl_jax.dynamics.propnet.network import History, PropNet, draw_weights, remember, unit_patches
from dcl_jax.scene import pair_slots
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Batch, Example, Params

BOX_WEIGHT, PATCH_WEIGHT = 20.0, 0.25
_CLIPS = 8  # From each video.
_CONTACT = 1.6  # Object widths.
_FREE_FLIGHT = 0.05
_KNEE = 0.03  # Where the robust loss turns from square to linear, in object widths.


@dataclasses.dataclass(frozen=True)
class DynamicsTraining:
    """The clips that PropNet learns from."""

    steps: int = 6  # Predicted from one another. The paper predicts one.
    objects: int = 3  # Those nearest to an encounter.
    box_loss: Literal["robust", "squared"] = "robust"  # "squared" is the paper's.


@dataclasses.dataclass(frozen=True)
class DynamicsTask:
    """A record holds a video's `Trajectories`, and its `states` at every frame."""

    network: PropNet
    rehearsal: DynamicsTraining
    patches: bool
    wide_layers: ClassVar[str] = "^(patch_encoder|appearance|(object|relation)_propagator)/"

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        history, stride, size = self.network.config.history, self.network.config.stride, self.rehearsal.objects
        count = max(size, len(record["states"]))
        states, visible, patches = (pad_to(record[name], count) for name in ("states", "visible", "patches"))
        length = visible.shape[1]
        gaps = np.linalg.norm(states[:, None, :, :2] - states[..., :2], axis=-1)
        gaps = np.where(visible[:, None] & visible, gaps, 1e3)
        first, second, moment = _encounters(gaps, states, visible, rng)
        starts = moment - rng.integers(0, stride * self.rehearsal.steps, _CLIPS)
        frames = np.maximum(starts, stride * (history - 1))[:, None] + stride * np.arange(
            1 - history, self.rehearsal.steps + 1
        )
        inside, frames = frames < length, np.minimum(frames, length - 1)

        clips = np.arange(_CLIPS)[:, None]
        during = np.moveaxis(gaps[:, :, frames], 2, 0)
        nearest = np.minimum(during[clips[:, 0], first], during[clips[:, 0], second]).min(-1)
        chosen = nearest.argsort(1)[:, :size]
        left_out = (chosen[..., None] != np.arange(len(states))).all(1)
        # What follows a brush with an object outside the clip cannot be learned from it.
        brushed = ((during[clips, chosen] < _CONTACT) & left_out[:, None, :, None]).any(2)
        index = chosen[..., None], frames[:, None]
        seen = visible[index] & inside[:, None]
        example = {
            "boxes": states[index],
            "seen": seen,
            "counted": seen & ~np.logical_or.accumulate(brushed & (np.arange(frames.shape[1]) >= history - 1), -1),
        }
        across = 1 if self.network.config.coordinates == "ground" else 0
        mirrored = rng.random(_CLIPS) < 0.5
        example["boxes"][mirrored, ..., across] *= -1
        if self.patches:
            steps = np.clip(np.round((frames - (length - 1) % stride) / stride).astype(int), 0, patches.shape[1] - 1)
            pixels = patches[chosen[..., None], steps[:, None]]
            pixels[mirrored] = pixels[mirrored][..., ::-1, :]
            example["patches"] = pixels
        return example

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return draw_weights(self.network.config, key, self.patches)

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        terms = jax.vmap(jax.vmap(lambda clip: self._errors(self.network.bind({"params": params}), clip)))(dict(batch))
        means = {name: values.mean(1) for name, values in terms.items()}
        return means | {"loss": BOX_WEIGHT * means["boxes"] + PATCH_WEIGHT * means.get("patches", 0)}

    def _start(self, network: PropNet, clip: Example) -> History:
        window = slice(self.network.config.history)
        return remember(network, clip["boxes"][:, window], clip["patches"][:, window] if self.patches else None)

    def _errors(self, network: PropNet, clip: Example) -> dict[str, Float[Array, ""]]:
        history, pairs = self.network.config.history, pair_slots(self.rehearsal.objects)
        begun = jnp.cumsum(clip["seen"], 1) > 0

        def advance(state: History, step: Int[Array, ""]) -> tuple[History, dict[str, Array]]:
            state = network(state, begun[pairs, step].all(-1))
            target, free = clip["boxes"][:, step], begun[:, step - 1]
            squares = (state.boxes[:, -1] - target) ** 2
            if self.rehearsal.box_loss == "robust":
                errors = {"boxes": _KNEE * (jnp.sqrt(squares.sum(-1) + _KNEE**2) - _KNEE) / 2}
            else:
                errors = {"boxes": squares.mean(-1)}
            if state.patch is not None:
                errors["patches"] = jnp.mean((state.patch - unit_patches(clip["patches"][:, step])) ** 2, (1, 2, 3))
            # An object that enters during the clip is taken from observation.
            observed = jax.lax.dynamic_slice_in_dim(clip["boxes"], step + 1 - history, history, 1)
            state = state._replace(boxes=jnp.where(free[:, None, None], state.boxes, observed))
            return state, jax.tree.map(lambda error: jnp.mean(error * (free & clip["counted"][:, step])), errors)

        steps = history + jnp.arange(self.rehearsal.steps)
        return jax.tree.map(jnp.mean, jax.lax.scan(advance, self._start(network, clip), steps)[1])


def _encounters(
    gaps: Float[np.ndarray, "N N T"], states: Float[np.ndarray, "N T 4"], visible: Any, rng: np.random.Generator
) -> tuple[Int[np.ndarray, " clips"], ...]:
    """Draws two objects and a frame: mostly where they are near and closing in, and else where one of them moves."""
    closing = np.clip(-np.diff(gaps, append=gaps[..., -1:]), 0, 0.05) * (gaps < _CONTACT)
    speeds = np.linalg.norm(np.diff(states[..., :2], axis=1, append=states[:, -1:, :2]), axis=-1) * visible
    weights = closing + 1e-9
    weights[np.diag_indices(len(gaps))] += _FREE_FLIGHT * np.minimum(speeds, 0.05)
    return np.unravel_index(rng.choice(weights.size, _CLIPS, p=weights.ravel() / weights.sum()), weights.shape)
