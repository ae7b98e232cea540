"""Detects domain shift: whether a video's background is unlike those that the detector was trained on."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float, UInt8

from dcl_jax.perception.detections import shrink

_GRID = 4
_SHRINK = 2
_MIN_SPREAD = np.tile([8.0, 3.0, 3.0, 0.5], _GRID**2)  # Above what codecs and exposure change.
_MAX_DISTANCE = 1.5  # In spreads, as a root mean square. No video that the packaged weights learned from passes 0.9.


def background_statistics(frame: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, " F"]:
    """The background's brightness, tints and texture, in each cell of a grid. Medians overlook the objects."""
    red, green, blue = np.moveaxis(shrink(frame, _SHRINK).astype(np.float32), -1, 0)
    gray = (red + green + blue) / 3
    planes = np.stack([gray, red - green, blue - green, np.log1p(np.hypot(*np.gradient(gray)))], -1)
    cells = planes.reshape(_GRID, len(gray) // _GRID, _GRID, -1, planes.shape[-1])
    return np.median(cells, (1, 3)).ravel()


@dataclasses.dataclass(frozen=True)
class Domain:
    """The mean and spread of `background_statistics` over one training set. A model folder stores its fields."""

    mean: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def fit(cls, backgrounds: Float[np.ndarray, "B F"]) -> Self:
        mean, spread = backgrounds.mean(0, float), np.hypot(backgrounds.std(0), _MIN_SPREAD)
        return cls(tuple(mean.round(2).tolist()), tuple(spread.round(2).tolist()))

    def distance(self, background: Float[np.ndarray, " F"]) -> float:
        return float(np.sqrt(np.mean(((background - self.mean) / self.spread) ** 2)))

    def contains(self, background: Float[np.ndarray, " F"]) -> bool:
        return self.distance(background) < _MAX_DISTANCE
