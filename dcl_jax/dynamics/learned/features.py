"""The tracks as a graph. Its nodes are the bodies and then four walls that may or may not stand.

An edge describes one encounter: a pair's likeliest collision, or a body's nearest approach to a wall. The features are
speeds, gaps and ages, most of them on a logarithmic scale, since videos differ in speed a hundredfold.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.dynamics.learned.walls import WALLS, along, wall_normals
from dcl_jax.dynamics.rigid.bodies import Physics, dot, drag_share, norm
from dcl_jax.dynamics.rigid.fitting import UNOBSERVED, Measurements

_STRETCH, _STRIDE = 8, 4  # Frames over which a body's slowing is measured, and between such stretches.
_AROUND = 3  # An encounter's velocities are taken this many frames before and after it.
_SPANS = np.array([1, 2, 4, 8])  # Frames over which the last velocity is checked against the sightings.
_LENGTHS = 30, 60, 90  # Frames that tell a short video from a long one.
_SLOW = 0.004  # Below this speed a body is as good as at rest.
_LEAST_DRAG = 1e-3  # A prior with less is no measure of the slowing. CLEVRER's has a little more.
_SQUARE = 0.15  # Radians. Walls that seem turned by less are most likely square to the camera, and the spin misleads.
_ROOMS = 0.5, 20.0  # Limits on the floor that is in view beyond the tracks.


class Stretches(NamedTuple):
    """Short parts of each track, which show its drag."""

    features: Float[Array, "S N F"]
    usable: Bool[Array, "S N"]
    speeds: Float[Array, "S N"]
    excess: Float[Array, "S N"]  # The speed lost each frame, beyond what the prior physics take.


class Enclosure(NamedTuple):
    """Where walls could stand."""

    normals: Float[Array, "2 4"]
    extents: Float[Array, " 4"]  # The furthest that any body went along each normal.
    rooms: Float[Array, " 4"]  # From there to the picture's edge.


class Features(NamedTuple):
    present: Bool[Array, " N"]
    slides: Bool[Array, " N"]  # Feels the prior's friction.
    drifts: Bool[Array, ""]  # See `Measurements`.
    stretches: Stretches
    bodies: Float[Array, "N F"]
    walls: Float[Array, "4 F"]
    edges: Float[Array, "E F"]  # In the order of `edge_ends`.
    corrections: Float[Array, "C 4 N"]  # Ways in which the last state may differ from the fitted one.
    enclosure: Enclosure


def edge_ends(count: int) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """Senders and receivers: from every body to every node."""
    receivers, senders = np.divmod(np.arange((count + WALLS) * count), count)
    return senders, receivers


def features_of(measured: Measurements, states: Float[Array, "T 4 N"], prior: Physics) -> Features:
    """Describes the tracks, given the states that fit them best under the prior physics."""
    seen = measured.variances[0] < UNOBSERVED
    stretches = _stretches(measured, states, seen, prior)
    enclosure = _enclosure(measured, states, seen)
    bodies, corrections = _last_states(measured, states, seen)
    normals, extents, rooms = enclosure
    spans = extents + jnp.roll(extents, 2)
    lengths = rooms, jnp.roll(rooms, 2), spans + 0.5, jnp.roll(spans, 1) + 0.5, spans + rooms + jnp.roll(rooms, 2)
    walls = _table(*(jnp.log(jnp.maximum(length, 0.1) / 3) for length in lengths), normals[0], abs(normals[0]))
    edges = jnp.concatenate(
        [_collisions(measured, states, prior.radius), _approaches(measured, states, seen, enclosure)]
    )
    edges = edges.reshape(-1, edges.shape[-1])
    return Features(
        seen.any(0), ~measured.rolls, measured.drifts, stretches, bodies, walls, edges, corrections, enclosure
    )


def _table(*columns: ArrayLike) -> Float[Array, "... F"]:
    return jnp.stack(jnp.broadcast_arrays(*columns), -1, dtype=jnp.float32)


def _scaled(values: ArrayLike, unit: ArrayLike) -> Array:
    """Linear below the unit, and logarithmic above."""
    return jnp.arcsinh(values / jnp.asarray(unit)) / 2


def _cross(one: Float[Array, "2 ..."], other: Float[Array, "2 ..."]) -> Float[Array, "..."]:
    """Without its sign, which a mirror would change."""
    return abs(one[0] * other[1] - one[1] * other[0])


def _at(values: Float[Array, "T X N"], frames: Int[Array, "... N"], end: Int[Array, ""]) -> Float[Array, "X ... N"]:
    """Each body's values at its own frames, or at the nearest observed ones."""
    return jnp.moveaxis(values[jnp.clip(frames, 0, end), :, jnp.arange(values.shape[-1])], -1, 0)


