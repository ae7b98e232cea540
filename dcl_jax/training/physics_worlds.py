"""Generates the tracks that the physics network learns from. They need no pixels, so they cost next to nothing.

Some worlds are like CLEVRER's. In the others the camera, drag, friction, restitution, masses and sizes vary, half have
cushions, and in some the balls spin, which the network's own simulation leaves out.
Only tracks leave this module, as a tracker would give them and as they truly go on.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from dcl_jax.dynamics.learned.walls import Walls, rebound
from dcl_jax.dynamics.rigid import bodies
from dcl_jax.dynamics.rigid.measuring import Sightings
from dcl_jax.dynamics.splice import incidence
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import pair_slots

BODIES, FRAMES = 6, 168
_CLEVRER = bodies.Physics()
_RADIUS = _CLEVRER.radius
_CLEVRER_SHARE, _TABLE_SHARE = 0.42, 0.5  # Of all worlds, and of the others.
_SPIN_SHARE, _RESAMPLED_SHARE = 0.2, 0.35  # Of the others.
_EXACT_SHARE = 0.08  # Of all worlds: their tracks have no error, as an annotation's have none.
_DRIFTING_SHARE = 0.45  # Of CLEVRER's worlds: their tracks are a predictor's, as a scene file's are.
_SIZES = (480, 320), (512, 288), (640, 360), (640, 480), (1024, 576), (384, 384), (288, 512)
_CHUNK = 64  # Worlds that are simulated at once.
_SHOWN = 20  # Something is in view in this frame.
_SAMPLED = np.arange(0, FRAMES, 5)  # The frames that a scene file gives.
_CORRECTED = 86, 91  # Between these frames VRDP's tracks jump back to their objects, and then stay closer.
_BEND = 3  # Frames on either side over which a bend is measured.

Complex = Any  # Points of a plane, as an array of complex numbers.


class Clip(NamedTuple):
    """Tracks to learn from."""

    sightings: Sightings
    targets: Float[np.ndarray, "N T 2"]  # The pixels to predict.
    known: Bool[np.ndarray, "N T"]  # Where there is a target.


class _Setup(NamedTuple):
    physics: bodies.Physics
    discs: bodies.Bodies
    walls: Walls
    start: Float[Array, "4 N"]
    launches: Int[Array, " N"]  # A body waits until this frame, as a ball does for the cue.
    present: Bool[Array, " N"]
    skids: Float[Array, " N"]  # The most that a ball's velocity changes in a frame, until it rolls again.


class World(NamedTuple):
    positions: Float[np.ndarray, "N T 2"]
    rolls: Bool[np.ndarray, " N"]
    angular: Bool[np.ndarray, " N"]
    camera: Camera


def generate_worlds(count: int, seed: int) -> list[World]:
    """At most `count`, since those that show nothing are dropped."""
    worlds = []
    for first in range(0, count, _CHUNK):
        drawn = [_draw(np.random.default_rng([seed, index])) for index in range(first, first + _CHUNK)]
        setups = jax.tree.map(lambda *leaves: np.stack(leaves), *(setup for setup, _, _ in drawn))
        for (setup, shapes, camera), positions in zip(drawn, np.asarray(_simulate(setups)), strict=True):
            kept = np.asarray(setup.present)
            if camera.sees(np.insert(positions[kept, _SHOWN], 2, _RADIUS, -1), 0).any():
                worlds.append(World(positions[kept], shapes[kept] == 0, shapes[kept] == 1, camera))
    return worlds[:count]


def tracked(world: World, rng: np.random.Generator) -> Clip:
    """Films a world, and adds a tracker's errors."""
    camera, places = world.camera, world.positions @ np.array([1, 1j], np.complex64)
    points = np.insert(world.positions, 2, _RADIUS, -1)
    known = camera.depth(points) > 1
    targets, visible = camera.project(points * known[..., None]), camera.sees(points, 0.5 * _RADIUS)
    offsets = places[:, None] - places
    bends = _bends(offsets)
    if rng.random() < _EXACT_SHARE:
        pixels = targets
    elif camera == Camera() and rng.random() < _DRIFTING_SHARE:
        drifted = _drifted(places, bends.max(1), rng)
        pixels = camera.project(np.dstack([drifted.real, drifted.imag, points[..., 2]]) * known[..., None])
        pixels = make_interp_spline(_SAMPLED, pixels[:, _SAMPLED], k=1, axis=1)(np.arange(FRAMES))
    else:
        white, slow = rng.standard_normal((2, *targets.shape), np.float32)
        crowded = (abs(offsets) < 3.5 * _RADIUS).sum(1) > 1  # Boxes that overlap pull at each other.
        slow = gaussian_filter1d(slow * np.where(crowded, rng.uniform(2, 8), 2)[..., None], 2, axis=1)
        pixels = targets + _log_uniform(rng, 0.1, 1) * white + _log_uniform(rng, 0.1, 1) * slow
        if camera != Camera():  # Any other camera is only estimated, and may have another frame rate.
            rate = 1.2 if rng.random() < _RESAMPLED_SHARE else 1
            times = rate * (np.arange(FRAMES) + rng.integers(5))
            pixels += np.gradient(targets, axis=1) * ((times.round() - times) / rate)[:, None]
            elevation = min(camera.elevation_degrees + rng.normal(0, 2), 90)
            distance = camera.distance * np.exp(rng.normal(0, 0.05))
            camera = dataclasses.replace(camera, elevation_degrees=elevation, distance=distance)
    collisions = bends & visible & visible[:, None]
    return Clip(Sightings(pixels, visible, collisions.T, world.rolls, world.angular, camera), targets, known)


