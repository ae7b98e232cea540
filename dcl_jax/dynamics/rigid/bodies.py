"""Discs that slide on the ground plane and hit each other. Lengths are in world units, and times in frames."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dcl_jax.dynamics.splice import incidence

MIN_CLOSING_SPEED = 1e-3  # Anything gentler is no collision.
MAX_DRAG_SPEED = 0.2  # Keeps quadratic drag finite when a track is extended backwards.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Physics:
    """What all bodies have in common. The defaults are CLEVRER's."""

    radius: float = 0.2
    linear_drag: float = 0.00111
    quadratic_drag: float = 0.04
    friction: float = 0.000224  # Speed lost each frame by all but rolling bodies.
    restitution: float = 0.5  # It grows from 0 to this as the closing speed goes from `dead_speed` to `lively_speed`.
    dead_speed: float = 0.02
    lively_speed: float = 0.065
    mass_spread: float = 0.2  # The standard deviation of the logarithm among bodies, before any impact is seen.


class Bodies(NamedTuple):
    """What differs from body to body."""

    radii: Float[Array, " N"]
    masses: Float[Array, " N"]
    bounces: Float[Array, " N"]  # A pair's restitution is the common one plus both of these.
    drags: Float[Array, " N"]  # Multiplies all drag and friction.
    rolls: Bool[Array, " N"]
    twists: Float[Array, " N"]  # A flat face turns the impulse off the line of centres by this angle.


def dot(one: Float[Array, "2 ..."], other: Float[Array, "2 ..."]) -> Float[Array, "..."]:
    return one[0] * other[0] + one[1] * other[1]


def norm(vectors: Float[Array, "2 ..."]) -> Float[Array, "..."]:
    """Has a gradient at zero."""
    return jnp.sqrt(dot(vectors, vectors) + 1e-14)


def drag_share(
    velocities: Float[Array, "2 ... N"], rolls: Bool[Array, " N"], physics: Physics
) -> Float[Array, "... N"]:
    """The share of its velocity that a body would lose in a frame. Above 1, it stops."""
    speeds = norm(velocities)
    drag = physics.linear_drag + physics.quadratic_drag * jnp.minimum(speeds, MAX_DRAG_SPEED)
    return drag + physics.friction * ~rolls / speeds


def restitution_share(closing: Float[Array, "..."], physics: Physics) -> Float[Array, "..."]:
    """From 0 to 1 with the closing speed: slow impacts do not bounce."""
    span = jnp.maximum(physics.lively_speed - physics.dead_speed, 1e-6)
    return jnp.clip((closing - physics.dead_speed) / span, 0, 1)


def step(
    physics: Physics, bodies: Bodies, state: Float[Array, "4 N"], may_touch: Bool[Array, " P"]
) -> tuple[Float[Array, "4 N"], Bool[Array, " P"]]:
    """Advances positions and velocities by a frame, and tells which pairs collide in it."""
    # Products with these matrices are several times faster than gathers and sums over a square of pairs.
    differences = incidence(len(bodies.radii))
    product = functools.partial(jnp.matmul, precision="highest")
    reach, inverse_mass, bounce, twist = (
        product(values, abs(differences)) for values in (bodies.radii, 1 / bodies.masses, bodies.bounces, bodies.twists)
    )
    x, y, vx, vy = (product(row, differences) for row in state)

    # The pair touches when |(x, y) + when * (vx, vy)| equals its reach.
    approach, gap = -(x * vx + y * vy), x**2 + y**2 - reach**2
    discriminant = approach**2 - (vx**2 + vy**2) * gap
    when = jnp.clip(gap / jnp.maximum(approach + jnp.sqrt(jnp.maximum(discriminant, 1e-12)), 1e-6), 0, 1)
    x, y = x + when * vx, y + when * vy
    squared = x**2 + y**2 + 1e-12
    hits = may_touch & (discriminant > 0) & (when < 1) & (-(x * vx + y * vy) > MIN_CLOSING_SPEED * reach)

    scale = jax.lax.rsqrt(squared * (1 + twist**2))
    normal = scale * (x - twist * y), scale * (y + twist * x)
    closing = jnp.maximum(-(normal[0] * vx + normal[1] * vy), 0)
    restitution = restitution_share(closing, physics) * jnp.clip(physics.restitution + bounce, 0, 1)
    impulse = hits * (1 + restitution) * closing / inverse_mass
    shifts, kicks = (
        jnp.stack([product(size * part, differences.T) for part in normal]) / bodies.masses
        for size in (impulse * (1 - when), impulse)
    )
    positions, velocities = state[:2] + state[2:] + shifts, state[2:] + kicks
    velocities *= jnp.clip(1 - bodies.drags * drag_share(velocities, bodies.rolls, physics), 0, 1)
    return jnp.concatenate([positions, velocities]), hits
