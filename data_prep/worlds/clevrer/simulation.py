"""Bodies sliding on a plane under the laws measured on CLEVRER's annotations. Pymunk resolves the impacts."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pymunk
from jaxtyping import Bool, Float

from dcl_jax.perception.camera import Camera

OBSERVED_FRAMES = 128
SIMULATED_FRAMES = 186
FRAME_TIME = 0.028  # CLEVRER's velocities are per unit of this clock, not per second of video.
RADIUS = 0.2  # Also half a cube's side, and the height of every centre.
MOVING_SPEED = 0.02
DRAG = 0.04  # dv/dt = -DRAG (v + v^2)
GROUND_FRICTION = 0.29  # A further deceleration, of all but spheres.
SPIN_FRICTION, SPIN_DRAG = 3.6, 1.0  # dw/dt = -(SPIN_FRICTION + SPIN_DRAG w)
BOUNCE_SPEEDS = (0.8, 2.4)  # Closing speeds between which an impact goes from inelastic to its full restitution.
CONTACT_FRAMES = 12  # Touches this soon after a pair's impact belong to it; a longer push counts as a second one.
VIEW_MARGIN = 0.21
SUBSTEPS = 3

Point = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Body:
    """An object and its state at frame 0. A pair's restitution is the product of its members'."""

    color: str
    material: str
    shape: str
    mass: float = 1.0
    restitution: float = 0.7
    position: Point = (0.0, 0.0)
    velocity: Point = (0.0, 0.0)
    angle: float = 0.0


class Collision(NamedTuple):
    frame: int
    first: int  # The lower index.
    second: int


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """What happens in all the simulated frames. A removed body keeps its slot, and is never visible."""

    positions: Float[np.ndarray, "T N 2"]
    angles: Float[np.ndarray, "T N"]
    velocities: Float[np.ndarray, "T N 2"]
    spins: Float[np.ndarray, "T N"]
    visible: Bool[np.ndarray, "T N"]  # Partly in view, even if hidden behind another body.
    collisions: tuple[Collision, ...]  # In time order.
    observed: int = OBSERVED_FRAMES  # The video shows this many frames.

    @property
    def observed_collisions(self) -> tuple[Collision, ...]:
        return tuple(collision for collision in self.collisions if collision.frame < self.observed)

    @property
    def speeds(self) -> Float[np.ndarray, "T N"]:
        return np.linalg.norm(self.velocities, axis=-1)


def centers(positions: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "... 3"]:
    """The bodies' centres in space, from their positions on the floor."""
    return np.concatenate([positions, np.full_like(positions[..., :1], RADIUS)], axis=-1)


def in_view(positions: Float[np.ndarray, "... 2"]) -> Bool[np.ndarray, "..."]:
    return Camera().sees(centers(positions), VIEW_MARGIN)


def slowed(speed: float, shape: str) -> float:
    """Gives the speed one frame later."""
    friction = 0.0 if shape == "sphere" else GROUND_FRICTION
    return max(0.0, speed - FRAME_TIME * (DRAG * (speed + speed * speed) + friction))


def simulate(bodies: Sequence[Body], without: int | None = None) -> Run:
    """Runs the scene, leaving out the body at index `without`."""
    space = pymunk.Space()
    space.collision_slop = 0.005
    solids = {index: _add_solid(space, body) for index, body in enumerate(bodies) if index != without}
    indices = {solid: index for index, solid in solids.items()}
    # Only bodies that move are read and slowed, which halves the cost.
    active = {index for index in solids if any(bodies[index].velocity)}
    states: list[tuple[float, ...]] = [(*body.position, body.angle, 0.0, 0.0, 0.0) for body in bodies]
    history: list[float] = []
    collisions: list[Collision] = []
    last_impact: dict[tuple[int, int], int] = {}

    def touch(arbiter: pymunk.Arbiter, *_: object) -> None:
        one, other = arbiter.bodies
        closing_speed = (one.velocity - other.velocity).dot(arbiter.normal)
        arbiter.restitution *= float(np.interp(closing_speed, BOUNCE_SPEEDS, (0.0, 1.0)))
        first, second = sorted((indices[one], indices[other]))
        active.update((first, second))
        if frame - last_impact.get((first, second), -math.inf) > CONTACT_FRAMES:
            last_impact[first, second] = frame
            collisions.append(Collision(frame, first, second))

    space.on_collision(pre_solve=touch)
    for frame in range(SIMULATED_FRAMES):
        for _ in range(SUBSTEPS if frame else 0):
            space.step(FRAME_TIME / SUBSTEPS)
        for index in active:
            states[index] = _read_and_slow(solids[index], bodies[index].shape)
        history.extend(itertools.chain(*states))

    table = np.array(history).reshape(SIMULATED_FRAMES, len(bodies), 6)
    visible = in_view(table[..., :2]) & [index in solids for index in range(len(bodies))]
    return Run(table[..., :2], table[..., 2], table[..., 3:5], table[..., 5], visible, tuple(collisions))


def _add_solid(space: pymunk.Space, body: Body) -> pymunk.Body:
    solid = pymunk.Body()
    solid.position, solid.velocity, solid.angle = body.position, body.velocity, body.angle
    is_cube = body.shape == "cube"
    outline = pymunk.Poly.create_box(solid, (2 * RADIUS, 2 * RADIUS)) if is_cube else pymunk.Circle(solid, RADIUS)
    outline.mass, outline.elasticity = body.mass, body.restitution
    space.add(solid, outline)
    return solid


def _read_and_slow(solid: pymunk.Body, shape: str) -> tuple[float, ...]:
    """Gives x, y, angle, their velocity and spin, then applies a frame's drag and friction."""
    (vx, vy), spin = solid.velocity, solid.angular_velocity
    if speed := math.hypot(vx, vy):
        kept = slowed(speed, shape) / speed
        solid.velocity = vx * kept, vy * kept
    if spin:
        left = abs(spin) - FRAME_TIME * (SPIN_FRICTION + SPIN_DRAG * abs(spin))
        solid.angular_velocity = math.copysign(max(0.0, left), spin)
    return (*solid.position, solid.angle, vx, vy, spin)
