"""Fits an ensemble of rigid-body simulations to one video's tracks.

`linearize` makes a linear Gaussian model of the motion. Each member is then the best fit to a randomly perturbed copy
of the measurements and the priors, so it is a sample from the posterior: `sample_states`, and then `sample_bodies`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.dynamics.rigid.bodies import Bodies, Physics, dot, drag_share, norm, restitution_share
from dcl_jax.dynamics.splice import LEAD

ITERATIONS = 8
UNOBSERVED = 2.0**40  # The variance of a position that was not observed.

# Standard deviations.
_PRIOR_POSITION, _PRIOR_SPEED = 10.0, 0.06
_ACCELERATION = 5e-5  # What the laws of free motion leave unexplained.
_IMPULSE = 2e-4  # The scale of heavy tails on that: impulses, which change the velocity.
_JUMP = 4e-3  # The same for jumps in position alone, as when a tracker corrects itself.
_FIRST_IMPULSE, _FIRST_JUMP = 1e-3, 1e-2  # The fit starts loose, so that it can find a bend that no collision explains.
_IMPACT = 0.03  # Of the change of velocity in a collision.
_MEASURED_IMPACT = 4e-3  # Of that change as measured, for each pixel of tracking noise.
_OFFSET = 1.0  # Pixels, shared by all frames of a track.
_RADIUS_SPREAD, _DRAG_SPREAD = 0.05, 0.1  # Among bodies, as shares.
_RESTITUTION_SPREAD, _TWIST_SPREAD = 0.08, 0.25  # The twist is in radians.

_CLEAR = 0.05  # Below this probability of an impact, a frame is clear of collisions.
_SOON = 10.0  # Frames. A jump this soon after a collision says little about the velocity.


class Measurements(NamedTuple):
    """What a scene says of its objects on the ground plane."""

    positions: Float[Array, "2 T N"]
    variances: Float[Array, "2 T N"]
    pixel: Float[Array, "2 N"]  # A pixel's typical size along each track.
    impacts: Float[Array, "T N"]  # The probability of a collision in each frame.
    collisions: Float[Array, "T N N"]  # Probabilities.
    rolls: Bool[Array, " N"]  # Feels no ground friction.
    angular: Bool[Array, " N"]  # Has a square footprint.
    entries: Int[Array, " N"]  # Each object's first frame in view.
    end: Int[Array, ""]
    noise: Float[Array, ""]  # In pixels, of a centre in full view.
    drifts: Bool[Array, ""]  # The tracks are a predictor's, whose error grows until it is corrected.
    border: Float[Array, "2 4"]  # Where the middles of the picture's edges lie.


class Perturbations(NamedTuple):
    """One member's standard normal numbers."""

    positions: Float[Array, "2 T N"]
    accelerations: Float[Array, "2 T N"]
    offsets: Float[Array, "2 N"]
    velocities: Float[Array, "2 N"]
    bodies: Float[Array, "5 N"]


class LinearModel(NamedTuple):
    """Positions p, seen with noise, obey p' = p + v + jump and v' = v + acceleration + impulse along each axis."""

    positions: Float[Array, "2 T N"]
    position_variances: Float[Array, "2 T N"]
    accelerations: Float[Array, "2 T N"]
    impulse_variances: Float[Array, "2 T N"]
    jump_variances: Float[Array, "2 T N"]


