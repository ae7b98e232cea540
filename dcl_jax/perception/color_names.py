"""Names an object's colour from its pixels, for names such as "white ball". OWL-ViT hardly tells colours apart."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

# Each hue's name, and the angle in degrees at which it ends.
_HUES = {"red": 12, "orange": 38, "yellow": 70, "green": 165, "cyan": 195, "blue": 255, "purple": 315, "pink": 340}
COLORS = (*_HUES, "brown", "white", "gray", "black")
SYNONYMS = {"grey": "gray", "violet": "purple", "turquoise": "cyan"}
_WHITE_SHARE = 0.8  # With less, the white is a stripe's ground or a highlight.


def color_name(crops: UInt8[np.ndarray, "K H W 3"]) -> str:
    """That of most pixels in the middle of an object's crops."""
    rows, columns = np.indices(crops.shape[1:3]) / (crops.shape[1] - 1) - 0.5
    pixels = Image.fromarray(crops[:, np.hypot(rows, columns) < 0.28]).convert("HSV")
    shares = np.bincount(_indices(np.asarray(pixels).reshape(-1, 3) / 255), minlength=len(COLORS)) / np.prod(
        pixels.size
    )
    shares[COLORS.index("white")] *= shares[COLORS.index("white")] > _WHITE_SHARE * (1 - shares[COLORS.index("gray")])
    return COLORS[shares.argmax()]


def _indices(pixels: Float[np.ndarray, "P 3"]) -> np.ndarray:
    hue, saturation, value = pixels.T
    index = np.searchsorted(list(_HUES.values()), 360 * hue) % len(_HUES)
    # White is often ivory, and takes on some of a cloth's green or blue.
    is_ivory = np.isin(index, [COLORS.index("yellow"), COLORS.index("green")]) & (saturation < 0.42) & (value > 0.5)
    is_pale = is_ivory | (saturation < 0.25)
    exceptions = {
        "black": value < np.where(saturation < 0.5, 0.25, 0.18),
        "white": is_pale & (value > np.where(is_ivory & (saturation > 0.2), 0.6, 0.72)),
        "gray": is_pale,
        "brown": (index == COLORS.index("orange")) & (value < 0.62),
        "pink": (index == COLORS.index("red")) & (saturation < 0.45) & (value > 0.8),
    }
    return np.select(list(exceptions.values()), list(map(COLORS.index, exceptions)), index)
