"""Fits an ensemble of rigid-body worlds to one video's tracks.

Each member is the best fit to a randomly disturbed copy of the evidence and the priors, so it samples the posterior.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.dynamics.rigid.bodies import Bodies, Physics, dot, liveliness, norm, slowing
from dcl_jax.dynamics.splice import LEAD

ITERATIONS = 8
UNSEEN = 2.0**40  # The variance of a position that was not observed.

# Standard deviations.
_PRIOR_POSITION, _PRIOR_SPEED = 10.0, 0.06
_ACCELERATION = 5e-5  # What the laws of free motion leave unexplained.
_BEND = 2e-4  # The scale of heavy tails on that.
_SLIP = 4e-3  # The same for steps in position alone, as when a tracker corrects itself.
_FIRST_JOLT, _FIRST_SLIP = 1e-3, 1e-2  # The fit starts supple, so that it can find a bend that no collision explains.
_IMPACT = 0.03  # Of the change of velocity in a collision.
_JUMP = 4e-3  # Of that change as measured, for each pixel of tracking noise.
_OFFSET = 1.0  # Pixels, shared by all frames of a track.
_RADIUS_SPREAD, _DRAG_SPREAD = 0.05, 0.1  # Among bodies, as shares.
_RESTITUTION_SPREAD, _TWIST_SPREAD = 0.08, 0.25  # The twist is in radians.

_CLEAR = 0.05  # Below this probability of an impact, a frame is clear of collisions.
_YOUNG = 10.0  # Frames. A slip this soon after a collision says little about the velocity.


class Evidence(NamedTuple):
    positions: Float[Array, "2 T N"]
    variances: Float[Array, "2 T N"]
    pixel: Float[Array, "2 N"]  # A pixel's typical size along each track.
    impacts: Float[Array, "T N"]  # The probability of a collision in each frame.
    collisions: Float[Array, "T N N"]  # Probabilities.
    rolls: Bool[Array, " N"]
    angular: Bool[Array, " N"]
    entries: Int[Array, " N"]  # Each object's first frame in view.
    end: Int[Array, ""]
    noise: Float[Array, ""]  # In pixels, of a centre in full view.
    drifts: Bool[Array, ""]  # The tracks are a model's, whose error grows until it is corrected.


class Draws(NamedTuple):
    """One member's standard normal numbers."""

    positions: Float[Array, "2 T N"]
    accelerations: Float[Array, "2 T N"]
    offsets: Float[Array, "2 N"]
    velocities: Float[Array, "2 N"]
    bodies: Float[Array, "5 N"]


class Problem(NamedTuple):
    """Positions p, seen with noise, obey p' = p + v + slip and v' = v + acceleration + jolt along each axis."""

    positions: Float[Array, "2 T N"]
    position_variances: Float[Array, "2 T N"]
    accelerations: Float[Array, "2 T N"]
    jolt_variances: Float[Array, "2 T N"]
    slip_variances: Float[Array, "2 T N"]


def smooth(problem: Problem, prior_velocities: ArrayLike = 0.0) -> Float[Array, "4 2 T N"]:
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
    prior = 0.0, prior_velocities, _PRIOR_POSITION**2, 0.0, (_PRIOR_POSITION * _PRIOR_SPEED) ** 2
    last, beliefs = jax.lax.scan(forward, tuple(jnp.full(by_frame[0].shape[1:], value) for value in prior), by_frame)
    return jnp.moveaxis(jax.lax.scan(backward, last[:2], (beliefs, by_frame), reverse=True)[1], 0, 2)


