"""From a video's tracks to the network's belief, and from that to one simulation. Training and the route share it."""

import dataclasses
import functools
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.dynamics.learned.features import Enclosure, features_of
from dcl_jax.dynamics.learned.network import PRIOR, WALLED, Belief, Laws, PhysicsNetwork
from dcl_jax.dynamics.learned.walls import Walls, rebound
from dcl_jax.dynamics.rigid import bodies, fitting
from dcl_jax.dynamics.rigid.members import Member
from dcl_visa.training.task import Params


class Reading(NamedTuple):
    """All that the members of one video's ensemble share."""

    measured: fitting.Measurements
    model: fitting.LinearModel
    last_state: Float[Array, "4 N"]  # As fitted under the prior physics.
    drift: Float[Array, "T 4 N"]
    enclosure: Enclosure
    prior: Laws
    belief: Belief


def read_physics(params: Params, measured: fitting.Measurements, prior: bodies.Physics) -> Reading:
    """Fits the tracks under the prior physics, and lets the network say how the video departs from them."""
    model = fitting.linearize(measured, prior)
    states, drift = fitting.fitted_states(model), fitting.drift(model, measured)
    features = features_of(measured, states, prior)
    belief = cast(Belief, PhysicsNetwork().apply({"params": params}, features, prior))
    drags: Any = prior.linear_drag, prior.quadratic_drag, prior.friction * features.slides
    laws = Laws(prior, *jnp.broadcast_arrays(*drags, 1.0))
    return Reading(measured, model, states[measured.end], drift, features.enclosure, laws, belief)


def sample_member(
    reading: Reading, normals: fitting.Perturbations, wall_normals: Float[Array, " 4"], kind: Int[Array, ""]
) -> Member:
    """Draws one simulation from the belief.

    Args:
        reading: The video's.
        normals: Standard normal numbers for the tracks and the bodies.
        wall_normals: Others, which place the walls.
        kind: This member's, of the `KINDS`.
    """
    measured, model, fitted, drift, enclosure, prior, belief = reading
    laws = jax.tree.map(functools.partial(jnp.where, kind == PRIOR), prior, belief.laws)
    states = fitting.sample_states(model, measured, normals) + drift
    discs = fitting.sample_bodies(states, measured, laws.impacts, normals)
    discs = discs._replace(
        radii=discs.radii * laws.sizes, drags=discs.drags**belief.drag_doubt, rolls=jnp.zeros_like(discs.rolls)
    )
    drags: dict[str, Any] = {name: getattr(laws, name) for name in ("linear_drag", "quadratic_drag", "friction")}
    physics = dataclasses.replace(laws.impacts, **drags)
    gaps = enclosure.rooms * jax.nn.softplus(belief.wall_gaps[0] + belief.wall_gaps[1] * wall_normals)
    walls = Walls(
        kind == WALLED, enclosure.normals, enclosure.extents + gaps, belief.wall_restitution, belief.wall_grip
    )

    def step(state: Float[Array, "4 N"], may_touch: Bool[Array, " P"]) -> tuple[Array, Array]:
        state, hits = bodies.step(physics, discs, state, may_touch)
        return rebound(walls, state), hits

    position, velocity = jnp.split(states[measured.end] - fitted, 2)
    position += belief.position_error * normals.offsets
    velocity = belief.velocity_doubt * velocity + belief.velocity_error * bodies.norm(fitted[2:]) * normals.velocities
    last = fitted + belief.correction + jnp.concatenate([position, velocity])
    return Member(states.at[measured.end].set(last), discs.radii, step)
