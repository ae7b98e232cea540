"""How tracks move on the ground plane. By default these features replace the paper's f^s and f^loc."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.perception.boxes import box_centers, box_iou, box_sizes
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.observation import Observation

SPANS = np.array([1, 2, 3, 5, 8])  # Velocities are measured over these many frames, before a frame and after it.
CENTER_HEIGHT = 0.2  # Of an object above the ground, in world units.
SPEED_UNIT = 0.005  # World units a frame. CLEVRER's median moving speed is about six of these.


class Kinematics(NamedTuple):
    positions: Float[Array, "N T 2"]
    extents: Float[Array, "N T 2"]  # The box's width and height, in world units.
    velocities: Float[Array, "N T 2 spans 2"]  # Before and after.
    rigid_speeds: Float[Array, "N T 2 spans"]  # Counting only what opposite edges agree on, as occlusion moves one.
    coverage: Float[Array, "N T 2 spans"]  # The share of each span that the object is in view.


def lifespans(observation: Observation) -> tuple[Int[Array, " N"], Int[Array, " N"]]:
    """Each object's first and last frame in view."""
    first = observation.visible.argmax(1)
    return first, first + jnp.maximum(observation.visible.sum(1) - 1, 0)


def measure(observation: Observation, camera: Camera) -> Kinematics:
    """Lifts the tracks to the ground, and takes their velocities over each of the `SPANS`."""
    boxes = observation.boxes

    def lift(fields: Any, centers: Float[Array, "T 2"]) -> tuple[Float[Array, "T 3"], Float[Array, "T 1"]]:
        """The points, and a pixel's size there in world units."""
        view = Camera(*fields)
        points = view.lift(centers, CENTER_HEIGHT)
        return points, view.depth(points)[..., None] / view.focal_length

    points, pixel = jax.vmap(lift)(observation.camera_fields(camera), box_centers(boxes))
    first, last = (frame[:, None, None, None] for frame in lifespans(observation))
    now = jnp.arange(boxes.shape[1])[:, None, None]
    then = jnp.clip(now + np.stack([-SPANS, SPANS]), first, last)
    elapsed = then - now
    objects = jnp.arange(len(boxes))[:, None, None, None]

    def rate(values: Float[Array, "N T F"]) -> Float[Array, "N T 2 spans F"]:
        change = values[objects, then] - values[:, :, None, None]
        return change / jnp.where(elapsed == 0, 1, elapsed)[..., None] / SPEED_UNIT

    edges = rate(boxes) * pixel[:, :, None, None]
    low, high = edges[..., :2], edges[..., 2:]
    rigid = jnp.minimum(abs(low), abs(high)) * (low * high > 0)
    return Kinematics(
        positions=points[..., :2],
        extents=box_sizes(boxes) * pixel,
        velocities=rate(points[..., :2]),
        rigid_speeds=jnp.linalg.norm(rigid, axis=-1),
        coverage=jnp.minimum(abs(elapsed) / SPANS, 1),
    )


def motion_features(observation: Observation, kinematics: Kinematics) -> Float[Array, "N T F"]:
    """Log speeds round each frame, and how far each can be trusted."""
    speeds = jnp.linalg.norm(kinematics.velocities, axis=-1)
    steady = jnp.linalg.norm(kinematics.velocities.mean(2), axis=-1)
    parts = [jnp.log(0.1 + speed) / 2 for speed in (speeds, steady, kinematics.rigid_speeds)]
    parts += [1 - kinematics.coverage, observation.imputed]
    return jnp.concatenate([part.reshape(*speeds.shape[:2], -1) for part in parts], -1)


def _line_of_centers(
    one: Float[Array, "... 2"], other: Float[Array, "... 2"]
) -> tuple[Float[Array, "..."], Float[Array, "... 2"]]:
    distance = jnp.sqrt(jnp.sum((other - one) ** 2, -1) + 1e-9)
    return distance, (other - one) / distance[..., None]


def gaps(kinematics: Kinematics, pairs: Int[np.ndarray, "P 2"]) -> Float[Array, "P T"]:
    """The distance between centres, in mean box widths."""
    distance, _ = _line_of_centers(*kinematics.positions[pairs.T])
    return distance / (kinematics.extents[pairs.T].max(-1).mean(0) + 1e-6)


def approach_deceleration(kinematics: Kinematics, pairs: Int[np.ndarray, "P 2"]) -> Float[Array, "P T"]:
    """How sharply a pair's closing speed drops. Its peaks are the candidate frames for a collision."""
    _, direction = _line_of_centers(*kinematics.positions[pairs.T])
    velocities = kinematics.velocities[..., 1:4, :].mean(-2)
    one, other = (velocities[:, :, 1] - velocities[:, :, 0])[pairs.T]
    return jnp.sum((other - one) * direction, -1)


def end_of_approach(kinematics: Kinematics, pairs: Int[np.ndarray, "P 2"], length: Any) -> Float[Array, "P T"]:
    """Highest in the frame at which a pair has been closing in, stops doing so, and is near. In `SPEED_UNIT`s."""
    distance, _ = _line_of_centers(*kinematics.positions[pairs.T])

    def rate(span: int) -> Float[Array, "P T"]:
        """By how much a frame the distance grows towards another time."""
        return (distance[:, jnp.clip(np.arange(distance.shape[1]) + span, 0, length - 1)] - distance) / abs(span)

    rebound = sum(rate(-span) + rate(span) for span in (2, 3, 5)) / 3
    return (rebound + rate(-5) - distance / 10) / SPEED_UNIT


def pair_features(
    observation: Observation, kinematics: Kinematics, pairs: Int[np.ndarray, "P 2"], frames: Int[Array, "P K"]
) -> Float[Array, "P K F"]:
    """Each partner's velocity and its jump, along the line between them and across it."""
    one, other = (Kinematics(*(field[side[:, None], frames] for field in kinematics)) for side in pairs.T)
    boxes, imputed = (field[pairs.T[..., None], frames] for field in (observation.boxes, observation.imputed))
    distance, direction = _line_of_centers(one.positions, other.positions)
    axes = jnp.stack([direction, direction[..., ::-1] * np.array([1, -1])], -1)
    mine, theirs = (jnp.einsum("pkwsx,pkxa->pkwsa", side.velocities, axes) for side in (one, other))
    my_jump, their_jump = mine[:, :, 1] - mine[:, :, 0], theirs[:, :, 1] - theirs[:, :, 0]
    speeds = [
        (theirs - mine)[..., 0],
        abs(theirs - mine)[:, :, :, 2:4, 1],
        mine[:, :, :, 2:4, 0],
        *(part for jump in (my_jump, their_jump) for part in (jump[..., 0], abs(jump[..., 1]))),
        (their_jump - my_jump)[..., 0],
        *(side.rigid_speeds[..., 3] for side in (one, other)),
    ]
    width = (one.extents[..., 0] + other.extents[..., 0]) / 2
    parts = [jnp.arcsinh(speed) / 2 for speed in speeds]
    parts += [5 * (distance - width), 5 * (distance - 0.5), abs(direction), 2 * box_iou(*boxes), *imputed]
    parts += [1 - side.coverage[..., 3] for side in (one, other)]
    return jnp.concatenate([part.reshape(*frames.shape, -1) for part in parts], -1).clip(-5, 5)
