"""A video's tracks and pixels, as the arrays that the concept learner reads."""

import dataclasses
from typing import Any

import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt8

from dcl_jax.perception.boxes import at_border, box_centers, box_sizes
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.fades import runs_of
from dcl_jax.perception.occlusion import amodal_boxes, covered_edges, visibility
from dcl_jax.perception.tracking import NO_DETECTION
from dcl_jax.scene import NO_OBJECT
from dcl_visa.padding import pad_to

NO_FRAMES = np.zeros((0, 1, 1, 3), np.uint8)
_PACE_FRAMES = 3  # Over which a track's velocity is measured at its end.
_MOVING = 0.03  # Widths a frame.
_MIN_ABSENCE = 6  # Frames.


class Observation(struct.PyTreeNode):
    """One video's N tracks over T frames, with R crops of them."""

    boxes: Float[Array, "N T 4"]  # With hidden parts restored and gaps bridged.
    visible: Bool[Array, "N T"]  # The learner takes one unbroken run of frames for each object, and none for padding.
    imputed: Bool[Array, "N T 4"]  # The edge was restored or bridged, and not seen.
    length: Int[Array, ""]  # The video's, in frames, without padding.
    crops: UInt8[Array, "R H W 3"]
    owners: Int[Array, " R"]  # Each crop's object, or NO_OBJECT.
    crop_frames: Int[Array, " R"]
    pictures: UInt8[Array, "K h w 3"]  # Evenly sampled frames, for a model that reads whole ones.
    shots: Int[Array, "N 2"]  # The first and the last frame of each object's shot.
    cameras: Float[Array, "N 5"]  # The fields of that shot's `Camera`. Zeros stand for the model's.
    # What a frozen backbone made of the pixels, which then takes their place. For any other, F is 0.
    crop_features: Float[Array, "R F"]
    union_features: Float[Array, "P K F"]  # In the order of `np.tril_indices`, to which more objects only append.

    def camera_fields(self, camera: Camera) -> Float[Array, "N 5"]:
        """`cameras`, with this one in place of zeros."""
        return self.cameras + (self.cameras[..., :1] == 0) * np.array(dataclasses.astuple(camera), np.float32)


def sampled_frames(count: int, length: Any) -> Any:
    """The frames that the pictures show."""
    return (2 * np.arange(count) + 1) * length // max(2 * count, 1)


def bridged_boxes(detections: Detections, tracks: Int[np.ndarray, "N T"]) -> Float[np.ndarray, "N T 4"]:
    """Interpolates over the frames without a detection and over repeated ones, and holds the first and last box."""
    boxes, frames = np.zeros((*tracks.shape, 4), np.float32), np.arange(tracks.shape[1])
    for track, edge in np.ndindex(len(tracks), 4):
        members = tracks[track][tracks[track] != NO_DETECTION]
        boxes[track, :, edge] = np.interp(frames, detections.times[members], detections.boxes[members, edge])
    return boxes


def observe(
    detections: Detections,
    tracks: Int[np.ndarray, "N T"],
    size: Float[np.ndarray, " 2"],
    crops_per_object: int,
    any_camera: bool = False,
) -> Observation:
    """Turns tracks of detections into a box for every object in every frame, and samples their crops.

    Args:
        detections: One video's.
        tracks: Each track's detection in each frame, from `link`.
        size: The image's width and height.
        crops_per_object: How many crops to take along each track. Those in full view are favoured.
        any_camera: Objects may be fast, come back, and leave away from the border.

    Returns:
        An observation of NumPy arrays, without padding or pictures.
    """
    detected, boxes = tracks != NO_DETECTION, bridged_boxes(detections, tracks)
    # A track that begins or ends away from the border was hidden before or after, and not absent.
    step = abs(np.diff(boxes, axis=1)).max((1, 2), initial=0)[:, None, None]
    hidden = ~np.any(at_border(boxes, size, margin=12 + np.minimum(step, 20)), axis=-1)
    if any_camera:
        hidden &= ~_comes_or_goes(boxes, detected, size)
    times, frames = np.where(detected, detections.times[tracks], np.nan), np.arange(tracks.shape[1])
    shots = detections.shots[np.searchsorted(detections.transitions[:, 1], detected.argmax(1), "right")] - [0, 1]
    first = np.where(hidden[:, 0], shots[:, 0], np.floor(np.nanmin(times, 1)))
    last = np.where(hidden[:, -1], shots[:, 1], np.ceil(np.nanmax(times, 1)))
    visible = (first[:, None] <= frames) & (frames <= last[:, None])
    if any_camera:
        visible &= ~_absences(detected, hidden)
    covered = covered_edges(boxes, visible, size)
    weights = visibility(detections, size)[tracks] * detected
    if any_camera:  # An object shows new sides while it moves, and may come to rest in an odd pose.
        speeds = np.linalg.norm(np.diff(box_centers(boxes), axis=1, prepend=box_centers(boxes[:, :1])), axis=-1)
        weights *= detections.scores[tracks] ** 2 * (speeds / box_sizes(boxes).max(-1)).clip(_MOVING, 10 * _MOVING)
    rows = [members[_quantiles(row, crops_per_object)] for members, row in zip(tracks, weights, strict=True)]
    picks = np.array(rows, int).ravel()
    fields: dict[str, Any] = {
        "boxes": amodal_boxes(boxes, covered, detected),
        "visible": visible,
        "imputed": covered | ~detected[..., None],
        "length": np.int32(detections.length),
        "crops": detections.crops[picks],
        "owners": np.arange(len(tracks), dtype=np.int32).repeat(crops_per_object),
        "crop_frames": detections.frames[picks].astype(np.int32),
        "pictures": NO_FRAMES,
        "shots": shots.astype(np.int32),
        "cameras": np.zeros((len(tracks), 5), np.float32),
        "crop_features": np.zeros((len(picks), 0), np.float16),
        "union_features": np.zeros((0, 0, 0), np.float16),
    }
    return Observation(**fields)


