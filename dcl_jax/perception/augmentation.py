"""Changes of camera and codec that leave every concept as it was."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key, UInt8

from dcl_jax.perception.observation import Observation


def disturb(key: Key[Array, ""], images: UInt8[Array, "B H W 3"]) -> Float[Array, "B H W 3"]:
    """Blurs or sharpens each image, shifts its exposure, balance and saturation, and adds grain."""
    blur_key, gain_key, tint_key, saturation_key, level_key, grain_key = jax.random.split(key, 6)
    each = (len(images), 1, 1, 1)
    pixels = images.astype(jnp.float32)
    padded = jnp.pad(pixels, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    around = (padded[:, 2:, 1:-1] + padded[:, :-2, 1:-1] + padded[:, 1:-1, 2:] + padded[:, 1:-1, :-2]) / 4
    pixels += jax.random.uniform(blur_key, each, minval=-0.4, maxval=0.5) * (around - pixels)
    gray = (pixels[..., :1] + pixels[..., 1:2] + pixels[..., 2:]) / 3
    pixels = gray + jax.random.uniform(saturation_key, each, minval=0.85, maxval=1.25) * (pixels - gray)
    pixels *= 1 + 0.07 * jax.random.normal(gain_key, each) + 0.015 * jax.random.normal(tint_key, (*each[:3], 3))
    # One field of grain serves all the images, since random bits are slow on a CPU.
    grain = jax.random.normal(grain_key, (*images.shape[1:3], 1))
    return pixels + jax.random.uniform(level_key, each, minval=-3, maxval=3) * grain


def mirrored(observation: Any, width: int) -> Observation:
    """Swaps left and right, on the host. The observation may have leading axes."""
    swap = [2, 1, 0, 3]
    return observation.replace(
        boxes=(observation.boxes[..., swap] * [-1, 1, -1, 1] + [width, 0, width, 0]).astype(np.float32),
        doubtful=observation.doubtful[..., swap],
        crops=observation.crops[..., ::-1, :],
        pictures=observation.pictures[..., ::-1, :],
    )
