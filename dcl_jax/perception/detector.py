"""Proposes object boxes in a frame, as the peaks of a heatmap of centres. It learns from boxes alone."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from dcl_jax.perception.backbones import space_to_depth, standardize
from dcl_jax.perception.boxes import box_centers, box_sizes

SHRINK = 2  # The detector sees frames at half their size.
STRIDE = 8  # Of the heatmap, in the frame's pixels.
BOX_UNIT = 16.0  # Pixels per unit of the box outputs.


class Detector(nn.Module):
    """Gives each cell a logit for holding an object's centre, and that object's box."""

    width: int
    levels: int = 2  # A third sees far enough round a spot to tell an object from a logo or a pocket.

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> tuple[Float[Array, "B h w"], Float[Array, "B h w 4"]]:
        def conv(inputs: Float[Array, "B h w F"], width: int, stride: int = 1) -> Float[Array, "B h w F"]:
            # "SAME" would shift the cells of an odd side by one, against those of the even windows of training.
            padding: Any = [(0, 1 + side % 2) for side in inputs.shape[1:3]] if stride > 1 else "SAME"
            return nn.relu(nn.Conv(width, (3, 3), stride, padding, kernel_init=nn.initializers.he_normal())(inputs))

        def with_context(finer: Float[Array, "B H W F"], coarser: Float[Array, "B h w G"]) -> Float[Array, "B H W F"]:
            context = nn.Dense(finer.shape[-1])(coarser).repeat(2, 1).repeat(2, 2)
            return nn.relu(finer + context[:, : finer.shape[1], : finer.shape[2]])

        fine = nn.relu(nn.Dense(self.width)(space_to_depth(standardize(images), STRIDE // SHRINK)))
        fine = conv(fine, self.width)
        wide = self.width * 3 // 2
        coarse = conv(fine, wide, stride=2)
        for _ in range(2):
            coarse += conv(coarse, wide)
        if self.levels > 2:
            coarsest = conv(coarse, 2 * wide, stride=2)
            coarse = with_context(coarse, coarsest + conv(coarsest, 2 * wide))
        fine = conv(with_context(fine, coarse), self.width)
        outputs = nn.Dense(5, kernel_init=nn.initializers.normal(0.01))(fine)
        cells, reach = _cell_centers(*outputs.shape[1:3]), BOX_UNIT * (1 + outputs[..., 1:])
        return outputs[..., 0] - 3, jnp.concatenate([cells - reach[..., :2], cells + reach[..., 2:]], -1)


def _cell_centers(rows: int, columns: int) -> Float[Array, "h w 2"]:
    return STRIDE * (jnp.stack(jnp.meshgrid(jnp.arange(columns), jnp.arange(rows)), -1) + 0.5)


def detection_losses(
    logits: Float[Array, "h w"], boxes: Float[Array, "h w 4"], labels: Float[Array, "D 5"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """Gives the heatmap's focal loss, and the error in pixels of the boxes near each centre, summed over objects."""
    offsets = _cell_centers(*logits.shape)[:, :, None] - box_centers(labels[:, :4])
    spread = jnp.maximum(box_sizes(labels[:, :4]) / 7, STRIDE / 2)
    gaussians = jnp.exp(-0.5 * jnp.sum((offsets / spread) ** 2, -1))
    gaussians *= (labels[:, 4] > 0) / (gaussians.max((0, 1)) + 1e-9)
    target = gaussians.max(-1)
    cross_entropy = -target * jax.nn.log_sigmoid(logits) - (1 - target) * jax.nn.log_sigmoid(-logits)
    heat_loss = jnp.sum((jax.nn.sigmoid(logits) - target) ** 2 * cross_entropy)
    weights = gaussians**2 * (gaussians == target[..., None])
    errors = jnp.abs(boxes[:, :, None] - labels[:, :4]).mean(-1)
    return heat_loss, jnp.sum(errors * weights / (weights.sum((0, 1)) + 1e-6))


def find_peaks(logits: Float[Array, "h w"], boxes: Float[Array, "h w 4"], count: int) -> Float[Array, "D 5"]:
    """The box and score of the highest peaks. Neighbouring cells with like boxes are averaged, for less jitter."""
    heat = jax.nn.sigmoid(logits)
    rows, columns = heat.shape
    highest = nn.max_pool(heat[..., None], (3, 3), padding="SAME")[..., 0]
    scores, cells = jax.lax.top_k(jnp.where(heat == highest, heat, 0).ravel(), count)
    steps = jnp.arange(9)
    row = jnp.clip(cells[:, None] // columns + steps // 3 - 1, 0, rows - 1)
    column = jnp.clip(cells[:, None] % columns + steps % 3 - 1, 0, columns - 1)
    neighbours = boxes[row, column]
    weights = heat[row, column] ** 2 * jnp.exp(-jnp.mean((neighbours - neighbours[:, 4:5]) ** 2, -1) / 18) + 1e-12
    return jnp.column_stack([jnp.sum(neighbours * weights[..., None], 1) / weights.sum(1, keepdims=True), scores])
