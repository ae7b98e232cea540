"""Pastes patches into a frame (section 3.1), of which any window can be drawn."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.perception.detections import CROP_MARGIN


def squares(boxes: Float[Array, "... 4"]) -> Float[Array, "... 4"]:
    """The region that a box's crop or patch shows."""
    centers, halves = box_centers(boxes), CROP_MARGIN * box_sizes(boxes).max(-1, keepdims=True) / 2
    return jnp.concatenate([centers - halves, centers + halves], -1)


def floor_color(patches: Float[Array, "N H W 3"], present: Bool[Array, " N"]) -> Float[Array, " 3"]:
    """A patch's upper corners seldom show anything but floor."""
    return jnp.sum(patches[:, 0, [0, -1]].mean(1), 0, where=present[:, None]) / jnp.maximum(present.sum(), 1)


def paste(
    patches: Float[Array, "N H W 3"],
    boxes: Float[Array, "N 4"],
    visible: Bool[Array, " N"],
    floor: Float[Array, " 3"],
    window: Float[Array, " 4"],
    shape: tuple[int, int],
) -> Float[Array, "h w 3"]:
    """Draws the part of the frame inside `window`, so that a crop costs no whole frame."""
    places, side = squares(boxes), patches.shape[1]

    def sampling(axis: int, count: int) -> tuple[Float[Array, "N count side"], Bool[Array, "N count"]]:
        pixels = window[axis] + (window[axis + 2] - window[axis]) * (np.arange(count) + 0.5) / count
        low, high = places[:, axis, None], places[:, axis + 2, None]
        fractions = (pixels - low) / jnp.maximum(high - low, 1)
        weights = jnp.maximum(1 - abs(jnp.clip(fractions * side - 0.5, 0, side - 1)[..., None] - np.arange(side)), 0)
        return weights, (fractions >= 0) & (fractions < 1)

    (rows, in_rows), (columns, in_columns) = sampling(1, shape[0]), sampling(0, shape[1])
    covers = visible[:, None, None] & in_rows[:, :, None] & in_columns[:, None]
    # On a floor, lower in the image is nearer.
    nearest = jnp.where(covers, box_centers(boxes)[:, 1, None, None], -jnp.inf).argmax(0)
    layers = jnp.einsum("nyh,nhwc,nxw->nyxc", rows, patches, columns)
    return jnp.where(covers.any(0)[..., None], jnp.take_along_axis(layers, nearest[None, ..., None], 0)[0], floor)
