"""Pads arrays on the host, so that compiled code sees few shapes."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def pad_to(array: Any, *sizes: int, value: float = 0) -> Any:
    """Grows the leading axes to `sizes`, and fills the new places with `value`."""
    array = np.asarray(array)
    padded = np.full(sizes + array.shape[len(sizes) :], value, array.dtype)
    padded[tuple(map(slice, array.shape))] = array
    return padded


def padded_size(size: int, sizes: Sequence[int]) -> int:
    """The first of a few `sizes` that fits, or else the last. Each compiles once."""
    return next((fit for fit in sizes if size <= fit), sizes[-1])
