"""Estimates a video's camera from its tracks, in units in which a usual object is as wide as CLEVRER's.

On a flat floor, an object's width in the image is proportional to its distance from the horizon. So the widths along
the tracks give the horizon, and with a usual lens the camera's elevation. The widths themselves then give the scale.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.perception.camera import Camera

RADIUS = 0.2
_FOCAL = (
    1.2  # Of the picture's longer side. A wrong one stretches the floor in depth, and keeps straight paths straight.
)
_ELEVATIONS = np.arange(16.0, 165.0)  # Past 90 degrees the picture is upside down.
_USUAL, _SPREAD = 45.0, 40.0  # The prior over them.
# Standard deviations of a width's logarithm: along a track, and between tracks of one size or of several.
_ALONG, _BETWEEN = 0.05, (0.05, 0.17)
_MIN_MARGIN = 0.12  # The horizon is at least this share of the focal length from any object.
_NARROW = 0.3  # This quantile of the tracks' widths is a round object's. A cube's box is wider.
_SLIVER = 0.55  # A box whose width is under this share of its height shows only a part of its object.
_SAME_SHAPE, _SAME_SCALE, _SAME_FIT = 0.04, (0.88, 1.3), 3.5


class View(NamedTuple):
    camera: Camera
    upside_down: float  # The log odds.


class _Samples(NamedTuple):
    """One for each half width of a track's way, since a resting object tells no more in many frames than in one."""

    tracks: np.ndarray
    offsets: Float[np.ndarray, "S 2"]  # From the picture's middle.
    widths: Float[np.ndarray, " S"]


def estimate_view(
    boxes: Float[np.ndarray, "N T 4"], clear: Bool[np.ndarray, "N T"], size: Float[np.ndarray, " 2"], known: Camera
) -> View:
    """Fits a camera to one shot.

    Args:
        boxes: The tracks, in the steady view.
        clear: Where a box's whole width is seen.
        size: The picture's width and height.
        known: Is taken if it fits. One that is not the default was given, and is taken for any picture of its shape.

    Returns:
        The camera, for a picture of this size.
    """
    samples, (width, height) = _samples(boxes, clear, size), size.astype(int).tolist()
    scaled = dataclasses.replace(
        known, focal_length=known.focal_length * width / known.width, width=width, height=height
    )
    is_shaped = abs(np.log(width / height * known.height / known.width)) < _SAME_SHAPE
    if not len(samples.widths) or (is_shaped and known != Camera()):
        return View(scaled, -np.inf)
    focal = _FOCAL * size.max()
    misfits, distances = _fit(samples, _ELEVATIONS, focal)
    upright = _ELEVATIONS <= 90
    upside_down = float(misfits[_ELEVATIONS <= 100].min() - misfits[_ELEVATIONS > 100].min())
    (misfit,), (distance,) = _fit(samples, np.array([known.elevation_degrees]), scaled.focal_length)
    least, most = np.multiply(_SAME_SCALE, distance)
    if is_shaped and least < known.distance < most and misfit < misfits[upright].min() + _SAME_FIT:
        return View(scaled, upside_down)
    best = np.argmin((misfits + ((_ELEVATIONS - _USUAL) / _SPREAD) ** 2 / 2)[upright])
    return View(Camera(float(distances[best]), float(_ELEVATIONS[best]), float(focal), width, height), upside_down)


def _samples(boxes: Float[np.ndarray, "N T 4"], clear: Bool[np.ndarray, "N T"], size: np.ndarray) -> _Samples:
    rows, sides = [], box_sizes(boxes)
    clear = clear & (sides[..., 0] > _SLIVER * sides[..., 1])
    for track, seen in enumerate(clear):
        if seen.any():
            offsets, widths = box_centers(boxes[track, seen]) - size / 2, box_sizes(boxes[track, seen])[:, 0]
            places = ((offsets[:, 1] - offsets[0, 1]) / np.median(widths) * 2).round()
            for place in np.unique(places):
                rows.append((track, *offsets[places == place].mean(0), np.median(widths[places == place])))
    table = np.reshape(rows, (-1, 4))
    return _Samples(np.unique(table[:, 0], return_inverse=True)[1], table[:, 1:3], table[:, 3])


def _fit(samples: _Samples, elevations: Float[np.ndarray, " E"], focal: float) -> tuple[np.ndarray, np.ndarray]:
    """For each elevation: the negative log likelihood of the widths, and the camera's distance."""
    sin, cos = (function(np.radians(elevations))[:, None] for function in (np.sin, np.cos))
    across, down = samples.offsets.T / focal
    descents = sin + cos * down  # The camera's height over an object's depth.
    # A ball looks wider towards the picture's sides.
    heights = np.log(2 * RADIUS * focal * descents.clip(1e-3) * np.hypot(1, across) / samples.widths)
    members = samples.tracks == np.arange(samples.tracks.max() + 1)[:, None]
    means = heights @ members.T / members.sum(1)
    # Errors along a track are far from independent, so a long one counts for less than its samples.
    along = np.log1p(((heights - means[:, samples.tracks]) / _ALONG) ** 2 / 4) / members.sum(1)[samples.tracks] ** 0.25
    spreads = np.array(_BETWEEN)[:, None, None]
    between = 2.5 * np.log1p(((means - np.median(means, 1, keepdims=True)) / spreads) ** 2 / 4).sum(2)
    between = -np.logaddexp(*(-between - (len(members) - 1) * np.log(spreads[..., 0])))
    misfits = 2.5 * along.sum(1) + between + 1e3 * (descents.min(1) < _MIN_MARGIN)
    return misfits, (np.exp(np.quantile(means, 1 - _NARROW, axis=1)) + RADIUS) / sin[:, 0]
