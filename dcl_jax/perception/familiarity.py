"""Tells whether a video looks like those that a detector learned from."""

import dataclasses
from typing import Self

import numpy as np
from jaxtyping import Float, UInt8

from dcl_jax.perception.detections import shrink

_GRID = 4
_SHRINK = 2
_LEAST_SPREAD = np.tile([8.0, 3.0, 3.0, 0.5], _GRID**2)  # Above what codecs and exposure change.
_FAR = 1.5  # In spreads, as a root mean square. No video that the packaged weights learned from passes 0.9.


def appearance_of(frame: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, " F"]:
    """The backdrop's brightness, tints and texture, in each cell of a grid. Medians overlook the objects."""
    red, green, blue = np.moveaxis(shrink(frame, _SHRINK).astype(np.float32), -1, 0)
    gray = (red + green + blue) / 3
    planes = np.stack([gray, red - green, blue - green, np.log1p(np.hypot(*np.gradient(gray)))], -1)
    cells = planes.reshape(_GRID, len(gray) // _GRID, _GRID, -1, planes.shape[-1])
    return np.median(cells, (1, 3)).ravel()


@dataclasses.dataclass(frozen=True)
class Domain:
    mean: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def of(cls, appearances: Float[np.ndarray, "B F"]) -> Self:
        mean, spread = appearances.mean(0, float), np.hypot(appearances.std(0), _LEAST_SPREAD)
        return cls(tuple(mean.round(2).tolist()), tuple(spread.round(2).tolist()))

    def distance(self, appearance: Float[np.ndarray, " F"]) -> float:
        return float(np.sqrt(np.mean(((appearance - self.mean) / self.spread) ** 2)))

    def holds(self, appearance: Float[np.ndarray, " F"]) -> bool:
        return self.distance(appearance) < _FAR
