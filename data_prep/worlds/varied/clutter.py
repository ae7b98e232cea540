"""What a video shows besides its objects: captions, score boards, logos, and arms that reach in."""

import colorsys
import string
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFilter, ImageFont

Color = tuple[int, ...]
_LETTERS = list(string.ascii_letters + string.digits + "oO0e8@:-" + " " * 10)


def random_color(rng: np.random.Generator) -> Color:
    """Often white, black or gray."""
    value = rng.choice([rng.uniform(0, 0.15), rng.uniform(0.9, 1), rng.random()])
    return tuple(
        int(255 * level) for level in colorsys.hsv_to_rgb(rng.random(), rng.random() * (rng.random() < 0.6), value)
    )


def _vivid(rng: np.random.Generator) -> Color:
    return tuple(int(255 * level) for level in colorsys.hsv_to_rgb(rng.random(), *rng.uniform(0.6, 1, 2)))


def draw_text(
    rng: np.random.Generator, draw: ImageDraw.ImageDraw, place: Float[np.ndarray, " 2"], size: float, alpha: int = 255
) -> None:
    """Plain, bold or outlined letters, `size` pixels high."""
    text, color = "".join(rng.choice(_LETTERS, rng.integers(2, 26))), (*random_color(rng), alpha)
    stroke = color if rng.random() < 0.5 else (*random_color(rng), alpha)
    width = int(size * rng.choice([0, 0.04, 0.08]))
    draw.text(
        tuple(place), text, color, ImageFont.load_default(max(int(size), 6)), stroke_width=width, stroke_fill=stroke
    )


def draw_logo(rng: np.random.Generator, draw: ImageDraw.ImageDraw, place: Float[np.ndarray, " 2"], size: float) -> None:
    """A ring, a badge or a star with a letter or two in it."""
    box, color = [*place - size / 2, *place + size / 2], _vivid(rng)
    if (kind := rng.integers(3)) == 0:
        draw.ellipse(box, None, color, max(int(size * rng.uniform(0.05, 0.2)), 1))
    elif kind == 1:
        draw.rounded_rectangle(box, size * rng.uniform(0, 0.35), color)
    else:
        angles = np.linspace(0, 2 * np.pi, 2 * rng.integers(3, 8), endpoint=False)
        radii = size * np.resize([0.65, 0.3], len(angles))[:, None]
        draw.polygon((place + radii * np.column_stack([np.cos(angles), np.sin(angles)])).ravel().tolist(), color)
    letters = "".join(rng.choice(_LETTERS, rng.integers(1, 3)))
    draw.text(tuple(place), letters, random_color(rng), ImageFont.load_default(max(int(0.6 * size), 6)), "mm")


def sample_overlay(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    """Captions, watermarks, logos and score boards, mostly near the top and the bottom."""
    overlay = Image.new("RGBA", (2 * size[0], 2 * size[1]))  # Pillow draws shapes without smoothing their edges.
    draw = ImageDraw.Draw(overlay)
    for _ in range(rng.integers(1, 5)):
        height, kind = rng.uniform(18, 70), rng.random()
        row = rng.choice([rng.uniform(0, 0.1), rng.uniform(0.8, 0.93)])
        place = np.array([rng.uniform(0, 0.8), row]) * overlay.size
        if kind < 0.3:
            draw_text(rng, draw, place, height)
        elif kind < 0.45:
            draw_text(rng, draw, rng.uniform(0, 0.8, 2) * overlay.size, 1.5 * height, int(rng.integers(50, 160)))
        elif kind < 0.6:
            draw_logo(rng, draw, place + height / 2, 1.4 * height)
        else:
            right = place[0] + height * rng.uniform(3, 14)
            plate = (*random_color(rng), int(rng.choice([150, 255, 255])))
            draw.rectangle([*place - height / 4, right, place[1] + 1.4 * height], plate)
            for _ in range(rng.integers(4)):
                corner, side = np.add(place, [0, 0.1 * height]), height * rng.uniform(0.5, 1.1)
                (draw.ellipse if rng.random() < 0.6 else draw.rectangle)([*corner, *corner + side], _vivid(rng))
                place += [side * rng.uniform(1.2, 1.8), 0]
            draw_text(rng, draw, place, height * rng.uniform(0.5, 1))
    return overlay.reduce(2)


def sample_arm(rng: np.random.Generator, size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    """For each frame, a sleeve, a hand and a stick that reach in from a side."""
    outward = np.array([np.cos(angle := rng.uniform(0, 2 * np.pi)), np.sin(angle)])
    middle, width = np.array(size) / 2, rng.uniform(10, 45)
    joints = (
        middle + np.outer([1.2, 0.85, 0.6, 0.25], middle * outward / abs(outward).max()) + rng.normal(0, 20, (4, 2))
    )
    skin = tuple((np.array([235, 175, 140]) * rng.uniform(0.3, 1)).astype(int).tolist())
    sleeve, stick = random_color(rng), random_color(rng)
    fingers, pace = rng.normal(0, 0.8 * width, (5, 2)), rng.normal(0, 1.2, (4, 2))
    grain = Image.fromarray(rng.integers(0, 140, (size[1] // 12, size[0] // 12), np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )
    for frame in range(count):
        shoulder, elbow, hand, tip = joints + pace * frame
        layer = Image.new("RGBA", size)
        draw = ImageDraw.Draw(layer)
        draw.line([*elbow + fingers[0], *tip], stick, max(int(width / 6), 2))
        draw.line([*shoulder, *elbow, *hand], skin, int(width), "curve")
        draw.line([*shoulder, *elbow], sleeve, int(1.8 * width))
        for finger in fingers:
            draw.line([*hand, *hand + finger], skin, int(width / 3))
        alpha = layer.getchannel(3)
        layer.paste(0, mask=grain)
        layer.putalpha(alpha.filter(ImageFilter.BoxBlur(0.6)))
        yield layer