def _comes_or_goes(
    boxes: Float[np.ndarray, "N T 4"], detected: Bool[np.ndarray, "N T"], size: Float[np.ndarray, " 2"]
) -> Bool[np.ndarray, "N T"]:
    """Where a track's end would mean that its object has left, held over the frames until the nearest detection.

    That is so if it is about to cross the border, and if it moves with no other object near to hide it, as when a ball
    drops into a pocket. The same goes for a track's start.
    """
    frames, centers, widths = np.arange(boxes.shape[1]), box_centers(boxes), box_sizes(boxes).max(-1)
    leaves = np.zeros(detected.shape, bool)
    present = np.maximum.accumulate(detected, 1) & np.maximum.accumulate(detected[:, ::-1], 1)[:, ::-1]
    for track, seen in enumerate(detected):
        shown = frames[seen]
        for start, stop in runs_of(~seen):
            for end, way in ((start - 1, 1), (stop, -1)):
                if 0 <= end < len(frames):
                    inner = np.clip(end - way * _PACE_FRAMES, shown[0], shown[-1])
                    pace = (centers[track, end] - centers[track, inner]) / max(abs(end - inner), 1)
                    crosses = at_border(boxes[track, end] + np.tile(_PACE_FRAMES * pace, 2), size).any()
                    gaps = np.linalg.norm(centers[:, end] - centers[track, end], axis=-1) / widths[:, end]
                    is_alone = np.sum(present[:, end] & (gaps < 1.2)) == 1
                    is_final = start == 0 or stop == len(frames)
                    moves = np.hypot(*pace) > _MOVING * widths[track, end]
                    drops = is_final and is_alone and moves and stop - start > _MIN_ABSENCE
                    leaves[track, start:stop] |= crosses or drops
    return leaves


def _absences(detected: Bool[np.ndarray, "N T"], hidden: Bool[np.ndarray, "N T"]) -> Bool[np.ndarray, "N T"]:
    """The frames between an object's leaving and its coming back."""
    absent = np.zeros(detected.shape, bool)
    for track, seen in enumerate(detected):
        for start, stop in runs_of(~seen):
            is_between = start > 0 and stop < len(seen) and stop - start > _MIN_ABSENCE
            absent[track, start:stop] = is_between and not hidden[track, start] and not hidden[track, stop - 1]
    return absent


def _quantiles(weights: Float[np.ndarray, " T"], count: int) -> Int[np.ndarray, " K"]:
    """Frames spread evenly by weight."""
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum())


def pad_observation(observation: Observation, objects: int, frames: int, crops: int) -> Observation:
    """Pads the axes N, T and R to these sizes."""
    return observation.replace(
        boxes=pad_to(observation.boxes, objects, frames),
        visible=pad_to(observation.visible, objects, frames),
        imputed=pad_to(observation.imputed, objects, frames),
        shots=pad_to(observation.shots, objects),
        cameras=pad_to(observation.cameras, objects),
        crops=pad_to(observation.crops, crops),
        owners=pad_to(observation.owners, crops, value=NO_OBJECT),
        crop_frames=pad_to(observation.crop_frames, crops),
        crop_features=pad_to(observation.crop_features, crops),
        union_features=pad_to(observation.union_features, objects * (objects - 1) // 2),
    )
