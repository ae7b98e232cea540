"""Restores the hidden part of a box, which makes it amodal.

A box holds only what can be seen, so it shrinks when a nearer object or the border covers part of its object.
Its centre then moves, which looks like motion or an impact.
"""

import numpy as np
from jaxtyping import Bool, Float

from dcl_jax.perception.boxes import at_border, box_centers, box_overlap, box_sizes
from dcl_jax.perception.detections import Detections

_TOUCHING = 2.0  # Pixels.


def visibility(detections: Detections, size: Float[np.ndarray, " 2"]) -> Float[np.ndarray, " D"]:
    """How much of its object each detection shows: 1 in full view, and little if nearer boxes or the border cut it."""
    boxes, sides = detections.boxes, box_sizes(detections.boxes)
    hidden, heights, frames = np.zeros(len(boxes)), box_centers(boxes)[:, 1], detections.frames
    for shift in range(1, np.bincount(frames).max(initial=0)):  # Each pair of a frame's rows, for all frames at once.
        earlier, later = slice(-shift), slice(shift, None)
        overlaps = box_overlap(boxes[earlier], boxes[later]) * (frames[earlier] == frames[later])
        hidden[earlier] += overlaps * (heights[later] > heights[earlier])
        hidden[later] += overlaps * (heights[earlier] > heights[later])
    whole = np.where(at_border(boxes, size).any(-1), 0.6 * (sides.min(-1) / sides.max(-1)) ** 2, 1)
    return np.clip(whole * (1 - 2 * hidden / sides.prod(-1)), 0.05, 1)


def covered_edges(
    boxes: Float[np.ndarray, "N T 4"], visible: Bool[np.ndarray, "N T"], size: Float[np.ndarray, " 2"]
) -> Bool[np.ndarray, "N T 4"]:
    """An edge may be false if it is on the border, or if its middle lies in the box of a nearer object."""
    left, top, right, bottom = np.moveaxis(boxes, -1, 0)
    x, y = np.moveaxis(box_centers(boxes), -1, 0)
    middles = np.stack([np.stack(point, -1) for point in ((left, y), (x, top), (right, y), (x, bottom))], -2)
    covered = at_border(boxes, size)
    for box, seen, row in zip(boxes, visible, y, strict=True):
        inside = (middles > box[:, None, :2] - _TOUCHING) & (middles < box[:, None, 2:] + _TOUCHING)
        covered |= inside.all(-1) & (seen & (row > y))[..., None]  # On a floor, lower in the image is nearer.
    return covered


def amodal_boxes(
    boxes: Float[np.ndarray, "N T 4"], covered: Bool[np.ndarray, "N T 4"], detected: Bool[np.ndarray, "N T"]
) -> Float[np.ndarray, "N T 4"]:
    """Takes each side's length from the frames that show both its ends, and grows the covered end to match."""
    whole, frames = boxes.copy(), np.arange(boxes.shape[1])
    sides = box_sizes(boxes)
    for track, axis in np.ndindex(len(boxes), 2):
        low, high = covered[track, :, axis], covered[track, :, axis + 2]
        if (clear := detected[track] & ~low & ~high).any():
            side, ends = sides[track, :, axis], np.maximum(1 * low + high, 1)
            missing = np.maximum(np.interp(frames, frames[clear], side[clear]) - side, 0) / ends
            whole[track, :, axis] -= missing * low
            whole[track, :, axis + 2] += missing * high
    return whole
