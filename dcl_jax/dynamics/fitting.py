"""Fits an ensemble of rigid-body worlds to one video's tracks.

Each member is the best fit to a randomly disturbed copy of the evidence and the priors, so it samples the posterior.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.dynamics.bodies import Bodies, Physics, dot, liveliness, norm, slowing
from dcl_jax.dynamics.splice import LEAD

ITERATIONS = 8
UNSEEN = 2.0**40  # The variance of a position that was not observed.
_PRIOR_POSITION, _PRIOR_SPEED = 10.0, 0.1
_FIRST_JOLT, _FIRST_SLIP = 1e-3, 1e-2  # The fit starts supple, so that it can find a bend that no collision explains.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Noise:
    """Standard deviations."""

    pixels: float = 0.7  # Of a centre in full view.
    covered_pixels: float = 2.5  # Near another object or the border.
    offset_pixels: float = 1.0  # Shared by all frames of a track.
    acceleration: float = 5e-5  # What the laws of free motion leave unexplained.
    bend: float = 2e-4  # The scale of heavy tails on that.
    slip: float = 4e-3  # The same for steps in position alone, as when a tracker corrects itself.
    impact: float = 0.03  # Of the change of velocity in a collision.
    impact_frames: float = 1.2  # Of a collision's frame.
    jump: float = 0.003  # Of a collision's measured change of velocity.


class Evidence(NamedTuple):
    positions: Float[Array, "2 T N"]
    variances: Float[Array, "2 T N"]
    pixel: Float[Array, "2 N"]  # A pixel's typical size along each track.
    impacts: Float[Array, "T N"]  # The probability of a collision in each frame.
    collisions: Float[Array, "T N N"]  # Probabilities.
    rolls: Bool[Array, " N"]
    angular: Bool[Array, " N"]
    end: Int[Array, ""]


class Draws(NamedTuple):
    """One member's standard normal numbers."""

    positions: Float[Array, "2 T N"]
    accelerations: Float[Array, "2 T N"]
    offsets: Float[Array, "2 N"]
    bodies: Float[Array, "5 N"]


class Problem(NamedTuple):
    """Positions p, seen with noise, obey p' = p + v + slip and v' = v + acceleration + jolt along each axis."""

    positions: Float[Array, "2 T N"]
    position_variances: Float[Array, "2 T N"]
    accelerations: Float[Array, "2 T N"]
    jolt_variances: Float[Array, "2 T N"]
    slip_variances: Float[Array, "2 T N"]


def smooth(problem: Problem) -> Float[Array, "4 2 T N"]:
    """The likeliest positions, velocities, jolts and slips: a Kalman filter, then a backward pass."""

    def forward(belief: tuple[Array, ...], now: Problem) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        # The covariance is held as two entries and its determinant, which single precision keeps positive.
        position, velocity, variance, covariance, determinant = belief
        seen, seen_variance, acceleration, push, play = now
        total = variance + seen_variance
        surprise, left = (seen - position) / total, seen_variance / total
        position, velocity = position + variance * surprise, velocity + covariance * surprise
        variance, covariance, determinant = variance * left, covariance * left, determinant * left
        speed_variance = (determinant + covariance**2) / variance
        variance = (determinant + (variance + covariance) ** 2) / variance + play
        covariance += speed_variance
        determinant += play * speed_variance + push * variance
        belief = position + velocity, velocity + acceleration, variance, covariance, determinant
        return belief, belief

    def backward(later: tuple[Array, ...], now: tuple[tuple[Array, ...], Problem]) -> tuple[tuple[Array, ...], Array]:
        (position, velocity, variance, covariance, determinant), (_, _, acceleration, push, play) = now
        ahead, faster = later[0] - position, later[1] - velocity
        pull = (variance * faster - covariance * ahead) / determinant
        jolt, slip = push * pull, play * (ahead - covariance * pull) / variance
        velocity = later[1] - acceleration - jolt
        position = later[0] - velocity - slip
        return (position, velocity), jnp.stack([position, velocity, jolt, slip])

    by_frame = Problem(*(jnp.moveaxis(part, 1, 0) for part in problem))
    prior = 0.0, 0.0, _PRIOR_POSITION**2, 0.0, (_PRIOR_POSITION * _PRIOR_SPEED) ** 2
    last, beliefs = jax.lax.scan(forward, tuple(jnp.full(by_frame[0].shape[1:], value) for value in prior), by_frame)
    return jnp.moveaxis(jax.lax.scan(backward, last[:2], (beliefs, by_frame), reverse=True)[1], 0, 2)


