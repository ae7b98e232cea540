"""Measures how the camera itself moves, so that it can be taken out of the tracks.

The motion is a shift, a zoom and a roll. With points as complex numbers from the picture's middle, it is z -> a z + b,
from a frame to the steady view. The background gives it by Lucas-Kanade alignment. A plain floor gives it only roughly,
so the objects that rest then correct it.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool, Complex, Float, UInt8
from scipy.ndimage import gaussian_filter1d, map_coordinates, minimum_filter1d

from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.perception.detections import Detections

Motion = Float[np.ndarray, "T 4"]  # The real and imaginary parts of a - 1, and then of b.
_TRIAL_STRIDE = 12  # Frames between those that are tried first. Most cameras are still, and need no more.
_MIN_SHIFT = 0.6  # Pixels. With less, or if aligning leaves over this share of the difference, the camera is still.
_EXPLAINED = 0.75
_ITERATIONS = 3
_PRIOR = 100.0  # Against a zoom or a roll, which a plain floor would seem to show.
_SHADOW = 0.7  # Widths round a box that are left out.
_NEW_VIEW = 0.12  # Once it has moved by this share of the picture, a frame becomes the reference.
_RESTING = 0.012  # Widths a frame, under which an object is taken to rest.
_MAX_SWAY = 0.6  # Pixels a frame squared. A sharper acceleration is a hit.
_SLOWEST_SWAY = 30  # Frames, as the deviation of a Gaussian window.


def outside_boxes(
    boxes: Float[np.ndarray, "D 4"], scale: Float[np.ndarray, " 2"], shape: tuple[int, ...], margin: float = _SHADOW
) -> np.ndarray:
    """The pixels of a smaller image that show neither an object nor its shadow."""
    outside, margins = np.ones(shape, bool), margin * box_sizes(boxes).max(-1, keepdims=True) * [-1, -1, 1, 1]
    for left, top, right, bottom in ((boxes + margins) * np.tile(scale, 2) + [0, 0, 1, 1]).clip(0).astype(int).tolist():
        outside[top:bottom, left:right] = False
    return outside


def warped(
    image: Float[np.ndarray, "h w"], motion: Float[np.ndarray, " 4"], size: Float[np.ndarray, " 2"]
) -> np.ndarray:
    """A frame's thumbnail in the steady view, with NaN where it shows nothing."""
    a, b = _coefficients(motion)
    points = (_grid(image.shape, size) - b) / a
    places = np.stack([points.imag / size[1], points.real / size[0]]) + 0.5
    return map_coordinates(image, places * np.reshape(image.shape, (2, 1, 1)) - 0.5, order=1, cval=np.nan)


def _coefficients(motion: Float[np.ndarray, "*T 4"]) -> tuple[Any, Any]:
    return 1 + motion[..., 0] + 1j * motion[..., 1], motion[..., 2] + 1j * motion[..., 3]


def _grid(shape: tuple[int, ...], size: Float[np.ndarray, " 2"]) -> Complex[np.ndarray, "h w"]:
    down, across = (
        ((np.arange(count) + 0.5) / count - 0.5) * side for count, side in zip(shape, size[::-1], strict=True)
    )
    return across + 1j * down[:, None]


class _Reference:
    """A frame's background, to which the others are aligned."""

    def __init__(self, image: Float[np.ndarray, "h w"], size: Float[np.ndarray, " 2"]) -> None:
        down, across = np.gradient(image, size[1] / image.shape[0], size[0] / image.shape[1])
        self.image, self.size, self.unit = image, size, np.r_[2 / size.max(), 2 / size.max(), 1, 1]
        grid = _grid(image.shape, size) * self.unit[0]
        x, y = grid.real, grid.imag
        # The last column lets the exposure change.
        self.slopes = np.dstack([across * x + down * y, down * x - across * y, across, down, 0 * x + 1])
        self.usable = np.isfinite(self.slopes).all(-1)

    def align(self, image: Float[np.ndarray, "h w"], motion: Float[np.ndarray, " 4"]) -> tuple[np.ndarray, float]:
        """Improves a guess at the motion. Also gives the share of the difference that is left."""
        errors, prior = [], np.r_[_PRIOR, _PRIOR, 1e-2, 1e-2, 0]
        for _ in range(_ITERATIONS):
            difference = warped(image, motion, self.size) - self.image
            if (valid := self.usable & np.isfinite(difference)).mean() < 0.05:
                return motion, 1
            slopes, residuals = self.slopes[valid], difference[valid]
            errors.append(spread := abs(residuals - np.median(residuals)).mean() + 0.05)
            weighted = slopes.T / (1 + ((residuals - np.median(residuals)) / (2 * spread)) ** 2)
            pull = prior * np.r_[motion / self.unit, 0]
            motion = (
                motion
                + self.unit * np.linalg.solve(weighted @ slopes + np.diag(prior), weighted @ residuals - pull)[:4]
            )
        return motion, errors[-1] / errors[0]