def smooth(model: LinearModel, prior_velocities: ArrayLike = 0.0) -> Float[Array, "4 2 T N"]:
    """The likeliest positions, velocities, impulses and jumps: a Kalman smoother."""

    def forward(belief: tuple[Array, ...], now: LinearModel) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        # The covariance is held as two entries and its determinant, which single precision keeps positive.
        position, velocity, variance, covariance, determinant = belief
        seen, seen_variance, acceleration, impulse_variance, jump_variance = now
        total = variance + seen_variance
        innovation, left = (seen - position) / total, seen_variance / total
        position, velocity = position + variance * innovation, velocity + covariance * innovation
        variance, covariance, determinant = variance * left, covariance * left, determinant * left
        speed_variance = (determinant + covariance**2) / variance
        variance = (determinant + (variance + covariance) ** 2) / variance + jump_variance
        covariance += speed_variance
        determinant += jump_variance * speed_variance + impulse_variance * variance
        belief = position + velocity, velocity + acceleration, variance, covariance, determinant
        return belief, belief

    def backward(
        later: tuple[Array, ...], now: tuple[tuple[Array, ...], LinearModel]
    ) -> tuple[tuple[Array, ...], Array]:
        (position, velocity, variance, covariance, determinant), given = now
        _, _, acceleration, impulse_variance, jump_variance = given
        ahead, faster = later[0] - position, later[1] - velocity
        pull = (variance * faster - covariance * ahead) / determinant
        impulse, jump = impulse_variance * pull, jump_variance * (ahead - covariance * pull) / variance
        velocity = later[1] - acceleration - impulse
        position = later[0] - velocity - jump
        return (position, velocity), jnp.stack([position, velocity, impulse, jump])

    by_frame = LinearModel(*(jnp.moveaxis(part, 1, 0) for part in model))
    prior = 0.0, prior_velocities, _PRIOR_POSITION**2, 0.0, (_PRIOR_POSITION * _PRIOR_SPEED) ** 2
    last, beliefs = jax.lax.scan(forward, tuple(jnp.full(by_frame[0].shape[1:], value) for value in prior), by_frame)
    return jnp.moveaxis(jax.lax.scan(backward, last[:2], (beliefs, by_frame), reverse=True)[1], 0, 2)


def linearize(measured: Measurements, physics: Physics) -> LinearModel:
    """Iteratively reweighted least squares: refits in turn the motion, and the drag and outliers that it implies."""

    def reweighted(velocities: Array, residuals: Array, impulses: Array, jumps: Array) -> LinearModel:
        variances = _ACCELERATION**2 + _IMPULSE * impulses + _IMPACT**2 * measured.impacts
        return LinearModel(
            measured.positions,
            measured.variances + residuals**2,
            -velocities * jnp.minimum(drag_share(velocities, measured.rolls, physics), 1),
            jnp.broadcast_to(variances, velocities.shape),
            jnp.broadcast_to(_JUMP * jumps, velocities.shape),
        )

    def refit(_: int, current: LinearModel) -> LinearModel:
        positions, velocities, impulses, jumps = smooth(current)
        return reweighted(velocities, positions - measured.positions, norm(impulses), norm(jumps))

    zeros = jnp.zeros_like(measured.positions)
    first = reweighted(zeros, zeros, zeros[0] + _FIRST_IMPULSE, zeros[0] + _FIRST_JUMP)
    return jax.lax.fori_loop(0, ITERATIONS, refit, first)


