"""Chooses the size at which a video is read: that at which its objects are as wide as the detector knows best.

Sizes go in steps of a factor of 2 ** 0.5, which bounds the number of compilations.
"""

import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from dcl_jax.perception.boxes import box_sizes
from dcl_jax.perception.detector import STRIDE

Size = tuple[int, int]
_WIDTHS = 24, 60  # In pixels: where the objects' median width should lie.
_STEPS = -3, 3
_NEAR_ENOUGH = 1.25  # A picture whose area is within this factor of the wanted one keeps its size.
_SURE = 0.65  # A score. Clutter draws many lower ones, and the more the larger it is shown.


def fitted_size(picture: tuple[float, float], area: int) -> Size:
    """The picture's shape at about this area."""
    ratio = area / (picture[0] * picture[1])
    return _rounded(picture, 1 if 1 / _NEAR_ENOUGH <= ratio <= _NEAR_ENOUGH else ratio**0.5)


def size_for_boxes(size: Size, widths: Float[np.ndarray, " D"]) -> Size:
    """The size nearest to `size` that suits objects which have these widths at it."""
    if not len(widths):
        return size
    least, most = 2 * np.log2(np.divide(_WIDTHS, max(np.median(widths), 1)))
    return _rounded(size, 2 ** (np.clip(np.clip(0, math.ceil(least), math.floor(most)), *_STEPS) / 2))


def search_size(size: Size, propose: Callable[[Size], Float[np.ndarray, "K D 5"]], has_detail: bool) -> Size:
    """Tries the detector at up to three sizes, and believes the one at which it finds most.

    Args:
        size: From `fitted_size`.
        propose: Gives the proposals in a few of the video's frames, at a size.
        has_detail: The file is larger than `size`, so it may show objects that are too small to be found at that.

    Returns:
        The size at which to read the video.
    """

    def found(factor: float) -> tuple[float, Float[np.ndarray, " D"]]:
        proposals = propose(_rounded(size, factor))
        sure = proposals[proposals[..., 4] > _SURE]
        return float(np.sum(sure[:, 4] ** 2)), box_sizes(sure[:, :4])[:, 0] / factor

    trials = [found(1)]
    median = np.median(trials[0][1]) if trials[0][0] else math.nan
    if has_detail or not median >= _WIDTHS[0]:
        trials.append(found(2))
    if not median <= _WIDTHS[1]:
        trials.append(found(0.5))
    return size_for_boxes(size, max(trials, key=lambda trial: trial[0])[1])


def _rounded(size: tuple[float, float], factor: float) -> Size:
    width, height = (STRIDE * max(round(side * factor / STRIDE), 4) for side in size)
    return width, height
