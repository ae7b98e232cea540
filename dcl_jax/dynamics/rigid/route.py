"""The rigid-body route: lifts a scene's tracks to the ground, fits an ensemble to them, and rolls each member out."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from dcl_jax.concepts.events import SAME_COLLISION
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.dynamics.forecast import Forecast, Request, Rollout
from dcl_jax.dynamics.rigid import bodies, fitting
from dcl_jax.dynamics.rigid.ensemble import Outcomes, ensemble_forecast
from dcl_jax.dynamics.splice import NEVER, Observed, incidence, roll_out_all
from dcl_jax.facts import EventKind
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import LIMITS, Scene, pair_slots
from dcl_visa.errors import InputError
from dcl_visa.padding import pad_to, padded_size

# Objects are padded to one of these, and frames to a power of two, which bounds the number of compilations.
_SLOTS, _MIN_FRAMES = (6, 10, 16, LIMITS.objects), 128
_LOOK_BACK = 60  # An object takes part from this many frames before it comes into view.
_COVERED = 2.4  # Centres nearer than this many radii in the image belong to boxes that overlap.
_COVERED_NOISE = 3.5  # Such a centre, or one at the border, is this many times noisier.
_IMPACT_FRAMES = 1.2  # The standard deviation of a collision's frame.
_SIMULATED_JITTER = 0.1  # Tracks that jitter by fewer pixels come from a simulator and not from a detector.
_SIMULATED_NOISE = 0.3  # Their noise in pixels, covered or not.
_NEAREST = 1.0  # What comes nearer to the camera is not drawn.
_FAR = 10.0  # The distance of a pair that is never predicted.
_PUSH = 0.005  # A pair that has collided, and touches again at a lower closing speed, is still in that contact.
_DISTANCES_AT_ONCE = 2**25  # Members are simulated in batches that hold no more, which bounds the memory.


@dataclasses.dataclass(frozen=True)
class RigidConfig:
    """The simulator's settings. The bodies and their physics are CLEVRER's by default."""

    members: int = 32  # The simulations in the ensemble.
    rolling: tuple[str, ...] = ("sphere",)  # The concepts of bodies that feel no ground friction.
    angular: tuple[str, ...] = ("cube",)  # And of those with a square footprint.
    physics: bodies.Physics = dataclasses.field(default_factory=bodies.Physics)
    tracking_noise: float = 0.7  # The standard deviation, in pixels, of a detected centre in full view.
    staged: bool = False  # Assumes, as in CLEVRER, that what is launched is aimed and that no pair collides twice.
    # A choice is correct above these probabilities.
    future_threshold: float = 0.5
    removal_threshold: float = 0.5

    def __post_init__(self) -> None:
        for name, value in (("tracking_noise", self.tracking_noise), ("physics.radius", self.physics.radius)):
            if value <= 0:
                raise InputError(f"The dynamics' rigid.{name} cannot be {value}. Make it a number above 0.")
        for name in ("future_threshold", "removal_threshold"):
            if not 0 < (value := getattr(self, name)) < 1:
                raise InputError(f"The dynamics' rigid.{name} cannot be {value}. Make it above 0 and below 1.")


class Tracks(NamedTuple):
    """Of one rollout, as in its `Trace`."""

    positions: Float[Array, "*members T 2 N"]
    free: Bool[Array, "*members T N"]


@dataclasses.dataclass(frozen=True)
class RigidRoute:
    """A `Route` that needs no weights and no pixels."""

    config: RigidConfig
    camera: Camera
    vocabulary: Vocabulary

    def __call__(self, request: Request) -> Forecast:
        measured, outcomes, _ = self._simulate(request, run=-1)
        objects, count = len(request.slots), len(measured.entries)
        runs, used = np.r_[:objects, count], pair_slots(count)[:, 1] < objects
        kept, first_contact, gaps, following = (part[..., used] for part in jax.device_get(outcomes))
        outcomes = Outcomes(kept[:, runs], first_contact[:, runs], gaps[:, runs], following)
        collided = np.asarray(measured.collisions).max(0)[*pair_slots(objects).T] > 0.5
        launched = _launched(measured, self.config.physics.radius)[:objects]
        return ensemble_forecast(outcomes, collided, launched, request.last, self.config.staged)

    def rollout(self, request: Request, run: int) -> Rollout:
        """That of the member whose collisions are nearest to the ensemble's mean."""
        scene, slots, end, last, _ = request
        _, outcomes, tracks = jax.device_get(self._simulate(request, run))
        happens = (outcomes.kept | (outcomes.first_contact < NEVER))[:, run]
        member, frames = abs(happens - happens.mean(0)).sum(1).argmin(), np.arange(-1, last).clip(0)
        places, free = (part[member, frames, ..., : len(slots)] for part in tracks)  # Each is of the next frame.
        points = np.insert(places.transpose(2, 0, 1), 2, self.config.physics.radius, -1)
        seen = pad_to(np.asarray(scene.visible)[slots, : end + 1], len(slots), last + 1)
        visible = np.where(free.T, self.camera.depth(points) > _NEAREST, seen) & (np.cumsum(seen, 1) > 0)
        return Rollout(self.camera.project(points * visible[..., None]) / self.camera.size, visible, free.T)

    def _simulate(self, request: Request, run: int) -> tuple[fitting.Measurements, Outcomes, Tracks]:
        _, slots, end, last, splice = request
        count = padded_size(len(slots), _SLOTS)
        length = max(_MIN_FRAMES, 1 << end.bit_length()) + 64 * -(-(last - end) // 64)
        measured, frames = self._measure(request, count, length), np.arange(length)[:, None]
        begun = frames >= np.asarray(measured.entries) - _LOOK_BACK
        exists = (np.arange(count) < len(slots)) & begun & (frames < last)
        perturbations = _perturbations(self.config.members, length, count)
        outcomes, tracks = run_members(measured, exists, perturbations, self.config.physics, splice, run)
        return measured, outcomes, tracks

    def _measure(self, request: Request, count: int, length: int) -> fitting.Measurements:
        """Lifts the tracks to the ground with their uncertainty, padded to `count` objects and `length` frames."""
        scene, slots, end, *_ = request
        camera, radius = self.camera, self.config.physics.radius
        pixels = np.asarray(scene.centers)[slots, : end + 1] * camera.size
        visible = np.asarray(scene.visible)[slots, : end + 1]
        points = camera.lift(pixels, radius)
        # Moving down the image mostly changes x, and moving across it y.
        steps = [np.linalg.norm(camera.lift(pixels + shift, radius) - points, axis=-1) for shift in np.eye(2)[::-1]]
        pixel = np.stack(steps, -1)
        radii = radius * camera.focal_length / camera.depth(points)
        near = np.linalg.norm(pixels[:, None] - pixels, axis=-1) < _COVERED * (radii[:, None] + radii) / 2
        covered = ((near & visible).sum(1) > 1) | (np.minimum(pixels, camera.size - pixels).min(-1) < radii)
        simulated = _jitter(pixels, visible) < _SIMULATED_JITTER
        noise = _SIMULATED_NOISE if simulated else self.config.tracking_noise
        deviations = pixel * noise * np.where(covered & ~simulated, _COVERED_NOISE, 1)[..., None]

        collisions = np.zeros((length, count, count), np.float32)
        events, rank = scene.events, {slot: index for index, slot in enumerate(slots.tolist())}
        for kind, pair, frame, logit in zip(events.kinds, events.objects, events.frames, events.logits, strict=True):
            if kind == EventKind.COLLISION and frame <= end and rank.keys() >= set(pair.tolist()):
                one, other = (rank[slot] for slot in pair.tolist())
                chance = max(collisions[frame, one, other], expit(logit))
                collisions[frame, one, other] = collisions[frame, other, one] = chance
        impacts = gaussian_filter1d(collisions.max(-1), _IMPACT_FRAMES, axis=0, mode="constant")

        def pad(values: Any, *shape: int, fill: float = 0) -> Any:
            return pad_to(values if values.dtype == bool else values.astype(np.float32), *shape, value=fill)

        seen = visible[..., None]
        variances = np.where(seen, deviations**2 + 1e-8, fitting.UNOBSERVED)
        return fitting.Measurements(
            positions=pad(np.where(seen, points[..., :2], 0).T, 2, length, count),
            variances=pad(variances.T, 2, length, count, fill=fitting.UNOBSERVED),
            pixel=pad(((pixel * seen).sum(1) / seen.sum(1)).T, 2, count),
            impacts=impacts,
            collisions=pad(collisions),
            rolls=pad(self._has(scene, self.config.rolling)[slots], count),
            angular=pad(self._has(scene, self.config.angular)[slots], count),
            entries=jnp.asarray(np.pad(visible.argmax(1), (0, count - len(slots)))),
            end=jax.device_put(end),
            noise=jax.device_put(np.float32(noise)),
            drifts=jax.device_put(simulated),
        )

    def _has(self, scene: Scene, concepts: tuple[str, ...]) -> Bool[np.ndarray, " N"]:
        names = self.vocabulary.concepts
        if unknown := [concept for concept in concepts if concept not in names]:
            raise InputError(f"The dynamics' settings name {unknown[0]!r}. Choose from: {', '.join(names)}.")
        best = np.where(
            self.vocabulary.membership, np.asarray(scene.attributes)[:, None, : len(names)], -np.inf
        ).argmax(-1)
        return np.isin(names, concepts)[best].any(-1)


def _jitter(pixels: Float[np.ndarray, "N T 2"], visible: Bool[np.ndarray, "N T"]) -> np.floating:
    """The median second difference of the centres that move, and infinite if none does."""
    moves = np.linalg.norm(pixels[:, 2:] - pixels[:, :-2], axis=-1) > 1
    bends = np.diff(pixels, 2, axis=1)[moves & visible[:, 2:] & visible[:, 1:-1] & visible[:, :-2]]
    return np.median(np.linalg.norm(bends, axis=-1)) if len(bends) else np.float64(np.inf)


def _launched(measured: fitting.Measurements, radius: float) -> Bool[np.ndarray, " N"]:
    """The objects that came into view, or that went further than their width."""
    spans = np.ma.array(measured.positions, mask=measured.variances >= fitting.UNOBSERVED).ptp(1).filled(0)
    return (np.asarray(measured.entries) > 0) | (spans.max(0) > 2 * radius)


@functools.lru_cache(maxsize=2)
def _perturbations(members: int, length: int, count: int) -> fitting.Perturbations:
    """The same for every video, so that an answer never changes. Each object has a separate stream."""
    streams = [np.random.default_rng(index) for index in range(count)]
    shapes = (2, length), (2, length), (2,), (2,), (5,)
    parts = (np.stack([s.standard_normal((members, *shape), np.float32) for s in streams], -1) for shape in shapes)
    return fitting.Perturbations(*map(jax.device_put, parts))


@jax.jit
def run_members(
    measured: fitting.Measurements,
    exists: Bool[Array, "T N"],
    perturbations: fitting.Perturbations,
    physics: bodies.Physics,
    splice: Bool[Array, ""],
    run: Int[Array, ""],
) -> tuple[Outcomes, Tracks]:
    """Fits each member and makes all its rollouts. Only the tracks of the rollout `run` are kept."""
    model = fitting.linearize(measured, physics)
    drift = fitting.drift(model, measured)
    first, second = pair_slots(len(measured.entries)).T
    chances, differences = measured.collisions[:, first, second], incidence(len(measured.entries))

    def member(draw: tuple[fitting.Perturbations, Float[Array, ""]]) -> tuple[Outcomes, Tracks]:
        normals, threshold = draw
        states = fitting.sample_states(model, measured, normals) + drift
        discs = fitting.sample_bodies(states, measured, physics, normals)
        observed = Observed(states, exists, chances > threshold, measured.entries, measured.end)
        outcome, trace = roll_out_all(functools.partial(bodies.step, physics, discs), observed, splice)
        x, y = (jnp.matmul(trace.states[:, :, axis], differences, precision="highest") for axis in range(2))
        predicted = (trace.free.astype(float) @ abs(differences) > 0) & exists[:, first] & exists[:, second]
        nearest = jnp.sqrt(jnp.where(predicted, x**2 + y**2, _FAR**2).min(1))
        gaps = (nearest - discs.radii[first] - discs.radii[second]) / physics.radius
        following = next_collision(trace.hits[-1], jnp.hypot(x[-1], y[-1]), chances > 0.5)
        return Outcomes(*outcome, gaps, following), Tracks(trace.states[run, :, :2], trace.free[run])

    members, distances = len(perturbations.bodies), (len(measured.entries) + 1) * chances.size
    # An observed collision is believed by a share of the members that equals its probability.
    draws = perturbations, (jnp.arange(members) + 0.5) / members
    return jax.lax.map(member, draws, batch_size=min(max(_DISTANCES_AT_ONCE // distances, 1), members))


def next_collision(
    hits: Bool[Array, "T P"], distances: Float[Array, "T P"], seen: Bool[Array, "T P"]
) -> Int[Array, " P"]:
    """The frame of each pair's first hit that is no part of a `seen` collision. Row t of a `Trace` is frame t + 1."""
    frames = jnp.arange(len(hits))[:, None]
    latest = jnp.where(seen, frames, -NEVER).max(0)
    closing = jnp.pad(distances[:-2] - distances[1:-1], ((2, 0), (0, 0)))
    is_new = hits & (frames >= latest + SAME_COLLISION) & ((closing > _PUSH) | ~seen.any(0))
    return jnp.where(is_new, frames + 1, NEVER).min(0)
