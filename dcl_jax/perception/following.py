"""Follows an object from one frame through the next ones by its pixels alone, for objects that the detector misses."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy.signal import fftconvolve

from dcl_jax.perception.boxes import box_centers, box_sizes

_SIDE, _REACH = (
    16,
    20,
)  # A box is resampled to this many pixels a side, and sought within so many of where it should be.
_LOST = 0.55  # The best place must differ from the template by less than this share of what a usual place does.
_PATIENCE = 6  # Frames.
_RENEWAL = 0.1  # The share of the template that each frame replaces, since objects turn.
_WINDOW = np.outer(*[np.hanning(_SIDE + 4)[2:-2]] * 2)[..., None]  # A box's corners are background.


def follow(images: Sequence[Image.Image], box: Float[np.ndarray, " 4"]) -> Float[np.ndarray, "T 4"]:
    """The box in each image, given that in the first. It is NaN where the object is not found."""
    boxes, template = np.full((len(images), 4), np.nan), _patch(images[0], box, 0)
    boxes[0], velocity, found_at = box, np.zeros(2), 0
    for frame, image in enumerate(images[1:], 1):
        expected = box + np.tile(velocity, 2) * (frame - found_at) / 2
        if frame - found_at > _PATIENCE or (abs(box_centers(expected) / image.size - 0.5) > 0.5).any():
            break
        errors = _errors(_patch(image, expected, _REACH), template)
        # Of two objects that look alike, the nearer is meant.
        away = np.hypot(*np.indices(errors.shape) - _REACH)[1:-1, 1:-1] / _SIDE
        row, column = np.add(
            np.unravel_index(np.argmin(errors[1:-1, 1:-1] + 0.1 * np.median(errors) * away), away.shape), 1
        )
        if errors[row, column] < _LOST * np.median(errors):
            place = (
                column + _vertex(errors[row, column - 1 : column + 2]),
                row + _vertex(errors[row - 1 : row + 2, column]),
            )
            moved = expected + np.tile(np.subtract(place, _REACH) * box_sizes(box) / _SIDE, 2)
            velocity, box, found_at = (moved - box)[:2] / (frame - found_at), moved, frame
            boxes[frame], template = box, template + _RENEWAL * (_patch(image, box, 0) - template)
    return boxes


def _patch(image: Image.Image, box: Float[np.ndarray, " 4"], margin: int) -> Float[np.ndarray, "H W 3"]:
    window = box + np.tile(box_sizes(box), 2) * [-1, -1, 1, 1] * margin / _SIDE
    whole = np.r_[np.floor(window[:2]), np.ceil(window[2:])]
    inside = tuple(window - np.tile(whole[:2], 2))
    return np.asarray(
        image.crop(tuple(whole)).resize((_SIDE + 2 * margin,) * 2, Image.Resampling.BILINEAR, inside), float
    )


def _errors(area: Float[np.ndarray, "H W 3"], template: Float[np.ndarray, "h w 3"]) -> Float[np.ndarray, "y x"]:
    """The weighted sum of squared differences, at each place."""
    squares = fftconvolve((area**2).sum(-1), _WINDOW[..., 0], "valid")
    products = fftconvolve(area, (_WINDOW * template)[::-1, ::-1], "valid", axes=(0, 1)).sum(-1)
    return squares - 2 * products + np.sum(_WINDOW * template**2)


def _vertex(values: Float[np.ndarray, " 3"]) -> float:
    """Of the parabola through three values, from the middle one."""
    before, middle, after = values
    return float(np.clip((before - after) / (2 * max(before - 2 * middle + after, 1e-9)), -0.5, 0.5))
