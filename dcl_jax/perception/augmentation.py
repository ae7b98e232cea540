"""Changes of camera and codec that leave every concept as it was."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, UInt8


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