def _bends(offsets: Complex) -> Bool[np.ndarray, "N N T"]:
    """Where two tracks meet and push each other apart. It stands in for the collisions that the concepts would see."""
    padded, distances = np.pad(offsets, ((0, 0), (0, 0), (_BEND, _BEND)), "reflect", reflect_type="odd"), abs(offsets)
    bends = padded[..., 2 * _BEND :] + padded[..., : -2 * _BEND] - 2 * offsets
    pushes = (bends * offsets.conj()).real / (distances + 1e-6)
    pushes *= distances < 3 * _RADIUS + pushes / _BEND / 2
    return (pushes > 0.02) & (pushes == maximum_filter1d(pushes, 4 * _BEND + 1))


def _drifted(places: Complex, hits: Bool[np.ndarray, "N T"], rng: np.random.Generator) -> Complex:
    """A predictor's tracks: a little off in speed, heading and drag, more so after a collision, and corrected once."""
    frames, count, corrected = np.arange(FRAMES), len(places), rng.integers(*_CORRECTED)
    stretches = hits.cumsum(1)
    gains = np.take_along_axis(rng.laplace(size=(count, stretches.max() + 1, 2)) @ [1, 1j], stretches, 1)
    gains *= np.where(stretches, rng.choice([0.06, 0.12]), 0.015)  # As the jumps in VRDP's tracks show.
    gains += rng.laplace(0, 6e-4, (count, 1)) * (frames - corrected)
    gains *= np.where(frames < corrected, 1, 0.3)
    errors = np.cumsum(np.diff(places, prepend=places[:, :1]) * gains, 1)
    return places + errors - np.where(frames < corrected, errors[:, 20, None], errors[:, corrected, None])


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _draw(rng: np.random.Generator) -> tuple[_Setup, Int[np.ndarray, " N"], Camera]:
    """Also gives the shapes: 0 for a sphere, 1 for a cube and 2 for a cylinder."""
    is_clevrer = rng.random() < _CLEVRER_SHARE
    is_table = not is_clevrer and rng.random() < _TABLE_SHARE
    camera = Camera() if is_clevrer else _camera(rng, is_table)
    view = camera.width * camera.distance / camera.focal_length
    speed = 0.08 if is_clevrer else min(view * _log_uniform(rng, 0.004, 0.04), 0.7)
    physics = _CLEVRER if is_clevrer else _physics(rng, speed, is_table)
    shapes = rng.integers(0, 3, BODIES) * (is_clevrer or rng.random() < (0.15 if is_table else 0.6))
    size, mass, bounce, drag, twist = rng.standard_normal((5, BODIES))
    sizes, drags = (0.0, 0.03) if is_clevrer else (rng.choice([0, 0, 0.08, 0.2]), rng.choice([0.02, 0.1, 0.3]))
    discs: Any = (
        _RADIUS * np.exp(sizes * size) * np.where(shapes == 1, rng.uniform(1.05, 1.4, BODIES), 1),
        np.exp(physics.mass_spread * mass),
        0.06 * bounce * (physics.mass_spread > 0),
        np.exp(drags * drag),
        (shapes == 0) & (is_clevrer or (not is_table and rng.random() < 0.4)),
        0.25 * twist * (shapes == 1),
    )
    walls, spots = _floor(rng, camera, is_table)
    start, launches = _launch(rng, spots, speed, physics, bodies.Bodies(*discs), is_table, is_clevrer)
    places = start[0] + 1j * start[1]
    is_crowded = np.tril(abs(places[:, None] - places) < 1.2 * (discs[0][:, None] + discs[0]), -1).any(1)
    present = ~is_crowded & (np.arange(BODIES) < rng.integers(3, 9))
    skids = speed / _log_uniform(rng, 8, 60) * (shapes == 0) * (not is_clevrer and rng.random() < _SPIN_SHARE)
    fields: Any = start, launches, present, skids
    return _Setup(physics, bodies.Bodies(*discs), walls, *fields), shapes, camera


def _camera(rng: np.random.Generator, is_table: bool) -> Camera:
    width, height = _SIZES[rng.integers(len(_SIZES))]
    focal = max(width, height) * _log_uniform(rng, 0.9, 1.8)
    pixels = max(width, height) / (_log_uniform(rng, 16, 65) if is_table else _log_uniform(rng, 9, 36))
    lowest = np.degrees(np.arctan(height / 2 / focal)) + 10  # The horizon stays out of view.
    is_overhead = rng.random() < (0.5 if is_table else 0.07)
    elevation = rng.uniform(80, 90) if is_overhead else rng.uniform(lowest, 70)
    return Camera(2 * _RADIUS * focal / pixels, elevation, focal, width, height)


