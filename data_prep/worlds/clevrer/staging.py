"""Builds a scene one body at a time, aiming each at what the earlier ones do, as CLEVRER's scenes are staged."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float

from dcl_jax.concepts.vocabulary import Vocabulary

from .simulation import FRAME_TIME, OBSERVED_FRAMES, RADIUS, Body, Run, in_view, simulate, slowed

BODY_COUNTS = {4: 0.38, 5: 0.32, 6: 0.3}
COLLISION_COUNTS = {1: 0.06, 2: 0.46, 3: 0.44, 4: 0.04}  # What is aimed for; chance adds and takes some.
MASSES = (0.75, 1.3)
RESTITUTIONS = (0.58, 0.82)
LAUNCH_SPEEDS = (2.7, 3.0)
STAGE = ((-2.4, -1.55), (1.25, 1.55))  # Opposite corners of the ground on which bodies rest and meet.
FIRST_COLLISION_FRAMES = (20, 58)
LATER_FRAMES = (40, 122)
FUTURE_FRAMES = (132, 165)
LAST_ENTRY = 120
START_GAP = 0.7
AIM_ERROR = 0.33  # Sideways. Round bodies only graze each other at 0.4.
MOVING_TARGET_SHARE = 0.35  # Of first collisions.
STRIKER_SHARE = 0.5  # Of later observed collisions; in the rest a body stands in another's way.
FUTURE_SHARE = 0.85  # Of the bodies that the observed collisions do not need.
START_IN_VIEW_SHARE = 0.3  # Of launches that would start in view, those kept.
OUTWARD_SHARE = 0.6  # Of launches that point out of the view, those kept.
EXIT_SHARE = 0.55  # Of steps that would send one more body out of view, those kept.
EXTRA_COLLISION_SHARE = 0.2  # Of steps that would add a collision too many, those kept.
CLEARANCE = 2.0  # Ground in view beyond the point aimed at, so that what is hit seldom leaves.
ATTEMPTS = 8

Placement = Callable[[np.random.Generator, Body, Run], Body | None]


def stage_scene(rng: np.random.Generator, vocabulary: Vocabulary) -> tuple[tuple[Body, ...], Run]:
    """Gives bodies with their run, in which all are seen, no pair collides twice and observed impacts are in view."""
    unplaced = _sample_bodies(rng, _draw(rng, BODY_COUNTS), vocabulary)
    wanted_collisions = _draw(rng, COLLISION_COUNTS)
    while True:
        bodies, run = _first_collision(rng, *unplaced[:2])
        for body in unplaced[2:]:
            extended = _extend(rng, bodies, run, body, wanted_collisions)
            if extended is None:
                break
            bodies, run = extended
        else:
            return bodies, run


def _draw(rng: np.random.Generator, shares: dict[int, float]) -> int:
    return int(rng.choice(list(shares), p=list(shares.values())))


def _sample_bodies(rng: np.random.Generator, count: int, vocabulary: Vocabulary) -> list[Body]:
    triples = list(itertools.product(*(values for _, values in vocabulary.attributes)))
    return [
        Body(
            color,
            material,
            shape,
            mass=rng.uniform(*MASSES),
            restitution=rng.uniform(*RESTITUTIONS),
            angle=rng.uniform(0, np.pi / 2) if shape == "cube" else 0.0,
        )
        for color, material, shape in (triples[index] for index in rng.choice(len(triples), count, replace=False))
    ]


def _first_collision(rng: np.random.Generator, striker: Body, target: Body) -> tuple[tuple[Body, ...], Run]:
    while True:
        point, frame = rng.uniform(*STAGE), int(rng.integers(*FIRST_COLLISION_FRAMES))
        is_moving = rng.random() < MOVING_TARGET_SHARE
        bodies = (
            _launched(rng, striker, point, frame),
            _launched(rng, target, point, frame) if is_moving else _resting(target, point),
        )
        if _has_room(bodies[1], bodies[:1]) and _is_kept(rng, run := simulate(bodies), earlier_exits=0):
            return bodies, run


def _extend(
    rng: np.random.Generator, bodies: tuple[Body, ...], run: Run, body: Body, wanted_collisions: int
) -> tuple[tuple[Body, ...], Run] | None:
    """Adds one body, or gives None where the scene so far leaves no place for it."""
    place: Placement
    if len(run.observed_collisions) < wanted_collisions:
        place = _striker if rng.random() < STRIKER_SHARE else _obstacle
    elif run.collisions == run.observed_collisions and rng.random() < FUTURE_SHARE:
        place = _late_striker
    else:
        place = _bystander
    for attempt in range(ATTEMPTS):
        placed = (place if attempt < ATTEMPTS // 2 else _bystander)(rng, body, run)
        if placed is None or not _has_room(placed, bodies):
            continue
        extended = simulate((*bodies, placed))
        most_collisions = max(len(run.observed_collisions), wanted_collisions + (rng.random() < EXTRA_COLLISION_SHARE))
        if len(extended.observed_collisions) <= most_collisions and _is_kept(rng, extended, _exits(run)):
            return (*bodies, placed), extended
    return None


def _striker(rng: np.random.Generator, body: Body, run: Run, frames: tuple[int, int] = LATER_FRAMES) -> Body | None:
    frame = int(rng.integers(*frames))
    targets = run.positions[frame, _on_stage(run.positions[frame])]
    return _launched(rng, body, rng.choice(targets), frame) if len(targets) else None


def _late_striker(rng: np.random.Generator, body: Body, run: Run) -> Body | None:
    return _striker(rng, body, run, FUTURE_FRAMES)


def _obstacle(rng: np.random.Generator, body: Body, run: Run) -> Body | None:
    frames = slice(run.collisions[0].frame + 10, LATER_FRAMES[1])
    path = run.positions[frames][_on_stage(run.positions[frames]) & (run.speeds[frames] > 0.4)]
    return _resting(body, rng.choice(path) + rng.uniform(-RADIUS, RADIUS, 2)) if len(path) else None


def _bystander(rng: np.random.Generator, body: Body, run: Run) -> Body | None:
    return _resting(body, rng.uniform(*STAGE))


def _on_stage(positions: Float[np.ndarray, "... 2"]) -> Bool[np.ndarray, "..."]:
    low, high = np.array(STAGE)
    return np.all((positions > low - 0.3) & (positions < high + 0.3), axis=-1) & in_view(positions)


def _resting(body: Body, point: Float[np.ndarray, " 2"]) -> Body:
    return dataclasses.replace(body, position=tuple(point.tolist()))


def _launched(rng: np.random.Generator, body: Body, point: Float[np.ndarray, " 2"], frame: int) -> Body:
    """Starts the body so that, left alone, it reaches whatever stands at `point` at about `frame`."""
    speed = rng.uniform(*LAUNCH_SPEEDS)
    speeds = itertools.accumulate(range(frame), lambda now, _: slowed(now, body.shape), initial=speed)
    distance = FRAME_TIME * sum(speeds) + RADIUS
    headings = rng.uniform(0, 2 * np.pi, 32)
    directions = np.stack([np.cos(headings), np.sin(headings)], axis=-1)
    weights = np.where(in_view(point - distance * directions), START_IN_VIEW_SHARE, 1.0)
    weights *= np.where(in_view(point + CLEARANCE * directions), 1.0, OUTWARD_SHARE)
    forward = rng.choice(directions, p=weights / weights.sum())
    start = point - distance * forward + rng.uniform(-AIM_ERROR, AIM_ERROR) * np.array([-forward[1], forward[0]])
    return dataclasses.replace(body, position=tuple(start.tolist()), velocity=tuple((speed * forward).tolist()))


def _has_room(body: Body, others: Sequence[Body]) -> bool:
    gaps = np.linalg.norm(np.array([other.position for other in others]) - body.position, axis=-1)
    return bool(gaps.min() > START_GAP and (any(body.velocity) or in_view(np.array(body.position))))


def _exits(run: Run) -> int:
    return int(np.sum(run.visible[: OBSERVED_FRAMES - 1] & ~run.visible[1:OBSERVED_FRAMES]))


def _is_kept(rng: np.random.Generator, run: Run, earlier_exits: int) -> bool:
    pairs = {(first, second) for _, first, second in run.collisions}
    return (
        len(pairs) == len(run.collisions)
        and bool(run.visible[:LAST_ENTRY].any(axis=0).all())
        and all(run.visible[frame, [first, second]].all() for frame, first, second in run.observed_collisions)
        and len(run.observed_collisions) > 0
        and run.collisions[0].frame > FIRST_COLLISION_FRAMES[0] // 2
        and (_exits(run) <= earlier_exits or rng.random() < EXIT_SHARE)
    )
