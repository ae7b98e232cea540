"""Draws a camera and a scene in its view, and simulates it. Lengths and the clock are CLEVRER's."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pymunk
from jaxtyping import Bool, Float

from dcl_jax.perception.camera import Camera

from ..clevrer.simulation import CONTACT_FRAMES, FRAME_TIME, RADIUS, Body, Collision, Run, centers
from .paints import sample_bodies

SIZES = (480, 320), (512, 288), (512, 288), (448, 336), (384, 384), (288, 512)
_RATES = 10, 12, 15, 24, 25, 25, 25, 25, 30, 30, 30, 50
_CLOCK = 25 * FRAME_TIME  # Its units in a second.
_STEP = 0.04  # The furthest that a body goes in one step of the simulation.
_MIN_SECONDS_SEEN = 0.2
_ATTEMPTS = 12


@dataclasses.dataclass(frozen=True)
class Stage:
    """All of a video that its bodies do not decide."""

    camera: Camera
    fps: int
    frames: int
    table: Float[np.ndarray, "4 2"] | None  # The corners of the cushions, in turn.
    speed: float  # Of the fastest launch.
    drag: float  # The share of the speed that a unit of the clock takes.
    friction: float  # A further deceleration, as a share of `speed`.
    restitution: float


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_stage(rng: np.random.Generator, seconds: float) -> Stage:
    """The camera looks 25 to 90 degrees down, and an object in the middle of its view is 15 to 60 pixels wide."""
    (width, height), fps = SIZES[rng.integers(len(SIZES))], int(rng.choice(_RATES))
    focal = max(width, height) * log_uniform(rng, 0.85, 2.2)
    pixels = log_uniform(rng, 24, 60) if rng.random() < 0.85 else log_uniform(rng, 15, 24)
    elevation = min(rng.uniform(25, 50) if rng.random() < 0.55 else rng.uniform(50, 105), 90)
    elevation = max(elevation, math.degrees(math.atan(height / 2 / focal)) + 6)  # The horizon stays out of view.
    camera = Camera(2 * RADIUS * focal / pixels, elevation, focal, width, height)
    table = _table(rng, camera) if rng.random() < (0.5 if pixels < 36 else 0.1) else None
    speed = log_uniform(rng, 0.9, 14) if seconds > 1 else log_uniform(rng, 2, 14)
    drag, friction = log_uniform(rng, 0.03, 1.2), rng.choice([0, rng.uniform(0, 0.5)])
    return Stage(camera, fps, max(round(seconds * fps), 5), table, speed, drag, friction, rng.uniform(0.2, 0.98))


def _table(rng: np.random.Generator, camera: Camera) -> Float[np.ndarray, "4 2"]:
    """A rectangle that is wholly in view, if need be turned."""
    (far, _, _), (near, right, _) = camera.lift(
        rng.uniform([[0.5, 0.08], [0.8, 0.75]], [[0.5, 0.3], [0.96, 0.94]]) * camera.size, 0
    )
    corners = np.array([[far, -right], [far, right], [near, right], [near, -right]])
    angle = rng.normal(0, 0.2) * (rng.random() < 0.3)
    middle, turn = corners.mean(0), np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return middle + (corners - middle) @ turn * (1 - min(abs(angle), 0.3))


def stage_scene(rng: np.random.Generator, stage: Stage) -> tuple[list[Body], Float[np.ndarray, " N"], Run]:
    """Adds bodies one at a time, most of them aimed at an earlier one.

    Returns:
        The bodies, their radii and their run. Each is seen for one unbroken while, and collides only in view.
    """
    unplaced = sample_bodies(rng, int(rng.integers(3, 8)))
    radii = RADIUS * np.exp(rng.normal(0, rng.choice([0, 0, 0.08, 0.2]), len(unplaced)).clip(-0.35, 0.35))
    bodies: list[Body] = []
    run = None
    for body in unplaced:
        sizes = radii[: len(bodies) + 1]
        for _ in range(_ATTEMPTS):
            placed = _place(rng, stage, body, run)
            starts = np.reshape([other.position for other in bodies], (-1, 2))
            has_room = np.all(np.linalg.norm(starts - placed.position, axis=-1) > 1.45 * (sizes[:-1] + sizes[-1]))
            if has_room and _on_table(stage, np.array(placed.position)):
                extended = simulate(stage, [*bodies, placed], sizes)
                if _is_clear(stage, extended):
                    bodies, run = [*bodies, placed], extended
                    break
    return (bodies, radii[: len(bodies)], run) if run else stage_scene(rng, stage)


def _place(rng: np.random.Generator, stage: Stage, body: Body, run: Run | None) -> Body:
    camera = stage.camera
    point = camera.lift(rng.uniform([0.08, 0.1 if camera.elevation_degrees > 40 else 0.2], 0.92) * camera.size, RADIUS)[
        :2
    ]
    if stage.table is not None:
        point = stage.table[0] + rng.random(2) @ (stage.table[[1, 3]] - stage.table[0])
    frame, heading = rng.integers(1, stage.frames), rng.uniform(0, 2 * np.pi)
    forward = np.array([np.cos(heading), np.sin(heading)])
    speed = stage.speed * rng.uniform(0.25, 1) * (rng.random() < 0.68)
    if run is not None and rng.random() < (0.75 if speed else 0.35):
        target = run.positions[frame, rng.integers(run.positions.shape[1])]
        point = target + rng.normal(0, 1.1 * RADIUS) * forward[::-1] * [1, -1] - 2 * RADIUS * forward
    elapsed = frame / stage.fps * _CLOCK
    travel = speed * (1 - math.exp(-stage.drag * elapsed)) / stage.drag - stage.friction * stage.speed * elapsed**2 / 3
    return dataclasses.replace(
        body,
        position=tuple(point - forward * max(travel, 0) * (speed > 0)),
        velocity=tuple(speed * forward),
        mass=log_uniform(rng, 0.6, 1.6),
        angle=rng.uniform(0, np.pi / 2),
    )


def _on_table(stage: Stage, point: Float[np.ndarray, " 2"]) -> bool:
    if stage.table is None:
        return True
    sides = stage.table[[1, 3]] - stage.table[0]
    lengths = np.linalg.norm(sides, axis=-1)
    along = sides @ (point - stage.table[0]) / lengths
    return bool(np.all((along > 1.6 * RADIUS) & (along < lengths - 1.6 * RADIUS)))


def _is_clear(stage: Stage, run: Run) -> bool:
    """Whether every answer can be told from the video."""
    well_seen = _in_view(stage, run.positions, -0.3 * RADIUS)
    frames: dict[tuple[int, int], list[int]] = {}
    for frame, first, second in run.collisions:
        frames.setdefault((first, second), []).append(frame)
    return bool(
        (np.abs(np.diff(1 * run.visible, axis=0, prepend=0, append=0)).sum(0) == 2).all()
        and (well_seen.sum(0) >= _MIN_SECONDS_SEEN * stage.fps).all()
        and all(well_seen[frame, pair].all() and 0 < frame < stage.frames - 1 for frame, *pair in run.collisions)
        and all(np.all(np.diff(times) > CONTACT_FRAMES * stage.fps / 25) for times in frames.values())
    )


def _in_view(stage: Stage, positions: Float[np.ndarray, "T N 2"], margin: float) -> Bool[np.ndarray, "T N"]:
    return stage.camera.sees(centers(positions), margin)


def simulate(stage: Stage, bodies: Sequence[Body], radii: Float[np.ndarray, " N"]) -> Run:
    """Each frame of the run is one of the video's. A hit on a cushion is no collision."""
    space, collisions, history = pymunk.Space(), list[Collision](), []
    space.collision_slop = 0.005
    for start, end in zip(stage.table, np.roll(stage.table, 1, 0), strict=True) if stage.table is not None else ():
        cushion = pymunk.Segment(space.static_body, tuple(start), tuple(end), 0.01)
        cushion.elasticity = 0.9
        space.add(cushion)
    solids = [pymunk.Body() for _ in bodies]
    for solid, body, radius in zip(solids, bodies, radii, strict=True):
        solid.position, solid.velocity, solid.angle = body.position, body.velocity, body.angle
        is_cube = body.shape == "cube"
        outline = pymunk.Poly.create_box(solid, (2 * radius, 2 * radius)) if is_cube else pymunk.Circle(solid, radius)
        outline.mass, outline.elasticity = body.mass, stage.restitution**0.5
        space.add(solid, outline)

    def touch(arbiter: pymunk.Arbiter, *_: object) -> None:
        if all(body in solids for body in arbiter.bodies):
            first, second = sorted(map(solids.index, arbiter.bodies))
            recent = frame - 0.15 * stage.fps  # A cube often strikes with one corner and then with another.
            if not any(earlier[1:] == (first, second) and earlier.frame >= recent for earlier in collisions):
                collisions.append(Collision(frame, first, second))

    space.on_collision(begin=touch)
    period = _CLOCK / stage.fps
    steps = math.ceil(stage.speed * period / _STEP)
    for frame in range(stage.frames):
        for _ in range(steps if frame else 0):
            space.step(period / steps)
        history.append([(*solid.position, solid.angle, *solid.velocity, solid.angular_velocity) for solid in solids])
        for solid in solids:
            if speed := solid.velocity.length:
                solid.velocity *= max(1 - period * (stage.drag + stage.friction * stage.speed / speed), 0)
                solid.angular_velocity *= 1 - 2 * period
            else:
                solid.angular_velocity = 0
    table = np.array(history)
    visible = _in_view(stage, table[..., :2], 0.8 * RADIUS)
    return Run(table[..., :2], table[..., 2], table[..., 3:5], table[..., 5], visible, tuple(collisions), stage.frames)
