"""The rigid-body route: lifts a scene's tracks to the ground, fits an ensemble to them, and rolls each member out."""

import dataclasses
import functools
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Bool, Int
from scipy.special import expit

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.dynamics.forecast import Forecast, Request, Rollout
from dcl_jax.dynamics.rigid import bodies, fitting
from dcl_jax.dynamics.rigid.ensemble import WEIGHTS, Outcomes, ensemble_forecast
from dcl_jax.dynamics.rigid.measuring import Sightings, measure
from dcl_jax.dynamics.rigid.members import Job, Member, Tracks, roll_out_members
from dcl_jax.dynamics.splice import NEVER
from dcl_jax.facts import EventKind
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import LIMITS, Scene, pair_slots
from dcl_visa.errors import InputError
from dcl_visa.padding import pad_to, padded_size

# Objects are padded to one of these, and frames to a power of two, which bounds the number of compilations.
_SLOTS, _MIN_FRAMES = (6, 10, 16, LIMITS.objects), 128
_LOOK_BACK = 60  # An object takes part from this many frames before it comes into view.
_NEAREST = 1.0  # What comes nearer to the camera is not drawn.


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


@dataclasses.dataclass(frozen=True)
class RigidRoute:
    """A `Route` that needs no weights and no pixels."""

    config: RigidConfig
    camera: Camera
    vocabulary: Vocabulary
    future_weights: ClassVar[tuple[float, ...]] = WEIGHTS

    def __call__(self, request: Request) -> Forecast:
        measured, outcomes, _ = self._simulate(request, run=-1)
        objects, count = len(request.slots), len(measured.entries)
        runs, used = np.r_[:objects, count], pair_slots(count)[:, 1] < objects
        kept, first_contact, gaps, following = (part[..., used] for part in outcomes)
        outcomes = Outcomes(kept[:, runs], first_contact[:, runs], gaps[:, runs], following)
        collided = np.asarray(measured.collisions).max(0)[*pair_slots(objects).T] > 0.5
        launched = _launched(measured, self.config.physics.radius)[:objects]
        return ensemble_forecast(outcomes, collided, launched, request.last, self.config.staged, self.future_weights)

    def rollout(self, request: Request, run: int) -> Rollout:
        """The median of the members that have the most typical collisions."""
        scene, slots, end, last, _ = request
        _, outcomes, tracks = self._simulate(request, run)
        happens = (outcomes.kept | (outcomes.first_contact < NEVER))[:, run]
        typical = (happens == happens[abs(happens - happens.mean(0)).sum(1).argmin()]).all(1)
        frames = np.arange(-1, last).clip(0)  # Each row of the tracks is of the next frame.
        places, free = (part[typical][:, frames][..., : len(slots)] for part in tracks)
        points = np.insert(np.median(places, 0).transpose(2, 0, 1), 2, self.config.physics.radius, -1)
        seen = pad_to(np.asarray(scene.visible)[slots, : end + 1], len(slots), last + 1)
        predicted = np.mean(free, 0).T >= 0.5
        visible = np.where(predicted, self.camera.depth(points) > _NEAREST, seen) & (np.cumsum(seen, 1) > 0)
        return Rollout(self.camera.project(points * visible[..., None]) / self.camera.size, visible, predicted)

    def sightings(self, scene: Scene, slots: Int[np.ndarray, " N"], end: int) -> Sightings:
        """What the scene holds of these objects, up to the frame `end`."""
        collisions = np.zeros((end + 1, len(slots), len(slots)), np.float32)
        events, rank = scene.events, {slot: index for index, slot in enumerate(slots.tolist())}
        for kind, pair, frame, logit in zip(events.kinds, events.objects, events.frames, events.logits, strict=True):
            if kind == EventKind.COLLISION and frame <= end and rank.keys() >= set(pair.tolist()):
                one, other = (rank[slot] for slot in pair.tolist())
                chance = max(collisions[frame, one, other], expit(logit))
                collisions[frame, one, other] = collisions[frame, other, one] = chance
        centers, visible = (np.asarray(part)[slots, : end + 1] for part in (scene.centers, scene.visible))
        rolls, angular = (self._has(scene, names)[slots] for names in (self.config.rolling, self.config.angular))
        return Sightings(centers * self.camera.size, visible, collisions, rolls, angular, self.camera)

    def _simulate(self, request: Request, run: int) -> tuple[fitting.Measurements, Outcomes, Tracks]:
        (scene, slots, end, last, splice), config = request, self.config
        count = padded_size(len(slots), _SLOTS)
        length = max(_MIN_FRAMES, 1 << end.bit_length()) + 64 * -(-(last - end) // 64)
        measured = measure(
            self.sightings(scene, slots, end), config.physics.radius, config.tracking_noise, count, length
        )
        frames = np.arange(length)[:, None]
        begun = frames >= np.asarray(measured.entries) - _LOOK_BACK
        job: Any = measured, (np.arange(count) < len(slots)) & begun & (frames < last), splice, run
        outcomes, tracks = jax.device_get(self._run_members(Job(*job), _perturbations(config.members, length, count)))
        return measured, outcomes, tracks

    def _run_members(self, job: Job, perturbations: fitting.Perturbations) -> tuple[Outcomes, Tracks]:
        return run_members(job, perturbations, self.config.physics)

    def _has(self, scene: Scene, concepts: tuple[str, ...]) -> Bool[np.ndarray, " N"]:
        names = self.vocabulary.concepts
        if unknown := [concept for concept in concepts if concept not in names]:
            raise InputError(f"The dynamics' settings name {unknown[0]!r}. Choose from: {', '.join(names)}.")
        best = np.where(
            self.vocabulary.membership, np.asarray(scene.attributes)[:, None, : len(names)], -np.inf
        ).argmax(-1)
        return np.isin(names, concepts)[best].any(-1)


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
def run_members(job: Job, perturbations: fitting.Perturbations, physics: bodies.Physics) -> tuple[Outcomes, Tracks]:
    """Fits each member, and makes all its rollouts."""
    measured = job.measured
    model = fitting.linearize(measured, physics)
    drift = fitting.drift(model, measured)

    def sample(normals: fitting.Perturbations) -> Member:
        states = fitting.sample_states(model, measured, normals) + drift
        discs = fitting.sample_bodies(states, measured, physics, normals)
        return Member(states, discs.radii, functools.partial(bodies.step, physics, discs))

    return roll_out_members(sample, perturbations, job, physics.radius)
