"""The bodies' colours and finishes."""

import colorsys
import dataclasses
import itertools

import numpy as np
from jaxtyping import Float

from dcl_jax.concepts.vocabulary import clevrer_vocabulary

from ..clevrer.simulation import Body

# A lit face's hue in degrees, saturation and value, as ranges that people would still give the colour's name.
_PAINTS = {
    "gray": ((0, 360), (0, 0.07), (0.33, 0.68)),
    "red": ((-9, 8), (0.52, 0.95), (0.5, 0.92)),
    "blue": ((212, 236), (0.5, 0.92), (0.5, 0.95)),
    "green": ((95, 145), (0.48, 0.9), (0.35, 0.75)),
    "brown": ((20, 37), (0.42, 0.85), (0.36, 0.62)),
    "cyan": ((170, 191), (0.45, 0.9), (0.52, 0.92)),
    "purple": ((266, 306), (0.48, 0.88), (0.45, 0.82)),
    "yellow": ((47, 61), (0.5, 0.95), (0.56, 0.98)),
    "white": ((30, 70), (0, 0.2), (0.95, 1)),
    "black": ((0, 360), (0, 0.3), (0.05, 0.14)),
    "orange": ((21, 31), (0.85, 1), (0.92, 1)),
    "pink": ((325, 345), (0.28, 0.5), (0.92, 1)),
    "striped": ((0, 360), (0.6, 1), (0.4, 1)),
}
# No question names these. Asked for any known value, the answer is no, from which a model learns to be unsure.
UNNAMED = {"color": ("white", "black", "orange", "pink", "striped"), "material": ("plastic",), "shape": ()}
VOCABULARY = dataclasses.replace(
    clevrer_vocabulary(),
    attributes=tuple((name, values + UNNAMED[name]) for name, values in clevrer_vocabulary().attributes),
)
_BALLS_SHARE, _UNNAMED_SHARE = 0.22, 0.15  # Of videos: with only plastic balls or pucks, and with unnamed colours.


def sample_bodies(rng: np.random.Generator, count: int) -> list[Body]:
    """No two are alike, though they often share a colour."""
    values = dict(clevrer_vocabulary().attributes)
    if is_game := rng.random() < _BALLS_SHARE:
        values |= {"material": UNNAMED["material"], "shape": ("sphere" if rng.random() < 0.8 else "cylinder",)}
    if rng.random() < (0.5 if is_game else _UNNAMED_SHARE):
        values["color"] += UNNAMED["color"]
    triples = [
        (color, material, shape)
        for color, material, shape in itertools.product(*values.values())
        if material != "metal" or color not in UNNAMED["color"]  # White metal is gray, and pink metal red.
    ]
    return [Body(*triples[index]) for index in rng.choice(len(triples), count, replace=False)]


def albedo(rng: np.random.Generator, color: str, vividness: float, brightness: float) -> Float[np.ndarray, " 3"]:
    """Linear, with 1 for white. The last two are from 0 to 1, and a video's bodies share them."""
    shares = np.clip([rng.random(), *rng.normal([vividness, brightness], 0.15)], 0, 1)
    hue, saturation, value = (
        low + share * (high - low) for (low, high), share in zip(_PAINTS[color], shares, strict=True)
    )
    return np.array(colorsys.hsv_to_rgb(hue % 360 / 360, saturation, value)) ** 2.2
