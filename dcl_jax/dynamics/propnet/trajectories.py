"""A video's tracks as PropNet reads them: boxes in its coordinates, and an RGB patch every few frames."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image
from scipy.ndimage import gaussian_filter1d

from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.kinematics import CENTER_HEIGHT
from dcl_jax.perception.tracking import NO_DETECTION

PATCH_SIZE = 24
SMOOTHING = 2.0  # The standard deviation, in frames, of the window that a line is fitted in.
_IMPUTED_WEIGHT = 0.1
_WIDTHS_ACROSS = 12  # A typical object's width goes this many times into the image's.
_MIN_DEPTH = 1.0


class Trajectories(NamedTuple):
    """An `Observation`'s tracks, without padding, and their patches."""

    boxes: Float[np.ndarray, "N T 4"]
    visible: Bool[np.ndarray, "N T"]
    imputed: Bool[np.ndarray, "N T 4"]
    patches: UInt8[np.ndarray, "N K H W 3"]  # One for each of PropNet's steps, ending at the last frame.


def trajectories_of(
    detections: Detections, tracks: Int[np.ndarray, "N T"], observation: Any, stride: int, camera: Camera
) -> Trajectories:
    """Cuts the patches that PropNet reads, each from its track's detection that is nearest in time.

    Args:
        detections: One video's.
        tracks: Each track's detection in each frame.
        observation: The same tracks as an `Observation` of NumPy arrays, without padding.
        stride: The frames in one of PropNet's steps.
        camera: The model's, in whose pixels PropNet reads all boxes.

    Returns:
        The tracks with their patches.
    """
    frames = np.arange((tracks.shape[1] - 1) % stride, tracks.shape[1], stride)
    patches = np.zeros((len(tracks), len(frames), PATCH_SIZE, PATCH_SIZE, 3), np.uint8)
    for track, row in zip(tracks, patches, strict=True):
        members = track[track != NO_DETECTION]
        nearest = members[abs(detections.frames[members] - frames[:, None]).argmin(1)]
        for step, crop in enumerate(detections.crops[nearest]):
            row[step] = np.asarray(Image.fromarray(crop).resize((PATCH_SIZE, PATCH_SIZE)))
    boxes = observation.boxes.copy()
    for track, fields in zip(boxes, observation.camera_fields(camera).tolist(), strict=True):
        track[:] = reprojected(track, Camera(*fields), camera)
    return Trajectories(boxes, observation.visible, observation.imputed, patches)


def reprojected(boxes: Float[np.ndarray, "... 4"], source: Camera, target: Camera) -> Float[np.ndarray, "... 4"]:
    """The boxes that another camera would give the same objects."""
    if np.allclose(dataclasses.astuple(source), dataclasses.astuple(target)):
        return boxes
    return Coordinates(target, ground=True).boxes(Coordinates(source, ground=True).of(boxes))


@dataclasses.dataclass(frozen=True)
class Coordinates:
    """A box as b = (x, y, width, height), in typical object widths: on the ground plane, or else in the image."""

    camera: Camera
    ground: bool

    def of(self, boxes: Float[np.ndarray, "... 4"]) -> Float[np.ndarray, "... 4"]:
        """From boxes in pixels."""
        camera, centers, sizes = self.camera, box_centers(boxes), box_sizes(boxes)
        if not self.ground:
            return np.concatenate([centers - camera.size / 2, sizes], -1) * _WIDTHS_ACROSS / camera.width
        points = camera.lift(centers, CENTER_HEIGHT)
        extents = sizes * camera.depth(points)[..., None] / camera.focal_length
        return np.concatenate([points[..., :2], extents], -1) / (2 * CENTER_HEIGHT)

    def boxes(self, states: Float[Any, "... 4"]) -> Float[Any, "... 4"]:
        """Back to boxes in pixels, in NumPy or JAX."""
        camera = self.camera
        xp: Any = np if isinstance(states, np.ndarray) else jnp
        if self.ground:
            points = states[..., :3] * np.array([2, 2, 0]) * CENTER_HEIGHT + np.array([0, 0, CENTER_HEIGHT])
            local = xp.sum((points - camera.position)[..., None, :] * camera.axes, -1)
            scale = camera.focal_length / xp.maximum(local[..., 2:], _MIN_DEPTH)
            offsets, sizes = local[..., :2] * scale, states[..., 2:] * 2 * CENTER_HEIGHT * scale
        else:
            offsets, sizes = xp.split(states * camera.width / _WIDTHS_ACROSS, 2, -1)
        centers, halves = offsets + camera.size / 2, xp.maximum(sizes, 1) / 2
        return xp.concatenate([centers - halves, centers + halves], -1)


def states_at(
    trajectories: Trajectories, coordinates: Coordinates, frames: Int[np.ndarray, " K"]
) -> Float[np.ndarray, "N K 4"]:
    """Smoothed boxes in `coordinates`, from a line fitted round each frame. Out of view, the nearest line goes on."""
    values, times = coordinates.of(trajectories.boxes.astype(float)), np.arange(trajectories.visible.shape[1])[:, None]
    weights = np.where(trajectories.imputed.any(-1), _IMPUTED_WEIGHT, 1)[..., None] * trajectories.visible[..., None]
    first = trajectories.visible.argmax(1)[:, None]
    nearest = np.clip(frames, first, first + trajectories.visible.sum(1)[:, None] - 1)[..., None]

    def local_sum(terms: Any) -> Any:
        return np.take_along_axis(gaussian_filter1d(weights * terms, SMOOTHING, 1, mode="constant"), nearest, 1)

    total = local_sum(1)
    time, value, square, product = (local_sum(terms) / total for terms in (times, values, times**2, times * values))
    slope = (product - time * value) / (square - time**2 + 1e-3) * [1, 1, 0, 0]
    return (value + slope * (frames[:, None] - time)).astype(np.float32)
