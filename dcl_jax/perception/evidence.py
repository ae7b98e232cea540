"""Judges, from what was found in a video, whether it shows rigid objects on a flat surface.

No look is refused for being new. A video is refused if its tracks fail to explain it.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.ndimage import maximum_filter, minimum_filter

from dcl_jax.perception.camera_motion import outside_boxes, warped
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.identity import clarities
from dcl_jax.perception.tracking import NO_DETECTION

_SAMPLES, _GAP = 24, 4  # Runs of three frames, and the frames between those of a run.
_CHANGE = 28  # Gray levels. Soft shadows and noise stay below it.
_SHADOW = 1.2  # Widths round a box, within which a hard shadow may move.
_MIN_AREA = 0.0015  # Of the picture. A running clock changes less.
_CHROMA, _PALE = 5, 70  # Gray levels: from the tint, and between the tint's channels.
_DOUBTED = 0.8  # A clarity. A sphere, cube or cylinder has about 0.9, and a person about 0.65.
_LIMITS = (  # For each field of `Evidence`.
    (0.4, "things move in it that are not rigid objects of a kind that the model knows"),
    (0.6, "what it seems to show cannot be tracked from frame to frame"),
    (0.5, "the model does not recognise its objects as rigid ones of a kind that it knows"),
    (5.0, "its objects shrink as they move down the picture, so it seems to be upside down"),
)


class Evidence(NamedTuple):
    """Each is a share, but for the last."""

    unexplained_motion: float  # Of the moments at which anything moves: those at which much of it is no track.
    unstable_detections: float  # Of the detections: those in no track, or in one that flickers.
    unsure_objects: float  # Of the objects: those that the detector doubts, or of which no attribute can be told.
    upside_down: float  # Log odds.

    @property
    def cause(self) -> str | None:
        """Why the video cannot be read, if it cannot."""
        limits = zip(self, _LIMITS, strict=True)
        return ", and ".join(cause for value, (limit, cause) in limits if value > limit) or None


def is_colorless(crops: UInt8[np.ndarray, "K H W 3"]) -> bool:
    """Whether these crops of a video's objects are in black and white, or in one pale tint such as sepia."""
    pixels = crops.reshape(-1, 4, crops.shape[2] // 4, 4, 3).mean((1, 3)).reshape(-1, 3)  # Averages out dithering.
    powers = np.vander(pixels.mean(1) / 255, 4)
    off_tint = abs(pixels - powers @ np.linalg.lstsq(powers, pixels)[0]).max(1)
    return bool(np.quantile(off_tint, 0.995) < _CHROMA and np.ptp(pixels, axis=1).max() < _PALE)


def unexplained_motion(
    thumbnails: UInt8[np.ndarray, "T h w 3"],
    first: int,
    detections: Detections,
    boxes: Float[np.ndarray, "N T 4"],
    visible: Bool[np.ndarray, "N T"],
) -> float:
    """See `Evidence`. The boxes are the tracks' in each frame, and frame 0 is the thumbnail `first`."""
    motion = np.broadcast_to(detections.camera_motion, (int(detections.length), 4))
    runs = [
        start + min(_GAP, (stop - start - 1) // 2) * np.arange(3) + offset
        for start, stop in detections.shots.tolist()
        for offset in range(max(stop - start - 2 * _GAP, 1))
    ]

    def changed(one: int, other: int) -> tuple[float, float]:
        """The shares of the picture that change: in all, and away from the tracks."""
        pair = thumbnails[first + np.array([one, other])].astype(np.float32)
        outside = np.ones(pair.shape[1:3])
        for image, frame in zip(pair, (one, other), strict=True):
            free = outside_boxes(
                boxes[visible[:, frame], frame], outside.shape[::-1] / detections.size, outside.shape, _SHADOW
            )
            planes = [*np.moveaxis(image, -1, 0), 1.0 * free]
            if motion[frame].any():
                planes = [warped(plane, motion[frame], detections.size) for plane in planes]
            image[:], outside = np.dstack(planes[:3]), outside * planes[3]
        low, high = pair[0], pair[0]
        if motion[other].any():  # An edge is never aligned exactly.
            low, high = (extreme(np.nan_to_num(pair[0]), (3, 3, 1)) for extreme in (minimum_filter, maximum_filter))
        red, green, blue = np.moveaxis(abs(pair[1] - pair[1].clip(low, high)), -1, 0)  # Far faster than `max(-1)`.
        changes = (np.maximum(np.maximum(red, green), blue) > _CHANGE) & np.isfinite(outside)
        return changes.mean(), np.mean(changes & (outside > 0.5))

    picks = np.unique(np.linspace(0, len(runs) - 1, max(_SAMPLES, len(runs) // 50), dtype=int))
    # A caption changes once, and motion goes on.
    total, away = np.array([np.minimum(changed(*runs[at][:2]), changed(*runs[at][1:])) for at in picks]).T
    unexplained = away > np.maximum(_MIN_AREA, total / 3)
    return float(unexplained.sum() / max(np.sum(total > _MIN_AREA / 2), len(picks) / 4))


def unstable_detections(
    tracks: Int[np.ndarray, "N T"], detections: Detections, visible: Bool[np.ndarray, "N T"]
) -> float:
    """See `Evidence`. Each counts by its score, and one stray detection in each frame is too few to matter."""
    seen = tracks != NO_DETECTION
    stable = detections.scores[tracks[seen & (2 * seen.sum(1) > visible.sum(1))[:, None]]].sum()
    return float((detections.scores.sum() - stable) / max(detections.scores.sum(), int(detections.length)))


def unsure_objects(tracks: Int[np.ndarray, "N T"], detections: Detections, unknown: Bool[np.ndarray, "N A"]) -> float:
    """See `Evidence`."""
    return float(np.sum((clarities(tracks, detections) < _DOUBTED) | unknown.all(1)) / max(len(tracks), 1))
