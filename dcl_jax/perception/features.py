"""The paper's features (appendix B): windows of boxes, and regions pooled from whole frames."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.perception.boxes import Boxes, box_centers, box_iou, box_sizes
from dcl_jax.perception.kinematics import lifespans
from dcl_jax.perception.observation import Observation

TAU = 5  # A window reaches this many frames each way.
REGION_BINS = 7
_FINE = 500  # Turns a fraction of the image into about pixels, the scale of a move from frame to frame.


def _windows(values: Float[Array, "N T F"]) -> Float[Array, "N T window F"]:
    padded = jnp.pad(values, ((0, 0), (TAU, TAU), (0, 0)))
    return padded[:, np.arange(values.shape[1])[:, None] + np.arange(2 * TAU + 1)]


def _trajectories(observation: Observation, size: Float[np.ndarray, " 2"]) -> Float[Array, "N T window 4"]:
    """Normalised centres and sizes round each frame, and zeros where the object is out of view."""
    boxes = observation.boxes
    return _windows(jnp.dstack([box_centers(boxes) / size, box_sizes(boxes) / size]) * observation.visible[..., None])


def sequence_features(observation: Observation, size: Float[np.ndarray, " 2"]) -> Float[Array, "N T F"]:
    """f^s, for motion, entries and exits: a window of boxes, and its differences from frame to frame."""
    windows = _trajectories(observation, size)
    steps = jnp.clip(100 * jnp.diff(windows, axis=2), -3, 3)
    return jnp.concatenate([windows, steps], 2).reshape(*windows.shape[:2], -1)


def _held_windows(observation: Observation) -> Float[Array, "N T window 4"]:
    """The boxes round each frame. Out of view an object keeps its first or last box, since zeros look like a leap."""
    first, last = (frame[:, None, None] for frame in lifespans(observation))
    frames = jnp.clip(np.arange(observation.visible.shape[1])[:, None] + np.arange(-TAU, TAU + 1), first, last)
    return jnp.asarray(observation.boxes)[np.arange(len(frames))[:, None, None], frames]


def _normalised(boxes: Float[Array, "... 4"], size: Float[np.ndarray, " 2"]) -> Float[Array, "... 4"]:
    return jnp.concatenate([box_centers(boxes) / size, box_sizes(boxes) / size], -1)


def unsigned_sequence_features(observation: Observation, size: Float[np.ndarray, " 2"]) -> Float[Array, "N T F"]:
    """f^s for a linear map, in which opposite moves would cancel: the window, and each box's way from its middle."""
    windows = _normalised(_held_windows(observation), size)
    moves = jnp.log1p(_FINE * abs(windows - windows[:, :, TAU, None]))
    return jnp.concatenate([_trajectories(observation, size), moves], 2).reshape(*windows.shape[:2], -1)


def place_features(observation: Observation, size: Float[np.ndarray, " 2"]) -> Float[Array, "N F"]:
    """Where each track begins in the image, and how many of the first frame's objects lie to each side of it."""
    centers, sides = box_centers(observation.boxes[:, 0]), box_sizes(observation.boxes[:, 0])
    offsets = jnp.tanh(2 * (centers - centers[:, None]) / (sides.max(-1)[:, None, None] + 1))
    beside = jnp.concatenate([offsets, -offsets], -1).clip(0) * observation.visible[:, :1]
    return jnp.concatenate([2 * centers / size - 1, beside.sum(1), 2 * beside.max(1) - 1], -1)


def location_features(
    observation: Observation, size: Float[np.ndarray, " 2"], pairs: Int[np.ndarray, "P 2"], frames: Int[Array, "P K"]
) -> Float[Array, "P K F"]:
    """f^loc, for collisions: the IoU, difference and product of two trajectories."""
    index = pairs.T[..., None], frames
    one, other = _trajectories(observation, size)[index]
    overlap = box_iou(*_windows(observation.boxes * observation.visible[..., None])[index])
    return jnp.concatenate([overlap[..., None], 10 * (one - other), one * other], -1).reshape(*frames.shape, -1)


def unsigned_location_features(
    observation: Observation, size: Float[np.ndarray, " 2"], pairs: Int[np.ndarray, "P 2"], frames: Int[Array, "P K"]
) -> Float[Array, "P K F"]:
    """f^loc for a linear map. A signed difference would cancel in the mean over both orders of the pair.

    So the difference is a distance: for each coordinate, and between the centres. As in f^s, its changes are magnified.
    """
    boxes = _held_windows(observation)[pairs.T[..., None], frames]
    one, other = _normalised(boxes, size)
    distances = jnp.linalg.norm((one - other)[..., :2] * size / size[0], axis=-1)
    moves = _FINE * (distances - distances[..., TAU, None])
    rebounds = moves[..., :TAU] + moves[..., :TAU:-1]
    parts = [2 * box_iou(*boxes), 10 * abs(one - other), one * other, 10 * distances]
    parts += [jnp.arcsinh(moves) / 2, jnp.arcsinh(rebounds) / 2]
    return jnp.concatenate([part.reshape(*frames.shape, -1) for part in parts], -1)


def pool_regions(
    maps: Float[Array, "K h w F"], which: Int[Array, "*R"], boxes: Float[Array, "*R 4"]
) -> Float[Array, "*R f"]:
    """RoI align on the map `which`, with one sample in the middle of each bin. Boxes are in fractions of the image."""
    low, high = boxes[..., :2, None], boxes[..., 2:, None]
    points = low + (high - low) * (np.arange(REGION_BINS) + 0.5) / REGION_BINS

    def neighbours(fractions: Float[Array, "*R bins"], cells: int) -> list[tuple[Array, Array]]:
        place = jnp.clip(fractions * cells - 0.5, 0, cells - 1)
        return [(place.astype(int), 1 - place % 1), (jnp.ceil(place).astype(int), place % 1)]

    samples = sum(
        maps[which[..., None, None], row[..., None], column[..., None, :]]
        * (down[..., None] * across[..., None, :])[..., None]
        for row, down in neighbours(points[..., 1, :], maps.shape[1])
        for column, across in neighbours(points[..., 0, :], maps.shape[2])
    )
    return jnp.reshape(samples, (*which.shape, -1))


def nearest_picture(frames: Int[Any, "*R"], count: int, length: Any) -> Int[Any, "*R"]:
    """For each frame, the index of the nearest among the `count` sampled ones. In NumPy or JAX."""
    return (frames * count // length).clip(max=count - 1)


def union_boxes(one: Boxes, other: Boxes) -> Boxes:
    is_low = np.arange(4) < 2
    return one.clip(max=other) * is_low + one.clip(min=other) * ~is_low
