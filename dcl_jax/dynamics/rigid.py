"""The rigid-body route: lifts a scene's tracks to the ground, fits an ensemble to them, and rolls each member out."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from dcl_jax.camera import Camera
from dcl_jax.dynamics import bodies, fitting
from dcl_jax.dynamics.forecast import Forecast
from dcl_jax.dynamics.splice import Outcome, Record, roll_out_all
from dcl_jax.dynamics.votes import Calibration, count_votes
from dcl_jax.programs.scenes import LIMITS
from dcl_jax.programs.tables import pair_slots
from dcl_jax.scene import EventKind, Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.errors import InputError

# Objects are padded to one of these, and frames to a power of two, which bounds the number of compilations.
_SLOTS, _MIN_FRAMES = (6, 10, 16, LIMITS.objects), 128
_LOOK_BACK = 60  # An object takes part from this many frames before it comes into view.
_COVERED = 2.4  # Centres nearer than this many radii in the image belong to boxes that overlap.


@dataclasses.dataclass(frozen=True)
class RigidConfig:
    members: int = 32
    rolling: tuple[str, ...] = ("sphere",)  # The concepts of bodies that feel no ground friction.
    angular: tuple[str, ...] = ("cube",)  # And of those with a square footprint.
    physics: bodies.Physics = dataclasses.field(default_factory=bodies.Physics)
    noise: fitting.Noise = dataclasses.field(default_factory=fitting.Noise)
    calibration: Calibration = dataclasses.field(default_factory=Calibration)


@dataclasses.dataclass(frozen=True)
class RigidBodies:
    config: RigidConfig
    camera: Camera
    vocabulary: Vocabulary

    def __call__(self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, last: int, splice: bool) -> Forecast:
        count = next(size for size in _SLOTS if size >= len(slots))
        length = max(_MIN_FRAMES, 1 << end.bit_length()) + 64 * -(-(last - end) // 64)
        evidence = self._evidence(scene, slots, end, count, length)
        seen = np.asarray(evidence.variances[0]) < fitting.UNSEEN
        frames, entries = np.arange(length)[:, None], seen.argmax(0)
        exists = seen.any(0) & (frames >= entries - _LOOK_BACK) & (frames < last)
        draws, config = _draws(self.config.members, length, count), self.config
        outcome = _simulate(evidence, exists, entries, draws, config.physics, config.noise, splice)
        runs, used = np.r_[: len(slots), count], pair_slots(count)[:, 1] < len(slots)
        outcome = Outcome(*(part[:, runs][..., used] for part in jax.device_get(outcome)))
        return count_votes(outcome, scene.events, slots[pair_slots(len(slots))], last, config.calibration)

    def _evidence(
        self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, count: int, length: int
    ) -> fitting.Evidence:
        camera, radius, noise = self.camera, self.config.physics.radius, self.config.noise
        pixels = np.asarray(scene.centers)[slots, : end + 1] * camera.size
        visible = np.asarray(scene.visible)[slots, : end + 1]
        points = camera.lift(pixels, radius)
        # Moving down the image mostly changes x, and moving across it y.
        steps = [np.linalg.norm(camera.lift(pixels + shift, radius) - points, axis=-1) for shift in np.eye(2)[::-1]]
        pixel = np.stack(steps, -1)
        radii = radius * camera.focal_length / camera.depth(points)
        near = np.linalg.norm(pixels[:, None] - pixels, axis=-1) < _COVERED * (radii[:, None] + radii) / 2
        covered = ((near & visible).sum(1) > 1) | (np.minimum(pixels, camera.size - pixels).min(-1) < radii)
        deviations = pixel * np.where(covered, noise.covered_pixels, noise.pixels)[..., None]

        collisions = np.zeros((length, count, count), np.float32)
        events, rank = scene.events, {slot: index for index, slot in enumerate(slots.tolist())}
        for kind, pair, frame, logit in zip(events.kinds, events.objects, events.frames, events.logits, strict=True):
            if kind == EventKind.COLLISION and frame <= end and rank.keys() >= set(pair.tolist()):
                one, other = (rank[slot] for slot in pair.tolist())
                chance = max(collisions[frame, one, other], expit(logit))
                collisions[frame, one, other] = collisions[frame, other, one] = chance
        impacts = gaussian_filter1d(collisions.max(-1), max(noise.impact_frames, 0.1), axis=0, mode="constant")

        def pad(values: Any, *shape: int, fill: float = 0) -> Any:
            padded = np.full(shape, fill, bool if values.dtype == bool else np.float32)
            padded[tuple(map(slice, values.shape))] = values
            return padded

        seen = visible[..., None]
        return fitting.Evidence(
            positions=pad(np.where(seen, points[..., :2], 0).T, 2, length, count),
            variances=pad(
                np.where(seen, deviations**2 + 1e-8, fitting.UNSEEN).T, 2, length, count, fill=fitting.UNSEEN
            ),
            pixel=pad(((pixel * seen).sum(1) / seen.sum(1)).T, 2, count),
            impacts=impacts,
            collisions=pad(collisions, length, count, count),
            rolls=pad(self._has(scene, self.config.rolling)[slots], count),
            angular=pad(self._has(scene, self.config.angular)[slots], count),
            end=jax.device_put(end),
        )

    def _has(self, scene: Scene, concepts: tuple[str, ...]) -> Bool[np.ndarray, " N"]:
        names = [value for _, values in self.vocabulary.attributes for value in values]
        if unknown := [concept for concept in concepts if concept not in names]:
            raise InputError(f"The dynamics' settings name {unknown[0]!r}. Choose from: {', '.join(names)}.")
        best = np.where(self.vocabulary.membership, np.asarray(scene.attributes)[:, None], -np.inf).argmax(-1)
        return np.isin(names, concepts)[best].any(-1)


@functools.lru_cache(maxsize=2)
def _draws(members: int, length: int, count: int) -> fitting.Draws:
    """The same for every video, so that an answer never changes. Each object has a stream of its own."""
    streams = [np.random.default_rng(index) for index in range(count)]
    shapes = (2, length), (2, length), (2,), (5,)
    parts = (np.stack([s.standard_normal((members, *shape), np.float32) for s in streams], -1) for shape in shapes)
    return fitting.Draws(*map(jax.device_put, parts))


@jax.jit
def _simulate(
    evidence: fitting.Evidence,
    exists: Bool[Array, "T N"],
    entries: Int[Array, " N"],
    draws: fitting.Draws,
    physics: bodies.Physics,
    noise: fitting.Noise,
    splice: Bool[Array, ""],
) -> Outcome:
    problem = fitting.linearize(evidence, physics, noise)
    first, second = pair_slots(len(entries)).T
    chances = evidence.collisions[:, first, second]

    def member(own: fitting.Draws, doubt: Float[Array, ""]) -> Outcome:
        states = fitting.sample_states(problem, evidence, noise, own)
        step = functools.partial(bodies.step, physics, fitting.sample_bodies(states, evidence, physics, noise, own))
        return roll_out_all(step, Record(states, exists, chances > doubt, entries, evidence.end), splice)[0]

    # An observed collision is believed by a share of the members that equals its probability.
    members = len(draws.bodies)
    return jax.vmap(member)(draws, (jnp.arange(members) + 0.5) / members)