def linearize(evidence: Evidence, physics: Physics, noise: Noise) -> Problem:
    """Refits in turn the motion, and the drag and the outliers that it implies."""

    def problem(velocities: Array, misfits: Array, jolts: Array, slips: Array) -> Problem:
        pushes = noise.acceleration**2 + noise.bend * jolts + noise.impact**2 * evidence.impacts
        return Problem(
            evidence.positions,
            evidence.variances + misfits**2,
            -velocities * jnp.minimum(slowing(velocities, evidence.rolls, physics), 1),
            jnp.broadcast_to(pushes, velocities.shape),
            jnp.broadcast_to(noise.slip * slips, velocities.shape),
        )

    def refit(_: int, current: Problem) -> Problem:
        positions, velocities, jolts, slips = smooth(current)
        return problem(velocities, positions - evidence.positions, norm(jolts), norm(slips))

    zeros = jnp.zeros_like(evidence.positions)
    return jax.lax.fori_loop(
        0, ITERATIONS, refit, problem(zeros, zeros, zeros[0] + _FIRST_JOLT, zeros[0] + _FIRST_SLIP)
    )


def sample_states(problem: Problem, evidence: Evidence, noise: Noise, draws: Draws) -> Float[Array, "T 4 N"]:
    offsets = noise.offset_pixels * evidence.pixel * draws.offsets
    disturbed = problem._replace(
        positions=problem.positions + offsets[:, None] + jnp.sqrt(problem.position_variances) * draws.positions,
        accelerations=problem.accelerations + jnp.sqrt(problem.jolt_variances) * draws.accelerations,
    )
    return jnp.moveaxis(smooth(disturbed)[:2].reshape(4, *evidence.impacts.shape), 1, 0)


def sample_bodies(
    states: Float[Array, "T 4 N"], evidence: Evidence, physics: Physics, noise: Noise, draws: Draws
) -> Bodies:
    """Masses from the momentum, and restitution from the rebound, of each pair's likeliest observed collision."""
    frames, count = evidence.collisions.argmax(0), len(evidence.rolls)
    weights = (evidence.collisions.max(0) > 0.5) * (frames + LEAD <= evidence.end) / noise.jump**2
    shifts = jnp.array([-LEAD, 0, LEAD])[:, None, None]
    before, during, after = jnp.moveaxis(states[jnp.maximum(frames + shifts, 0), :, jnp.arange(count)[:, None]], -1, 1)
    line = during[:2].mT - during[:2]  # At [i, j], each of these is about i, as it hits j.
    line /= norm(line)
    slowed = LEAD * physics.friction * ~evidence.rolls[:, None]
    incoming, outgoing = (
        dot(line, state[2:]) * jnp.maximum(1 + sign * slowed / norm(state[2:]), 0)
        for sign, state in ((-1, before), (1, after))
    )
    jumps, closing = jnp.maximum(incoming - outgoing, 1e-4), incoming + incoming.T
    size, mass, bounce, drag, twist = draws.bodies

    # m_i jump_i = m_j jump_j.
    precisions = weights / (1 / jumps**2 + 1 / jumps.T**2)
    log_masses = _fit_pairs(-1, jnp.log(jumps.T / jumps), precisions, physics.mass_spread, mass)
    # A cube's spin takes a share of the rebound that its centre does not show.
    scale = jnp.maximum(liveliness(closing, physics) * closing, 1e-4)
    rebounds = -(outgoing + outgoing.T) / scale - physics.restitution
    precisions = weights * scale**2 / 4 * ~(evidence.angular[:, None] | evidence.angular)
    bounces = _fit_pairs(1, rebounds, precisions, physics.restitution_spread, bounce)

    # A square's orientation is unknown, and its half-width lies between 1 and sqrt(2) radii.
    turn = jnp.pi / 4 * jax.lax.erf(abs(size) / jnp.sqrt(2))
    widths = jnp.where(evidence.angular, jnp.cos(turn) + jnp.sin(turn), 1)
    return Bodies(
        radii=physics.radius * widths + physics.radius_spread * size,
        masses=jnp.exp(log_masses),
        bounces=bounces,
        drags=jnp.exp(physics.drag_spread * drag),
        rolls=evidence.rolls,
        twists=physics.twist_spread * twist * evidence.angular,
    )


def _fit_pairs(
    sign: int, targets: Float[Array, "N N"], precisions: Float[Array, "N N"], spread: float, draw: Float[Array, " N"]
) -> Float[Array, " N"]:
    """Ridge regression for x_i + sign * x_j = targets[i, j], towards a draw from the prior."""
    weights = precisions * spread**2
    matrix = jnp.diag(1 + weights.sum(1)) + sign * weights
    return jnp.linalg.solve(matrix, (weights * targets).sum(1) + spread * draw)