def _physics(rng: np.random.Generator, speed: float, is_table: bool) -> bodies.Physics:
    has_drag, has_friction = rng.random(2) < [0.55, 0.7]
    sluggish = not is_table and rng.random() < 0.5  # As in CLEVRER, slow impacts do not bounce.
    return bodies.Physics(
        linear_drag=_log_uniform(rng, 0.002, 0.025 if is_table else 0.05) * (has_drag or not has_friction),
        quadratic_drag=_log_uniform(rng, 0.01, 0.1) * (rng.random() < 0.2),
        friction=speed / _log_uniform(rng, 70 if is_table else 25, 500 if is_table else 300) * has_friction,
        restitution=rng.uniform(0.65 if is_table else 0.1, 0.98),
        dead_speed=_CLEVRER.dead_speed * sluggish,
        lively_speed=_CLEVRER.lively_speed if sluggish else 1e-3,
        mass_spread=rng.choice([0, 0, 0.2] if is_table else [0, 0.2, 0.4]),
    )


def _floor(rng: np.random.Generator, camera: Camera, is_table: bool) -> tuple[Walls, Complex]:
    """A rectangle in view, which is a table's cushions, and a spot in it for each body."""
    corners = rng.uniform([[0.5, 0.06], [0.75, 0.72]], [[0.5, 0.28], [0.97, 0.94]])
    (far, _, _), (near, right, _) = camera.lift(corners * camera.size, _RADIUS)
    angle = rng.uniform(-0.7, 0.7) * (rng.random() < 0.12)
    middle = (far + near) / 2 + 0.05j * right * rng.normal()
    halves = np.array([(near - far) / 2, right]) * (1 - min(abs(angle), 0.25))
    normals = np.exp(1j * (angle + np.arange(4) * np.pi / 2))
    offsets = (middle * normals.conj()).real + np.tile(halves, 2)
    spots = middle + (rng.uniform(-0.95, 0.95, (BODIES, 2)) * halves) @ normals[:2]
    cushions = rng.uniform(0.55, 0.98), rng.choice([0, rng.uniform(0, 0.25)])
    fields: Any = is_table, np.stack([normals.real, normals.imag]), offsets, *cushions
    return Walls(*fields), spots


def _launch(
    rng: np.random.Generator,
    spots: Complex,
    speed: float,
    physics: bodies.Physics,
    discs: bodies.Bodies,
    is_table: bool,
    is_clevrer: bool,
) -> tuple[Float[np.ndarray, "4 N"], Int[np.ndarray, " N"]]:
    """The first body rests and the second moves. Most that move are aimed at one that rests."""
    moves = np.r_[False, True, rng.random(BODIES - 2) < rng.choice([0.5] if is_clevrer else [0, 0.4, 0.8])]
    targets = rng.choice(spots[~moves], BODIES) + rng.normal(0, _RADIUS, (BODIES, 2)) @ [1, 1j]
    speeds = moves * speed * rng.uniform(0.93 if is_clevrer else 0.4, 1.05, BODIES)
    headings = np.exp(2j * np.pi * rng.random(BODIES))
    if is_table or (not is_clevrer and rng.random() < 0.4):  # They start in view.
        headings = np.where(rng.random(BODIES) < 0.65, (targets - spots) / abs(targets - spots), headings)
        launches = rng.integers(0, 30, BODIES) * (rng.random() < 0.3)
    else:
        rate = physics.linear_drag + physics.quadratic_drag * speed + physics.friction * ~discs.rolls / speed + 1e-4
        travel = speeds * -np.expm1(-rate * rng.uniform(15, 150 if is_clevrer else 60, BODIES)) / rate
        spots = np.where(moves, targets - (0.85 * travel + 3 * _RADIUS) * headings, spots)
        launches = np.zeros(BODIES, int)
    velocities = speeds * headings
    return np.stack([spots.real, spots.imag, velocities.real, velocities.imag]), launches


@jax.jit
@jax.vmap
def _simulate(setup: _Setup) -> Float[Array, "N T 2"]:
    step = functools.partial(bodies.step, setup.physics, setup.discs)
    may_touch = setup.present[pair_slots(BODIES)].all(1)

    def advance(carry: tuple[Array, Array], frame: Array) -> tuple[tuple[Array, Array], Array]:
        state, slip = carry  # The slip is a ball's velocity, less that at which its spin would roll it.
        launch = setup.start[2:] * (frame == setup.launches)
        moved, hits = step(state.at[2:].add(launch), may_touch)
        slip += (moved - state)[2:] * (abs(incidence(BODIES)) @ hits > 0) + launch / 2
        grip = slip * jnp.minimum(2 / 7, setup.skids / bodies.norm(slip))  # A solid sphere's share.
        return (rebound(setup.walls, moved.at[2:].add(-grip)), slip - 7 / 2 * grip), state[:2]

    start = setup.start.at[2:].set(0), jnp.zeros((2, BODIES))
    return jax.lax.scan(advance, start, jnp.arange(FRAMES))[1].transpose(2, 0, 1)