def _stretches(
    measured: Measurements, states: Float[Array, "T 4 N"], seen: Bool[Array, "T N"], prior: Physics
) -> Stretches:
    ages = _STRIDE * jnp.arange(len(states) // _STRIDE)
    frames = measured.end - ages - np.array([_STRETCH, _STRETCH // 2, 0])[:, None]
    rows = jnp.maximum(frames, 0)
    before, during, after = jnp.moveaxis(states[rows, 2:], 2, 1)
    first, speeds, last = norm(before), norm(during), norm(after)
    usable = (frames[0] >= 0)[:, None] & seen[rows].all(0) & (speeds > _SLOW)
    expected, slowing = speeds * drag_share(during, measured.rolls, prior), (first - last) / _STRETCH
    impacts = jnp.cumsum(measured.impacts, 0)
    features = _table(
        _scaled(speeds, 0.02),
        _scaled(slowing / jnp.maximum(expected, _LEAST_DRAG * speeds + 1e-9) - 1, 0.3),
        _scaled(slowing / (speeds + _SLOW), 0.005),
        _scaled(slowing, 3e-4),
        _scaled((first + last - 2 * speeds) / (speeds + _SLOW), 0.03),  # Drag is steady, and an impact is not.
        _scaled(_cross(before, after) / (first * last + _SLOW**2), 0.03),
        dot(before, after) < 0,
        last < _SLOW,
        _scaled(jnp.sqrt(measured.variances[:, rows].mean((0, 1))) * usable, 0.01),
        jnp.minimum(impacts[rows[2]] - impacts[rows[0]], 1),
        jnp.exp(-ages / 8)[:, None],
        jnp.exp(-ages / 40)[:, None],
        jnp.exp(-jnp.maximum(rows[0, :, None] - measured.entries, 0) / 8),
        measured.rolls,
        measured.drifts,
    )
    return Stretches(features, usable, speeds, slowing - expected)


def _last_states(
    measured: Measurements, states: Float[Array, "T 4 N"], seen: Bool[Array, "T N"]
) -> tuple[Float[Array, "N F"], Float[Array, "C 4 N"]]:
    """The fit assumes the prior physics, so under others it ends beside the track, or misses a late bounce."""
    end, residuals = measured.end, (jnp.moveaxis(measured.positions, 1, 0) - states[:, :2]) * seen[:, None]
    earlier = jnp.maximum(end - _SPANS, 0)
    slopes = (residuals[end] - residuals[earlier]) / _SPANS[:, None, None] * (seen[earlier] & seen[end])[:, None]
    velocities, pixel = states[end, 2:], norm(measured.pixel) + 1e-3
    headings = velocities / (norm(velocities) + _SLOW)
    misfits = jnp.concatenate([slopes * _SPANS[:, None, None], residuals[end, None]]).swapaxes(0, 1) / pixel
    jitter = (norm(jnp.diff(residuals, axis=0).swapaxes(0, 1)) * seen[1:]).sum(0) / (seen.sum(0) + 1) / pixel
    collided = measured.collisions.max(-1) > 0.5
    since = end - jnp.where(collided, jnp.arange(len(seen))[:, None], 0).max(0)
    features = _table(
        *_scaled(dot(misfits, headings), 1),
        *_scaled(norm(misfits), 1),
        _scaled(jitter, 0.3),
        _scaled(norm(velocities), 0.01),
        _scaled(norm(velocities - states[earlier[-1], 2:]), 0.005),
        _scaled(pixel, 0.02),
        3
        * jnp.log((measured.pixel[0] + 1e-3) / (measured.pixel[1] + 1e-3)),  # 0 for a camera that looks straight down.
        _scaled(seen.sum(0), 8),
        jnp.sum(measured.impacts * jnp.exp(-abs(end - jnp.arange(len(seen))) / 8)[:, None], 0),
        collided.any(0),
        collided.any(0) * _scaled(since, 8),
        seen[end],
        *(jax.nn.sigmoid((end - frames) / 3) for frames in _LENGTHS),
        measured.rolls,
        measured.angular,
        measured.drifts,
    )
    faster = jnp.concatenate([slopes, 0.1 * velocities[None]])
    corrections = [jnp.pad(faster, ((0, 0), (2, 0), (0, 0))), jnp.pad(residuals[end, None], ((0, 0), (0, 2), (0, 0)))]
    return features, jnp.concatenate(corrections)


def _enclosure(measured: Measurements, states: Float[Array, "T 4 N"], seen: Bool[Array, "T N"]) -> Enclosure:
    """A body that turns back with no partner shows a wall's direction. Without one, walls are square to the camera."""
    span, velocities = 2 * _AROUND, states[:, 2:].swapaxes(0, 1)
    before, after, impacts = velocities[:, :-span], velocities[:, span:], jnp.cumsum(measured.impacts, 0)
    kicks, is_alone = after - before, impacts[span:] - impacts[:-span] < 0.05
    turns = jnp.minimum(-dot(before, kicks), dot(after, kicks)) / norm(kicks)
    weights = jnp.maximum(turns - 2 * _SLOW, 0) * (is_alone & seen[span:] & seen[:-span])
    fourfold = WALLS * jnp.arctan2(kicks[1], kicks[0])
    angle = jnp.arctan2(jnp.sum(weights * jnp.sin(fourfold)), jnp.sum(weights * jnp.cos(fourfold)) + _SLOW) / WALLS
    normals = wall_normals(angle * angle**4 / (angle**4 + _SQUARE**4))
    extents = along(normals, measured.positions).max((1, 2), where=seen, initial=-UNOBSERVED)
    return Enclosure(normals, extents, jnp.clip(along(normals, measured.border).max(1) - extents, *_ROOMS))


def _encounters(
    chance: Array, gaps: Array, ages: Array, incoming: Array, outgoing: Array, *others: ArrayLike
) -> Float[Array, "... F"]:
    """The speeds are of the approach, and of the parting."""
    return _table(
        chance,
        _scaled(gaps, 0.1),
        jnp.exp(-ages / 4),
        _scaled(incoming, 0.01),
        _scaled(outgoing, 0.01),
        2 * jnp.clip(outgoing / (abs(incoming) + _SLOW), -1, 1.2),
        *others,
    )


def _collisions(measured: Measurements, states: Float[Array, "T 4 N"], radius: float) -> Float[Array, "N N F"]:
    """At [j, i], about i as it hits j."""
    frames, chance = measured.collisions.argmax(0), measured.collisions.max(0)
    before, during, after = (_at(states, frames + shift, measured.end) for shift in (-_AROUND, 0, _AROUND))
    line = during[:2].mT - during[:2]
    distances = norm(line)
    incoming, outgoing = dot(line, before[2:]) / distances, -dot(line, after[2:]) / distances
    changes = abs(incoming + outgoing) + _SLOW
    gaps, ages = 4 * (distances - 2 * radius), measured.end - frames
    features = _encounters(
        chance, gaps, ages, incoming + incoming.T, outgoing + outgoing.T, jnp.log(changes / changes.T), 0, 0, 0, 0, 0
    )
    return features * (chance > 0.5)[..., None]


def _approaches(
    measured: Measurements, states: Float[Array, "T 4 N"], seen: Bool[Array, "T N"], enclosure: Enclosure
) -> Float[Array, "4 N F"]:
    """At [w, i], about i where it went furthest towards w."""
    (normals, extents, _), end = enclosure, measured.end
    reaches = jnp.where(seen, along(normals, measured.positions), -UNOBSERVED)
    frames, normal = reaches.argmax(1), normals[..., None]
    before, after = (_at(states, frames + shift, end)[2:] for shift in (-_AROUND, _AROUND))
    incoming, outgoing = dot(normal, before), -dot(normal, after)
    gaps = (extents[:, None] - reaches.max(1)) * seen.any(0)
    sliding = jnp.log((_cross(normal, after) + 2 * _SLOW) / (_cross(normal, before) + 2 * _SLOW))
    impacts = _at(measured.impacts[:, None], frames + np.arange(-2, 3)[:, None, None], end)[0].sum(0)
    # A bounce off a wall turns a body back, at the furthest place that any has reached, with no partner.
    chance = jnp.tanh(jnp.maximum(jnp.minimum(incoming, outgoing), 0) / 0.01) * jnp.exp(-gaps / 0.3 - 3 * impacts)
    left = _at(~seen[:, None], frames + 1, end)[0] | (frames == measured.entries) & (frames > 0)
    heading = _scaled(dot(normal, states[end, 2:, None]), 0.01)
    return _encounters(2 * chance, gaps, end - frames, incoming, outgoing, 0, sliding, impacts, left, heading, 1)
