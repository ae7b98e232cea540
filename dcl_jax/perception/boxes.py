"""Box geometry, in NumPy or JAX. Boxes are left, top, right and bottom, in the model's pixels."""

from typing import TypeVar

import numpy as np
from jaxtyping import Array, Bool, Float

Boxes = TypeVar("Boxes", np.ndarray, Array)


def box_centers(boxes: Boxes) -> Boxes:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_sizes(boxes: Boxes) -> Boxes:
    return boxes[..., 2:] - boxes[..., :2]


def box_overlap(first: Boxes, second: Boxes) -> Boxes:
    """The area that the two share."""
    return (first[..., 2:].clip(max=second[..., 2:]) - first[..., :2].clip(min=second[..., :2])).clip(min=0).prod(-1)


def box_iou(first: Boxes, second: Boxes) -> Boxes:
    overlap = box_overlap(first, second)
    return overlap / (box_sizes(first).prod(-1) + box_sizes(second).prod(-1) - overlap + 1e-6)


def at_border(
    boxes: Float[np.ndarray, "... 4"], size: Float[np.ndarray, " 2"], margin: float | np.ndarray = 3
) -> Bool[np.ndarray, "... 4"]:
    """Which edges lie within `margin` pixels of the image's border."""
    return np.concatenate([boxes[..., :2], size - boxes[..., 2:]], -1) < margin
