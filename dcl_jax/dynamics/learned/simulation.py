"""From a video's tracks to the network's belief, and from that to one simulation. Training and the route share it."""

import dataclasses
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dcl_jax.dynamics.learned.features import Enclosure, features_of
from dcl_jax.dynamics.learned.network import Belief, PhysicsNetwork
from dcl_jax.dynamics.learned.walls import Walls, rebound
from dcl_jax.dynamics.rigid import bodies, fitting
from dcl_jax.dynamics.rigid.members import Member
from dcl_visa.training.task import Params


class Reading(NamedTuple):
    """All that the members of one video's ensemble share."""

    measured: fitting.Measurements
    model: fitting.LinearModel
    last_state: Float[Array, "4 N"]  # As fitted under the prior physics.
    enclosure: Enclosure
    belief: Belief


def read_physics(params: Params, measured: fitting.Measurements, prior: bodies.Physics) -> Reading:
    """Fits the tracks under the prior physics, and lets the network say how the video departs from them."""
    model = fitting.linearize(measured, prior)
    states = fitting.fitted_states(model)
    features = features_of(measured, states, prior)
    belief = cast(Belief, PhysicsNetwork().apply({"params": params}, features, prior))
    return Reading(measured, model, states[measured.end], features.enclosure, belief)


def sample_member(
    reading: Reading,
    states: Float[Array, "T 4 N"],
    normals: fitting.Perturbations,
    wall_normals: Float[Array, " 4"],
    walled: Bool[Array, ""],
) -> tuple[Float[Array, "4 N"], Member]:
    """Draws one simulation from the belief.

    Args:
        reading: The video's.
        states: The member's, from `fitting.sample_states`.
        normals: The standard normal numbers that gave those.
        wall_normals: Others, which place the walls.
        walled: Whether this member has walls.

    Returns:
        The corrected state in the last observed frame, and the member with its states as they were given.
    """
    measured, _, fitted, enclosure, belief = reading
    discs = fitting.sample_bodies(states, measured, belief.impacts, normals)
    discs = discs._replace(
        radii=discs.radii * belief.sizes, drags=discs.drags**belief.drag_doubt, rolls=jnp.zeros_like(discs.rolls)
    )
    drags: dict[str, Any] = {name: getattr(belief, name) for name in ("linear_drag", "quadratic_drag", "friction")}
    physics = dataclasses.replace(belief.impacts, **drags)
    gaps = enclosure.rooms * jax.nn.softplus(belief.wall_gaps[0] + belief.wall_gaps[1] * wall_normals)
    walls = Walls(walled, enclosure.normals, enclosure.extents + gaps, belief.wall_restitution, belief.wall_grip)

    def step(state: Float[Array, "4 N"], may_touch: Bool[Array, " P"]) -> tuple[Array, Array]:
        state, hits = bodies.step(physics, discs, state, may_touch)
        return rebound(walls, state), hits

    last = states[measured.end]
    errors = belief.velocity_error * bodies.norm(fitted[2:]) * normals.velocities
    last = last.at[2:].add((belief.velocity_doubt - 1) * (last - fitted)[2:] + errors) + belief.correction
    return last, Member(states, discs.radii, step)
