"""Four cushions at right angles, which bound the bodies' centres."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

WALLS = 4
_THICKNESS = 0.1  # A body that is further out than this and its last step has come from outside, and passes.


class Walls(NamedTuple):
    stand: Bool[Array, ""]  # Without them the floor is open.
    normals: Float[Array, "2 4"]  # Outwards.
    offsets: Float[Array, " 4"]  # Along the normals.
    restitution: Float[Array, ""]
    grip: Float[Array, ""]  # The share of its speed along the wall that a body loses.


def wall_normals(angle: Float[Array, ""]) -> Float[Array, "2 4"]:
    """In turn, so that each wall is two places from the opposite one."""
    angles = angle + jnp.arange(WALLS) * jnp.pi / 2
    return jnp.stack([jnp.cos(angles), jnp.sin(angles)])


def along(normals: Float[Array, "2 W"], vectors: Float[Array, "2 ..."]) -> Float[Array, "W ..."]:
    return jnp.tensordot(normals.T, vectors, 1, precision="highest")


def rebound(walls: Walls, state: Float[Array, "4 N"]) -> Float[Array, "4 N"]:
    """Reflects the bodies that have just crossed a wall."""
    # Opposite walls share an axis, so the first two normals are a basis in which each axis is a problem by itself.
    axes = walls.normals[:, :2]
    places, speeds = along(axes, state[:2]), along(axes, state[2:])
    beyond = places - jnp.where(speeds > 0, walls.offsets[:2, None], -walls.offsets[2:, None])
    hits = walls.stand & (beyond * speeds > 0) & (abs(beyond) < abs(speeds) + _THICKNESS)
    reflected = hits * (1 + walls.restitution)
    shifts, kicks = reflected * beyond, (reflected + walls.grip * (hits[::-1] & ~hits)) * speeds
    return state - jnp.concatenate([along(axes.T, shifts), along(axes.T, kicks)])
