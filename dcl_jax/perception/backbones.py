"""Small convolutional networks over pixels in the range 0 to 255."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float


def standardize(images: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    return (images.astype(jnp.float32) - 110) / 32


def space_to_depth(images: Float[Array, "B H W F"], block: int) -> Float[Array, "B h w f"]:
    """Folds each block of pixels into channels: a CPU convolves few channels slowly."""
    count, height, width, _ = images.shape
    blocks = images.reshape(count, height // block, block, width // block, -1)
    return blocks.transpose(0, 1, 3, 2, 4).reshape(count, height // block, width // block, -1)


class Backbone(nn.Module):
    """A feature map at a stride of 4 * `block` pixels."""

    width: int
    block: int = 2

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B h w F"]:
        features = space_to_depth(standardize(images), self.block)
        for multiple, stride in ((1, 1), (2, 2), (2, 1), (3, 2)):
            convolve = nn.Conv(multiple * self.width, (3, 3), stride, kernel_init=nn.initializers.he_normal())
            features = nn.relu(convolve(features))
        return features
