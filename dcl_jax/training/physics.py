"""Trains the network of the route `learned`, from tracks alone: it sees the start of a clip, and predicts the rest.

The loss is the energy score of a few sampled rollouts. It is least when they are spread as the truth is, so the network
learns how sure to be as well. Its gradient flows back through the simulation.
"""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from dcl_jax.dynamics.learned.network import KINDS, PRIOR, WALLED, init_network
from dcl_jax.dynamics.learned.simulation import read_physics, sample_member
from dcl_jax.dynamics.learned.walls import WALLS
from dcl_jax.dynamics.rigid import fitting
from dcl_jax.dynamics.rigid.bodies import norm
from dcl_jax.dynamics.rigid.measuring import measure
from dcl_jax.dynamics.rigid.route import RigidConfig, RigidRoute
from dcl_jax.dynamics.shots import scene_of_shot
from dcl_jax.encoded import EncodedVideo
from dcl_jax.perception.detections import Detections
from dcl_jax.scene import pair_slots
from dcl_jax.training.physics_worlds import BODIES, Clip, World, generate_worlds, tracked
from dcl_jax.training.run import Run
from dcl_jax.training.split import from_record
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Batch, Example, Params

MAX_WORLDS = 12_288  # Each is tracked and cut anew for every example.
_LEAST_SEEN, _MOST_SEEN = 10, 96  # Frames.
_HORIZON, _STRIDE = 40, 5  # Frames that are predicted, and between those that are scored.
_SAMPLES = 3
_CONTACT = 3.5  # Radii.
_log = logging.getLogger(__name__)


def train_physics(run: Run) -> None:
    """Trains the "physics" weights on generated worlds, or tunes inherited ones on the training videos' tracks."""
    plan, task = run.plan, PhysicsTask(run.plan.model.dynamics.rigid)
    if not plan.trains_physics:
        return
    if "physics" not in plan.tuned:
        schedule = plan.schedules["physics"]
        worlds = generate_worlds(min(schedule.steps * schedule.batch_size, MAX_WORLDS), plan.seed)
        run.fit("physics", "physics", task, worlds)
    elif clips := _training_clips(run):
        run.fit("tuned_physics", "physics", task, clips)
    else:
        _log.warning("The physics are not tuned, since no training video has a track that is long enough.")


def clips_of(video: EncodedVideo, config: RigidConfig) -> list[Clip]:
    """One for each shot that has something to predict. The targets are the tracks themselves."""
    clips = []
    for shot, camera in zip(video.shots, video.cameras, strict=True):
        scene = scene_of_shot(video.scene, shot)
        slots = np.flatnonzero(scene.present & scene.visible.any(1))
        sightings = RigidRoute(config, camera, video.vocabulary).sightings(scene, slots, len(shot) - 1)
        if _cut_weights(clip := Clip(sightings, sightings.pixels, sightings.visible)).any():
            clips.append(clip)
    return clips


def _training_clips(run: Run) -> list[Clip]:
    model, split, clips = run.model(), run.split, []
    detected = split.detections(model.encoder)
    for index in range(len(split)):
        record, frames = detected[index], split.frames(index, model.encoder)
        tracks, name = run.tracks[index]["tracks"], split.video_name(index)
        video = model.reader.perceived(from_record(Detections, record), tracks, name, record["source_frames"], frames)
        clips += clips_of(video, run.plan.model.dynamics.rigid)
    return clips


def _cut_weights(clip: Clip) -> Float[np.ndarray, " T"]:
    """How often each frame is the last one seen: more often where something in view moves."""
    scored = clip.sightings.visible[:, :-_STRIDE] & clip.known[:, _STRIDE:]
    travel = abs(clip.targets[:, _STRIDE:] - clip.targets[:, :-_STRIDE]).sum(-1)
    weights = np.sum((np.sqrt(travel) + 0.01) * scored, 0)
    return weights * (np.arange(len(weights)) >= _LEAST_SEEN)