def linearize(evidence: Evidence, physics: Physics) -> Problem:
    """Refits in turn the motion, and the drag and the outliers that it implies."""

    def problem(velocities: Array, misfits: Array, jolts: Array, slips: Array) -> Problem:
        pushes = _ACCELERATION**2 + _BEND * jolts + _IMPACT**2 * evidence.impacts
        return Problem(
            evidence.positions,
            evidence.variances + misfits**2,
            -velocities * jnp.minimum(slowing(velocities, evidence.rolls, physics), 1),
            jnp.broadcast_to(pushes, velocities.shape),
            jnp.broadcast_to(_SLIP * slips, velocities.shape),
        )

    def refit(_: int, current: Problem) -> Problem:
        positions, velocities, jolts, slips = smooth(current)
        return problem(velocities, positions - evidence.positions, norm(jolts), norm(slips))

    zeros = jnp.zeros_like(evidence.positions)
    return jax.lax.fori_loop(
        0, ITERATIONS, refit, problem(zeros, zeros, zeros[0] + _FIRST_JOLT, zeros[0] + _FIRST_SLIP)
    )


def drift(problem: Problem, evidence: Evidence) -> Float[Array, "T 4 N"]:
    """What to add to the states, if each slip makes up for a velocity that was wrong since the last collision."""
    frames = jnp.arange(len(evidence.impacts))[:, None]
    starts = (evidence.collisions.max(-1) > 0.5) | (frames <= evidence.entries)
    ages = frames - jax.lax.cummax(jnp.where(starts, frames, 0))
    # A sparsely sampled track cuts the corner of a collision, which looks like a slip and is none.
    slips = smooth(problem)[3] * evidence.drifts * (evidence.impacts < _CLEAR)
    rates = jnp.moveaxis(slips * ages / (ages**2 + _YOUNG**2), 1, 0)

    def gather(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        rate, start = now
        return ((later + rate) * ~start,) * 2

    velocities = jax.lax.scan(gather, jnp.zeros_like(rates[0]), (rates, starts), reverse=True)[1]
    return jnp.concatenate([velocities * ages[:, None], velocities], 1)


def sample_states(problem: Problem, evidence: Evidence, draws: Draws) -> Float[Array, "T 4 N"]:
    offsets = _OFFSET * evidence.pixel * draws.offsets
    disturbed = problem._replace(
        positions=problem.positions + offsets[:, None] + jnp.sqrt(problem.position_variances) * draws.positions,
        accelerations=problem.accelerations + jnp.sqrt(problem.jolt_variances) * draws.accelerations,
    )
    fitted = smooth(disturbed, _PRIOR_SPEED * draws.velocities)  # One sighting leaves the velocity open.
    return jnp.moveaxis(fitted[:2].reshape(4, *evidence.impacts.shape), 1, 0)


def sample_bodies(states: Float[Array, "T 4 N"], evidence: Evidence, physics: Physics, draws: Draws) -> Bodies:
    """Masses from the momentum, and restitution from the rebound, of each pair's likeliest observed collision."""
    frames, count = evidence.collisions.argmax(0), len(evidence.rolls)
    weights = (evidence.collisions.max(0) > 0.5) * (frames + LEAD <= evidence.end) / (_JUMP * evidence.noise) ** 2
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
    bounces = _fit_pairs(1, rebounds, precisions, _RESTITUTION_SPREAD, bounce)

    # A square's orientation is unknown, and its half-width lies between 1 and sqrt(2) radii.
    turn = jnp.pi / 4 * jax.lax.erf(abs(size) / jnp.sqrt(2))
    widths = jnp.where(evidence.angular, jnp.cos(turn) + jnp.sin(turn), 1)
    return Bodies(
        radii=physics.radius * (widths + _RADIUS_SPREAD * size),
        masses=jnp.exp(log_masses),
        bounces=bounces,
        drags=jnp.exp(_DRAG_SPREAD * drag),
        rolls=evidence.rolls,
        twists=_TWIST_SPREAD * twist * evidence.angular,
    )


def _fit_pairs(
    sign: int, targets: Float[Array, "N N"], precisions: Float[Array, "N N"], spread: float, draw: Float[Array, " N"]
) -> Float[Array, " N"]:
    """Ridge regression for x_i + sign * x_j = targets[i, j], towards a draw from the prior."""
    weights = precisions * spread**2
    matrix = jnp.diag(1 + weights.sum(1)) + sign * weights
    return jnp.linalg.solve(matrix, (weights * targets).sum(1) + spread * draw)
