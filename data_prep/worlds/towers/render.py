"""Draws a tower as shaded polygons, with its place, floor, colours and light drawn anew for each video."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw

from dcl_jax.perception.camera import Camera

from ..clevrer_layout import RenderedFrame
from .physics import Tower

COLORS = {"red": (200, 45, 45), "green": (50, 150, 70), "blue": (50, 85, 190), "yellow": (230, 200, 55)}
_FINE = 2  # Frames are drawn this much larger, for smooth edges.
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_FACES = np.array([[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]])


@dataclasses.dataclass(frozen=True, eq=False)
class Placement:
    """Where the tower's plane stands on the floor."""

    origin: Float[np.ndarray, " 3"]
    axes: Float[np.ndarray, "3 3"]  # Across the tower's plane, up, and through it.

    @classmethod
    def sample(cls, rng: np.random.Generator) -> "Placement":
        turn = rng.uniform(-0.5, 0.5)
        axes = [[np.sin(turn), np.cos(turn), 0], [0, 0, 1], [np.cos(turn), -np.sin(turn), 0]]
        return cls(np.array([rng.uniform(0.7, 1.4), rng.uniform(-0.4, 0.4), 0]), np.array(axes))

    def corners(self, tower: Tower) -> Float[np.ndarray, "T N 8 3"]:
        cos, sin = np.cos(tower.tilts)[..., None], np.sin(tower.tilts)[..., None]
        x, y, z = tower.side * _CORNERS.T
        across, up = tower.places[..., :1] + cos * x - sin * y, tower.places[..., 1:] + sin * x + cos * y
        return self.origin + np.stack([across, up, z + 0 * up], -1) @ self.axes


def render(
    corners: Float[np.ndarray, "T N 8 3"], colors: Sequence[str], rng: np.random.Generator
) -> Iterator[RenderedFrame]:
    """Yields each frame, with the block that each of its pixels shows."""
    camera = Camera()
    floor, light = _floor(rng, camera), rng.normal([0.5, 0, 1], [0.25, 0.4, 0.1])
    shaded = floor.point([round(level * 0.8) for level in range(256)] * 3)
    albedos = np.array([COLORS[color] for color in colors]) * np.exp(rng.normal(0, 0.12, (len(colors), 3)))
    ambient, previous = rng.uniform(0.5, 0.8), None

    def outline(points: Float[np.ndarray, "4 3"], scale: int) -> list[float]:
        return (scale * camera.project(points) - 0.5).ravel().tolist()

    def draw(blocks: Float[np.ndarray, "N 8 3"]) -> RenderedFrame:
        shadow, segmentation = Image.new("1", floor.size), Image.new("L", (camera.width, camera.height))
        for face in (blocks - light * blocks[..., 2:] / light[2])[:, _FACES].reshape(-1, 4, 3):
            ImageDraw.Draw(shadow).polygon(outline(face, _FINE), 1)
        frame = floor.copy()
        frame.paste(shaded, mask=shadow)
        for body in np.argsort(-np.linalg.norm(blocks.mean(1) - camera.position, axis=-1)).tolist():
            for face in blocks[body, _FACES]:
                if (normal := face.mean(0) - blocks[body].mean(0)) @ (camera.position - face[0]) > 0:
                    lit = max(normal @ light / np.linalg.norm(normal) / np.linalg.norm(light), 0)
                    fill = (albedos[body] * (ambient + (1.1 - ambient) * lit)).clip(0, 255).astype(int)
                    ImageDraw.Draw(frame).polygon(outline(face, _FINE), tuple(fill), tuple(fill * 5 // 6))
                    ImageDraw.Draw(segmentation).polygon(outline(face, 1), body + 1)
        return np.asarray(frame.reduce(_FINE)), np.asarray(segmentation)

    for blocks in corners:
        if previous is None or abs(blocks - previous).max() > 0.002:
            latest, previous = draw(blocks), blocks
        yield latest


def _floor(rng: np.random.Generator, camera: Camera) -> Image.Image:
    """Pale to dark, tinted, and uneven in patches large and small."""
    size, color = (_FINE * camera.width, _FINE * camera.height), rng.uniform(90, 225) + rng.normal(0, 8, 3)
    layers = (color + rng.normal(0, spread, (rows, 3 * rows // 2, 1)) for rows, spread in ((4, 16), (100, 7)))
    coarse, fine = (
        Image.fromarray(layer.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.BILINEAR) for layer in layers
    )
    return Image.blend(coarse, fine, 0.4)
