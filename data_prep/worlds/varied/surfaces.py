"""The empty scene: a floor or a table, and what lies round it."""

import colorsys

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFilter

from ..clevrer.simulation import RADIUS
from .clutter import draw_logo, draw_text, random_color
from .staging import Stage, log_uniform

_NOISE_SIDE = 64
_OVERSAMPLING = 2  # Pillow draws shapes without smoothing their edges.


def _noise(rng: np.random.Generator, x: Float[np.ndarray, "H W"], y: Float[np.ndarray, "H W"]) -> np.ndarray:
    """Smooth, with a wavelength of about 2 and a deviation of about 1."""
    grid = Image.fromarray(rng.standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32))
    fine = np.asarray(grid.resize((8 * _NOISE_SIDE,) * 2, Image.Resampling.BICUBIC))
    return fine[(8 * y).astype(int) % len(fine), (8 * x).astype(int) % len(fine)]


def _texture(rng: np.random.Generator, ground: Float[np.ndarray, "H W 2"]) -> Float[np.ndarray, "H W 3"]:
    """Plain, cloth, wood, stone, tiles or a chequerboard, in gray levels."""
    kind = rng.choice(["plain", "cloth", "wood", "stone", "tiles", "chequered"], p=[0.33, 0.22, 0.17, 0.12, 0.1, 0.06])
    angle = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)])
    x, y = ground @ [np.cos(angle), np.sin(angle)], ground @ [-np.sin(angle), np.cos(angle)]
    hue, saturation, value = rng.random(), rng.choice([0.05, 0.3, 0.9]) * rng.random(), rng.uniform(0.1, 0.95)
    shade, side = np.zeros_like(x), log_uniform(rng, 0.35, 2.5)
    if kind == "plain" and rng.random() < 0.6:
        saturation, value = rng.uniform(0, 0.05), rng.uniform(0.4, 0.92)
    elif kind == "cloth":
        hue, saturation, value = (
            rng.choice([0.38, 0.57, hue]) + rng.normal(0, 0.03),
            rng.uniform(0.4, 0.9),
            rng.uniform(0.3, 0.9),
        )
        shade = _noise(rng, 30 * x, 30 * y) * rng.uniform(0, 0.05)
    elif kind == "wood":
        hue, saturation, value = rng.uniform(0.04, 0.11), rng.uniform(0.25, 0.7), rng.uniform(0.3, 0.9)
        shade = sum(_noise(rng, scale * x / 15, scale * y) for scale in (3, 9, 24)) * rng.uniform(0.02, 0.08)
    elif kind == "stone":
        shade = sum(_noise(rng, scale * x, scale * y) * rng.uniform(0, 0.1) for scale in (1, 3, 8, 20))
    elif kind == "tiles":
        shade = (np.minimum(x % side, y % side) < rng.uniform(0.02, 0.07)) * rng.uniform(-0.6, 0.5)
    elif kind == "chequered":
        shade = (x // side + y // side) % 2 * -rng.uniform(0.08, 0.6)
    return 255 * np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value)) * (1 + shade[..., None])


def sample_surface(rng: np.random.Generator, stage: Stage) -> Image.Image:
    """Draws the scene without its bodies, unevenly lit."""
    camera = stage.camera
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height))) + 0.5
    ground = camera.lift(pixels, 0)[..., :2]
    size = camera.width * _OVERSAMPLING, camera.height * _OVERSAMPLING

    def textured() -> Image.Image:
        return Image.fromarray(_texture(rng, ground).clip(0, 255).astype(np.uint8)).resize(
            size, Image.Resampling.NEAREST
        )

    def outline(points: Float[np.ndarray, "P 2"]) -> list[float]:
        return (_OVERSAMPLING * camera.project(np.pad(points, ((0, 0), (0, 1))))).ravel().tolist()

    def circle(middle: Float[np.ndarray, " 2"], radius: float) -> list[float]:
        angles = np.linspace(0, 2 * np.pi, 32)
        return outline(middle + radius * np.column_stack([np.cos(angles), np.sin(angles)]))

    image = textured()
    draw = ImageDraw.Draw(image)
    if stage.table is not None:
        _litter(rng, image, int(rng.choice([0, 10, 60])))
        table, outward = stage.table, np.sign(stage.table - stage.table.mean(0))
        rail = rng.uniform(0.2, 0.8)
        for margin in (rail, 0):
            mask = Image.new("L", size)
            ImageDraw.Draw(mask).polygon(outline(table + margin * outward), 255)
            image.paste(textured(), mask=mask)
        if rng.random() < 0.5:  # Pockets, and the marks between them.
            radius, rim = RADIUS * rng.uniform(1.2, 2.2), random_color(rng)
            corners, marks = table + 0.3 * radius * outward, table + 0.6 * rail * outward
            for middle in (*corners, *(corners[[0, 2]] + corners[[1, 3]]) / 2):
                draw.polygon(circle(middle, radius), (int(rng.integers(25)),) * 3, rim, int(rng.integers(4)))
            for middle in np.linspace(marks, np.roll(marks, 1, 0), 8).reshape(-1, 2):
                draw.polygon(circle(middle, 0.04), (220, 220, 220))
    elif rng.random() < 0.15:  # A wall, or whatever else is beyond the floor's edge.
        beyond = textured()
        _litter(rng, beyond, int(rng.choice([0, 30])))
        image.paste(beyond.crop((0, 0, size[0], int(rng.uniform(0.04, 0.14) * size[1]))))
    for _ in range(rng.integers(1, 5) * (rng.random() < 0.2)):  # A court's markings.
        ends, color, width = (
            ground.reshape(-1, 2)[rng.integers(ground[..., 0].size, size=2)],
            random_color(rng),
            int(rng.integers(2, 9)),
        )
        draw.line(outline(ends) if rng.random() < 0.6 else circle(ends[0], rng.uniform(0.4, 1)), color, width)

    levels = np.asarray(image.reduce(_OVERSAMPLING).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.7))), np.float32)
    away = (pixels / camera.size - rng.random(2)) ** 2
    light = (
        1.05
        - rng.uniform(0, 0.45) * away.sum(-1)
        + rng.uniform(0, 0.04) * _noise(rng, *(pixels / 150).transpose(2, 0, 1))
    )
    return Image.fromarray((levels * light[..., None]).clip(0, 255).astype(np.uint8))


def _litter(rng: np.random.Generator, image: Image.Image, count: int) -> None:
    """Banners, carpets and furniture."""
    draw = ImageDraw.Draw(image, "RGBA")
    for _ in range(count):
        place, size, kind = rng.random(2) * image.size, log_uniform(rng, 20, 200), rng.random()
        if kind < 0.2:
            draw_text(rng, draw, place, size / 2)
        elif kind < 0.3:
            draw_logo(rng, draw, place, size / 3)
        else:
            points = place + size * rng.normal(0, 1, (rng.integers(3, 8), 2)) * rng.uniform(0.1, 1, 2)
            if kind < 0.7:
                draw.polygon(points.ravel().tolist(), (*random_color(rng), int(rng.integers(90, 256))))
            else:
                draw.line(points.ravel().tolist(), random_color(rng), int(rng.integers(2, 14)), "curve")