@dataclasses.dataclass(frozen=True)
class PhysicsTask:
    """A record is a `Clip`, or a `World` to track. An example is a few of its bodies, up to a frame and after it."""

    config: RigidConfig
    wide_layers: ClassVar[str] = "^Layers_"

    def example(self, record: Clip | World, rng: np.random.Generator) -> Example:
        clip = tracked(record, rng) if isinstance(record, World) else record
        sightings, radius, weights = clip.sightings, self.config.physics.radius, _cut_weights(clip)
        end = int(rng.choice(len(weights), p=weights / weights.sum()))
        past, future = slice(max(end + 1 - _MOST_SEEN, 0), end + 1), slice(end, end + _HORIZON + 1)
        places = sightings.camera.lift(clip.targets[:, future], radius) @ [1, 1j, 0]
        known, is_seen = clip.known[:, future], sightings.visible[:, past].any(1)
        distances = np.where(known & known[:, None], abs(places - places[:, None]), np.inf)

        # In a crowd, those that come nearest to the fastest body.
        fastest = np.argmax(np.sum(abs(np.diff(places)), 1, where=known[:, 1:] & known[:, :-1]) * is_seen)
        chosen = np.lexsort((distances[fastest].min(1), ~is_seen))[: min(is_seen.sum(), BODIES)]
        # What follows a contact with any other cannot be predicted.
        touched = (np.delete(distances[chosen], chosen, 1) < _CONTACT * radius).any(1)
        counted = known[chosen] & ~np.logical_or.accumulate(touched, 1) & sightings.visible[chosen, end, None]
        targets, counted = (
            pad_to(part[:, _STRIDE::_STRIDE].T, _HORIZON // _STRIDE, BODIES) for part in (places[chosen], counted)
        )
        return {
            "measured": measure(sightings.part(chosen, past), radius, self.config.tracking_noise, BODIES, _MOST_SEEN),
            "targets": np.stack([targets.real, targets.imag], dtype=np.float32),
            "counted": counted,
        }

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return init_network(key)

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        return jax.vmap(functools.partial(self._scores, params))(dict(batch), keys)

    def _scores(self, params: Params, example: Example, key: Key[Array, ""]) -> dict[str, Float[Array, ""]]:
        measured, prior = example["measured"], self.config.physics
        reading = read_physics(params, measured, prior)
        may_touch = (measured.variances[0] < fitting.UNOBSERVED).any(0)[pair_slots(BODIES)].all(1)

        def rollouts(numbers: Float[Array, "rows N"]) -> Float[Array, "2 kinds S N"]:
            """One for each kind of world, since a gradient cannot pass through the choice."""
            noise, pushes, offsets, velocities, discs, walls = jnp.split(numbers, np.cumsum(rows)[:-1])
            noise, pushes = (part.reshape(measured.positions.shape) for part in (noise, pushes))
            normals = fitting.Perturbations(noise, pushes, offsets, velocities, discs)

            def rollout(kind: Array) -> Float[Array, "2 S N"]:
                def advance(state: Array, _: None) -> tuple[Array, Array]:
                    state = member.step(state, may_touch)[0]
                    return state, state[:2]

                member = sample_member(reading, normals, walls[0, :WALLS], kind)
                _, positions = jax.lax.scan(advance, member.states[measured.end], length=_HORIZON)
                return positions[_STRIDE - 1 :: _STRIDE].swapaxes(0, 1)

            return jax.vmap(rollout, out_axes=1)(jnp.array(KINDS))

        def distance(one: Array, other: Array) -> Array:
            """The logarithm keeps fast worlds from drowning out slow ones, and the score stays proper."""
            distances = jnp.log1p(norm(one - other) / prior.radius)
            return jnp.sum(distances * example["counted"], (-1, -2)).mean(-1) / (BODIES * len(example["counted"]))

        rows: Any = 2 * _MOST_SEEN, 2 * _MOST_SEEN, 2, 2, 5, 1
        places = jax.vmap(rollouts, out_axes=2)(jax.random.normal(key, (_SAMPLES, sum(rows), BODIES)))
        chances = reading.belief.chances
        error = chances @ distance(places, example["targets"][:, None, None])
        spread = chances @ distance(places[:, None], jnp.roll(places, 1, 2)[:, :, None]) @ chances
        return {
            "loss": error - spread / 2,
            "error": error,
            "prior_chance": chances[PRIOR],
            "wall_chance": chances[WALLED],
        }
