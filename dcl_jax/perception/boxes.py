"""Box geometry, in NumPy or JAX. Boxes are left, top, right and bottom, in the model's pixels."""

from typing import TypeVar

import numpy as np
from jaxtyping import Array, Bool, Float

Boxes = TypeVar("Boxes", np.ndarray, Array)


def box_centers(boxes: Boxes) -> Boxes:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_sizes(boxes: Boxes) -> Boxes:
    return boxes[..., 2:] - boxes[..., :2]


def box_areas(boxes: Boxes) -> Boxes:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def box_overlap(first: Boxes, second: Boxes) -> Boxes:
    """The area that the two share. NumPy is slow along a short last axis, so each side goes by itself."""
    xp = (second if isinstance(first, np.ndarray) else first).__array_namespace__()
    width, height = (
        xp.maximum(
            xp.minimum(first[..., 2 + axis], second[..., 2 + axis]) - xp.maximum(first[..., axis], second[..., axis]), 0
        )
        for axis in (0, 1)
    )
    return width * height


def box_iou(first: Boxes, second: Boxes) -> Boxes:
    overlap = box_overlap(first, second)
    return overlap / (box_areas(first) + box_areas(second) - overlap + 1e-6)


def at_border(
    boxes: Float[np.ndarray, "... 4"], size: Float[np.ndarray, " 2"], margin: float | np.ndarray = 3
) -> Bool[np.ndarray, "... 4"]:
    """Which edges lie within `margin` pixels of the image's border."""
    return np.concatenate([boxes[..., :2], size - boxes[..., 2:]], -1) < margin