def drift(model: LinearModel, measured: Measurements) -> Float[Array, "T 4 N"]:
    """What to add to the states, if each jump makes up for a velocity that was wrong since the last collision."""
    frames = jnp.arange(len(measured.impacts))[:, None]
    starts = (measured.collisions.max(-1) > 0.5) | (frames <= measured.entries)
    elapsed = frames - jax.lax.cummax(jnp.where(starts, frames, 0))
    # A sparsely sampled track cuts the corner of a collision, which looks like a jump and is none.
    jumps = smooth(model)[3] * measured.drifts * (measured.impacts < _CLEAR)
    rates = jnp.moveaxis(jumps * elapsed / (elapsed**2 + _SOON**2), 1, 0)

    def gather(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        rate, start = now
        return ((later + rate) * ~start,) * 2

    velocities = jax.lax.scan(gather, jnp.zeros_like(rates[0]), (rates, starts), reverse=True)[1]
    return jnp.concatenate([velocities * elapsed[:, None], velocities], 1)


def fitted_states(model: LinearModel, prior_velocities: ArrayLike = 0.0) -> Float[Array, "T 4 N"]:
    """The likeliest positions and velocities in every frame."""
    return jnp.moveaxis(jnp.concatenate(smooth(model, prior_velocities)[:2]), 1, 0)


def sample_states(model: LinearModel, measured: Measurements, normals: Perturbations) -> Float[Array, "T 4 N"]:
    """One member's positions and velocities in every frame."""
    offsets = _OFFSET * measured.pixel * normals.offsets
    perturbed = model._replace(
        positions=model.positions + offsets[:, None] + jnp.sqrt(model.position_variances) * normals.positions,
        accelerations=model.accelerations + jnp.sqrt(model.impulse_variances) * normals.accelerations,
    )
    return fitted_states(perturbed, _PRIOR_SPEED * normals.velocities)  # One sighting leaves the velocity open.


def sample_bodies(
    states: Float[Array, "T 4 N"], measured: Measurements, physics: Physics, normals: Perturbations
) -> Bodies:
    """Masses from the momentum, and restitution from the rebound, of each pair's likeliest observed collision."""
    frames, count = measured.collisions.argmax(0), len(measured.rolls)
    weights = (
        (measured.collisions.max(0) > 0.5) * (frames + LEAD <= measured.end) / (_MEASURED_IMPACT * measured.noise) ** 2
    )
    shifts = jnp.array([-LEAD, 0, LEAD])[:, None, None]
    before, during, after = jnp.moveaxis(states[jnp.maximum(frames + shifts, 0), :, jnp.arange(count)[:, None]], -1, 1)
    line = during[:2].mT - during[:2]  # At [i, j], each of these is about i, as it hits j.
    line /= norm(line)
    slowed = LEAD * physics.friction * ~measured.rolls[:, None]
    incoming, outgoing = (
        dot(line, state[2:]) * jnp.maximum(1 + sign * slowed / norm(state[2:]), 0)
        for sign, state in ((-1, before), (1, after))
    )
    changes, closing = jnp.maximum(incoming - outgoing, 1e-4), incoming + incoming.T
    size, mass, bounce, drag, twist = normals.bodies

    # Momentum is conserved: m_i change_i = m_j change_j.
    precisions = weights / (1 / changes**2 + 1 / changes.T**2)
    log_masses = _fit_pairs(-1, jnp.log(changes.T / changes), precisions, physics.mass_spread, mass)
    # A cube's spin takes a share of the rebound that its centre does not show.
    scale = jnp.maximum(restitution_share(closing, physics) * closing, 1e-4)
    rebounds = -(outgoing + outgoing.T) / scale - physics.restitution
    precisions = weights * scale**2 / 4 * ~(measured.angular[:, None] | measured.angular)
    bounces = _fit_pairs(1, rebounds, precisions, _RESTITUTION_SPREAD, bounce)

    # A square's orientation is unknown, and its half-width lies between 1 and sqrt(2) radii.
    turn = jnp.pi / 4 * jax.lax.erf(abs(size) / jnp.sqrt(2))
    widths = jnp.where(measured.angular, jnp.cos(turn) + jnp.sin(turn), 1)
    return Bodies(
        radii=physics.radius * (widths + _RADIUS_SPREAD * size),
        masses=jnp.exp(log_masses),
        bounces=bounces,
        drags=jnp.exp(_DRAG_SPREAD * drag),
        rolls=measured.rolls,
        twists=_TWIST_SPREAD * twist * measured.angular,
    )


def _fit_pairs(
    sign: int, targets: Float[Array, "N N"], precisions: Float[Array, "N N"], spread: float, draw: Float[Array, " N"]
) -> Float[Array, " N"]:
    """Ridge regression for x_i + sign * x_j = targets[i, j], towards a draw from the prior."""
    weights = precisions * spread**2
    matrix = jnp.diag(1 + weights.sum(1)) + sign * weights
    return jnp.linalg.solve(matrix, (weights * targets).sum(1) + spread * draw)