def background_motion(thumbnails: UInt8[np.ndarray, "T h w 3"], first: int, detections: Detections) -> Motion:
    """The camera's motion in each shot, from its first frame. The detections' frame 0 is the thumbnail `first`."""
    motion, size = np.zeros((int(detections.length), 4)), detections.size
    starts = np.searchsorted(detections.frames, np.arange(len(motion) + 1))

    def background(frame: int) -> Float[np.ndarray, "h w"]:
        gray = thumbnails[first + frame] @ np.array([0.3, 0.59, 0.11])
        boxes = detections.boxes[starts[frame] : starts[frame + 1]]
        return np.where(outside_boxes(boxes, gray.shape[::-1] / size, gray.shape), gray, np.nan)

    for start, stop in detections.shots.tolist():
        tried = range(start, stop, min(_TRIAL_STRIDE, max((stop - start) // 3, 1)))
        reference = _Reference(background(tried[len(tried) // 2]), size)
        trials = (reference.align(background(frame), np.zeros(4)) for frame in tried)
        if (
            np.mean([abs(found / reference.unit).max() > _MIN_SHIFT and left < _EXPLAINED for found, left in trials])
            < 0.25
        ):
            continue
        reference, base, relative = _Reference(background(start), size), np.zeros(4), np.zeros(4)
        for frame in range(start + 1, stop):
            relative, _ = reference.align(image := background(frame), relative)
            motion[frame] = _composed(base, relative)
            if abs(relative / reference.unit).max() > _NEW_VIEW * size.min():
                reference, base, relative = _Reference(image, size), motion[frame], np.zeros(4)
    return motion


def _composed(outer: Float[np.ndarray, " 4"], inner: Float[np.ndarray, " 4"]) -> Float[np.ndarray, " 4"]:
    (a, b), (c, d) = _coefficients(outer), _coefficients(inner)
    return np.array([a * c - 1, a * d + b]).view(float)


def steadied(boxes: Any, motion: Motion, size: Float[np.ndarray, " 2"], inverse: bool = False) -> Any:
    """Takes [N, T, 4] boxes to the steady view, or back from it."""
    if not motion.any():
        return boxes
    a, b = _coefficients(motion)
    a, b = (1 / a, -b / a) if inverse else (a, b)
    centers = (box_centers(boxes) - size / 2) @ [1, 1j] * a + b
    middles, halves = np.dstack([centers.real, centers.imag]) + size / 2, box_sizes(boxes) * abs(a)[:, None] / 2
    return np.dstack([middles - halves, middles + halves]).astype(np.float32)


def corrected(
    motion: Motion, boxes: Float[np.ndarray, "N T 4"], clear: Bool[np.ndarray, "N T"], size: Float[np.ndarray, " 2"]
) -> Motion:
    """Improves the background's motion by the tracks. `clear` marks whole boxes."""
    if len(boxes) < 2 or boxes.shape[1] < _SLOWEST_SWAY:
        return motion
    length = boxes.shape[1]
    guesses = np.broadcast_to(motion, (length, 4)), _common_sway(boxes, clear)
    first, second = (_with_resting_objects(guess, boxes, clear, size) for guess in guesses)
    rests = [
        _resting(steadied(boxes, found, size), clear, _RESTING).sum() / length for found in (motion, first, second)
    ]
    best = second if rests[2] > rests[1] + 0.1 else first
    # Where the background seems still, several objects must sway together.
    return best if motion.any() or max(rests) > max(rests[0] + 0.6, 1) else motion


def _common_sway(boxes: Float[np.ndarray, "N T 4"], clear: Bool[np.ndarray, "N T"]) -> Motion:
    """Between hits an object keeps its velocity, so an acceleration that most share is the camera's."""
    accelerations = gaussian_filter1d(np.diff(box_centers(boxes), 2, 1), 1.5, 1, mode="nearest")
    unclear = ~minimum_filter1d(clear, 7, 1)[:, 1:-1, None].repeat(2, -1) | (abs(accelerations) > _MAX_SWAY)
    velocities = np.ma.median(np.ma.array(accelerations, mask=unclear), 0).filled(0).cumsum(0)
    velocities -= gaussian_filter1d(velocities, _SLOWEST_SWAY, 0)  # A sway goes nowhere.
    return np.pad(-velocities.cumsum(0), ((2, 0), (2, 0)))


def _with_resting_objects(
    motion: Motion, boxes: Float[np.ndarray, "N T 4"], clear: Bool[np.ndarray, "N T"], size: Float[np.ndarray, " 2"]
) -> Motion:
    """Takes what motion is left in the slowest tracks for the camera's."""
    for limit in _RESTING * np.array([2.5, 1.5, 1]):
        weights = _resting(steady := steadied(boxes, motion, size), clear, limit)[..., None]
        drift = (weights * np.diff(box_centers(steady), axis=1)).sum(0) / (weights.sum(0) + 0.02)
        drift -= gaussian_filter1d(drift, _SLOWEST_SWAY, 0)  # Steady creep is an object's.
        motion = motion - np.pad(drift.cumsum(0), ((1, 0), (2, 0)))
    return motion


def _resting(
    boxes: Float[np.ndarray, "N T 4"], clear: Bool[np.ndarray, "N T"], limit: float
) -> Float[np.ndarray, "N T-1"]:
    """1 for each step in which an object rests, and 0 from the speed `limit` on."""
    steps, usable = np.diff(box_centers(boxes), axis=1), 1.0 * (clear[:, 1:] & clear[:, :-1])
    smooth = gaussian_filter1d(steps * usable[..., None], 4, 1) / (gaussian_filter1d(usable, 4, 1)[..., None] + 1e-6)
    return usable * (1 - np.linalg.norm(smooth, axis=-1) / box_sizes(boxes)[:, 1:].max(-1) / limit).clip(0) ** 3
