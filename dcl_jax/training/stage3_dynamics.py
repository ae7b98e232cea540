"""Stage 3: trains PropNet to predict how the refined tracks go on (eq. 13). It sees no label of any kind."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Key

from dcl_jax.dynamics.propnet.network import History, PropNet, init_propnet, initial_history, unit_patches
from dcl_jax.dynamics.propnet.trajectories import states_at, trajectories_of
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.observation import Observation
from dcl_jax.scene import pair_slots
from dcl_jax.training.run import Run
from dcl_jax.training.settings import DynamicsTraining
from dcl_jax.training.split import Record, from_record
from dcl_visa.io.cache import CachedSource
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Batch, Example, Params

BOX_WEIGHT, PATCH_WEIGHT = 20.0, 0.25
_CLIPS = 8  # From each video.
_CONTACT = 1.6  # Object widths.
_FREE_MOTION = 0.05  # How often a lone moving object is drawn, against a pair that closes in as fast.
_KNEE = 0.03  # Where the robust loss turns from square to linear, in object widths.


def train_dynamics(run: Run) -> None:
    """Trains the "propnet" weights: on boxes alone, which is quick, and then on boxes and image patches."""
    plan = run.plan
    if not plan.trains_dynamics:
        return
    network, records = PropNet(plan.model.dynamics.propnet), trajectory_records(run)
    if "propnet" not in plan.tuned:
        run.fit("box_dynamics", "propnet", DynamicsTask(network, plan.rehearsal, patches=False), records)
    run.fit("patch_dynamics", "propnet", DynamicsTask(network, plan.rehearsal, patches=True), records)


def trajectory_records(run: Run) -> CachedSource:
    """Each video's refined tracks as `Trajectories`, with PropNet's `states` at every frame, and their `shots`."""
    detected = run.split.detections(run.encoder())
    coordinates, stride = run.dynamics().scene_predictor.coordinates, run.plan.model.dynamics.propnet.stride

    def cut_patches(index: int) -> Record:
        record, detections = run.tracks[index], from_record(Detections, detected[index])
        trajectories = trajectories_of(
            detections, record["tracks"], from_record(Observation, record), stride, coordinates.camera
        )
        states = states_at(trajectories, coordinates, np.arange(int(record["length"])))
        return trajectories._asdict() | {"states": states, "shots": record["shots"]}

    return run.split.cached("patches", cut_patches, run.tracks.folder.name, coordinates, stride)


@dataclasses.dataclass(frozen=True)
class DynamicsTask:
    """An example is several short clips from one of the `trajectory_records`, each of a few objects that are close."""

    network: PropNet
    settings: DynamicsTraining
    patches: bool  # Whether image patches are predicted too.
    wide_layers: ClassVar[str] = "^(patch_encoder|appearance|(object|relation)_propagator)/"

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        history, stride, size = self.network.config.history, self.network.config.stride, self.settings.objects
        count = max(size, len(record["states"]))
        states, visible, patches = (pad_to(record[name], count) for name in ("states", "visible", "patches"))
        length = visible.shape[1]
        distances = np.linalg.norm(states[:, None, :, :2] - states[..., :2], axis=-1)
        distances = np.where(visible[:, None] & visible, distances, 1e3)
        first, second, moment = _encounters(distances, states, visible, rng)
        starts = moment - rng.integers(0, stride * self.settings.steps, _CLIPS)
        offsets = stride * np.arange(1 - history, self.settings.steps + 1)
        frames = np.maximum(starts, stride * (history - 1))[:, None] + offsets
        shots = pad_to(record["shots"], count)[first]  # A clip shows nothing beyond a cut.
        inside, frames = (shots[:, :1] <= frames) & (frames <= shots[:, 1:]), np.minimum(frames, length - 1)

        clips = np.arange(_CLIPS)[:, None]
        clip_distances = np.moveaxis(distances[:, :, frames], 2, 0)
        nearest = np.minimum(clip_distances[clips[:, 0], first], clip_distances[clips[:, 0], second]).min(-1)
        chosen = nearest.argsort(1)[:, :size]
        left_out = (chosen[..., None] != np.arange(len(states))).all(1)
        # What follows a contact with an object outside the clip cannot be learned from it.
        touched = ((clip_distances[clips, chosen] < _CONTACT) & left_out[:, None, :, None]).any(2)
        index = chosen[..., None], frames[:, None]
        seen = visible[index] & inside[:, None]
        example = {
            "boxes": states[index],
            "seen": seen,
            "counted": seen & ~np.logical_or.accumulate(touched & (np.arange(frames.shape[1]) >= history - 1), -1),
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
        return init_propnet(self.network.config, key, self.patches)

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        terms = jax.vmap(jax.vmap(lambda clip: self._errors(self.network.bind({"params": params}), clip)))(dict(batch))
        means = {name: values.mean(1) for name, values in terms.items()}
        return means | {"loss": BOX_WEIGHT * means["boxes"] + PATCH_WEIGHT * means.get("patches", 0)}

    def _errors(self, network: PropNet, clip: Example) -> dict[str, Float[Array, ""]]:
        """The mean errors of one clip's rollout."""
        history, pairs = self.network.config.history, pair_slots(self.settings.objects)
        entered = jnp.cumsum(clip["seen"], 1) > 0

        def advance(state: History, step: Int[Array, ""]) -> tuple[History, dict[str, Array]]:
            state = network.step(state, entered[pairs, step].all(-1))
            target, predicted = clip["boxes"][:, step], entered[:, step - 1]
            squares = (state.boxes[:, -1] - target) ** 2
            if self.settings.box_loss == "robust":
                errors = {"boxes": _KNEE * (jnp.sqrt(squares.sum(-1) + _KNEE**2) - _KNEE) / 2}
            else:
                errors = {"boxes": squares.mean(-1)}
            if state.patch is not None:
                errors["patches"] = jnp.mean((state.patch - unit_patches(clip["patches"][:, step])) ** 2, (1, 2, 3))
            # An object that enters clip_distances the clip is taken from observation.
            observed = jax.lax.dynamic_slice_in_dim(clip["boxes"], step + 1 - history, history, 1)
            state = state._replace(boxes=jnp.where(predicted[:, None, None], state.boxes, observed))
            return state, jax.tree.map(lambda error: jnp.mean(error * (predicted & clip["counted"][:, step])), errors)

        steps = history + jnp.arange(self.settings.steps)
        start = initial_history(
            network, clip["boxes"][:, :history], clip["patches"][:, :history] if self.patches else None
        )
        return jax.tree.map(jnp.mean, jax.lax.scan(advance, start, steps)[1])


def _encounters(
    distances: Float[np.ndarray, "N N T"],
    states: Float[np.ndarray, "N T 4"],
    visible: Bool[np.ndarray, "N T"],
    rng: np.random.Generator,
) -> tuple[Int[np.ndarray, " clips"], ...]:
    """Draws two objects and a frame: mostly where they are near and closing in, and else where one of them moves."""
    closing = np.clip(-np.diff(distances, append=distances[..., -1:]), 0, 0.05) * (distances < _CONTACT)
    speeds = np.linalg.norm(np.diff(states[..., :2], axis=1, append=states[:, -1:, :2]), axis=-1) * visible
    weights = closing + 1e-9
    weights[np.diag_indices(len(distances))] += _FREE_MOTION * np.minimum(speeds, 0.05)
    return np.unravel_index(rng.choice(weights.size, _CLIPS, p=weights.ravel() / weights.sum()), weights.shape)
