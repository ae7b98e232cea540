"""Rolls out every member of an ensemble, however its members are sampled."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from dcl_jax.concepts.events import SAME_COLLISION
from dcl_jax.dynamics.rigid.ensemble import Outcomes
from dcl_jax.dynamics.rigid.fitting import Measurements
from dcl_jax.dynamics.splice import NEVER, Observed, Step, incidence, roll_out_all
from dcl_jax.scene import pair_slots

_FAR = 10.0  # The distance of a pair that is never predicted.
_PUSH = 0.005  # A pair that has collided, and touches again at a lower closing speed, is still in that contact.
_PARTED = 0.03  # So is one that has not moved this far apart: its collision may have been dated early.
_DISTANCES_AT_ONCE = 2**25  # Members are simulated in batches that hold no more, which bounds the memory.


class Member(NamedTuple):
    """One simulation that fits the tracks."""

    states: Float[Array, "T 4 N"]  # As observed.
    radii: Float[Array, " N"]
    step: Step


class Job(NamedTuple):
    """What every member rolls out."""

    measured: Measurements
    exists: Bool[Array, "T N"]
    splice: Bool[Array, ""]
    run: Int[Array, ""]  # The rollout whose tracks are kept.


class Tracks(NamedTuple):
    """Of one rollout, as in its `Trace`."""

    positions: Float[Array, "*members T 2 N"]
    free: Bool[Array, "*members T N"]


def roll_out_members(
    sample: Callable[[PyTree], Member], draws: PyTree, job: Job, radius: float
) -> tuple[Outcomes, Tracks]:
    """Makes all rollouts of each member, which `sample` makes of its row of `draws`. Gaps are in units of `radius`."""
    measured, exists, splice, run = job
    first, second = pair_slots(len(measured.entries)).T
    chances, differences = measured.collisions[:, first, second], incidence(len(measured.entries))

    def member(draw: tuple[PyTree, Float[Array, ""]]) -> tuple[Outcomes, Tracks]:
        numbers, threshold = draw
        states, radii, step = sample(numbers)
        observed = Observed(states, exists, chances > threshold, measured.entries, measured.end)
        outcome, trace = roll_out_all(step, observed, splice)
        x, y = (jnp.matmul(trace.states[:, :, axis], differences, precision="highest") for axis in range(2))
        predicted = (trace.free.astype(float) @ abs(differences) > 0) & exists[:, first] & exists[:, second]
        nearest = jnp.sqrt(jnp.where(predicted, x**2 + y**2, _FAR**2).min(1))
        gaps = (nearest - radii[first] - radii[second]) / radius
        following = next_collision(trace.hits[-1], jnp.hypot(x[-1], y[-1]), chances > 0.5)
        return Outcomes(*outcome, gaps, following), Tracks(trace.states[run, :, :2], trace.free[run])

    members, distances = len(jax.tree.leaves(draws)[0]), (len(measured.entries) + 1) * chances.size
    # An observed collision is believed by a share of the members that equals its probability.
    thresholds = (jnp.arange(members) + 0.5) / members
    return jax.lax.map(member, (draws, thresholds), batch_size=min(max(_DISTANCES_AT_ONCE // distances, 1), members))


def next_collision(
    hits: Bool[Array, "T P"], distances: Float[Array, "T P"], seen: Bool[Array, "T P"]
) -> Int[Array, " P"]:
    """The frame of each pair's first hit that is no part of a `seen` collision. Row t of a `Trace` is frame t + 1."""
    frames = jnp.arange(len(hits))[:, None]
    latest = jnp.where(seen, frames, -NEVER).max(0)
    closing = jnp.pad(distances[:-2] - distances[1:-1], ((2, 0), (0, 0)))
    nearest = jax.lax.cummin(jnp.where(frames >= latest, distances, jnp.inf))
    has_parted = jax.lax.cummax(distances - nearest) > _PARTED
    is_new = hits & (frames >= latest + SAME_COLLISION) & ((closing > _PUSH) & has_parted | ~seen.any(0))
    return jnp.where(is_new, frames + 1, NEVER).min(0)
