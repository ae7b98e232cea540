"""Data augmentation: changes of camera and codec that leave every concept as it was."""

from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from dcl_jax.perception.observation import Observation


def color_jitter(rng: np.random.Generator, images: UInt8[np.ndarray, "B H W 3"]) -> UInt8[np.ndarray, "B H W 3"]:
    """Blurs or sharpens each image, shifts its exposure, balance and saturation, and adds grain.

    On the host, since XLA on a CPU computes all this again inside each transposition of the pixels.
    """

    def uniform(low: float, high: float) -> Float[np.ndarray, "B 1 1"]:
        return rng.uniform(low, high, (len(images), 1, 1)).astype(np.float32)

    planes = np.ascontiguousarray(np.moveaxis(images, -1, 0), np.float32)
    padded = np.pad(planes, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge")
    around = (padded[..., 2:, 1:-1] + padded[..., :-2, 1:-1] + padded[..., 1:-1, 2:] + padded[..., 1:-1, :-2]) / 4
    planes += uniform(-0.4, 0.5) * (around - planes)
    gray = planes.mean(0)
    planes = gray + uniform(0.85, 1.25) * (planes - gray)
    planes *= 1 + rng.normal(0, 0.07, (len(images), 1, 1)) + rng.normal(0, 0.015, (3, len(images), 1, 1))
    planes += uniform(-3, 3) * rng.standard_normal(images.shape[1:3], np.float32)
    return np.stack(list(planes.round().clip(0, 255).astype(np.uint8)), -1)


def mirrored(observation: Any, width: int) -> Observation:
    """Swaps left and right, on the host. The observation may have leading axes. `width` is the model's camera's."""
    swap, given = [2, 1, 0, 3], observation.cameras[..., None, 3:4]
    widths = np.where(given > 0, given, width) * [1, 0, 1, 0]
    return observation.replace(
        boxes=(observation.boxes[..., swap] * [-1, 1, -1, 1] + widths).astype(np.float32),
        imputed=observation.imputed[..., swap],
        crops=observation.crops[..., ::-1, :],
        pictures=observation.pictures[..., ::-1, :],
    )
