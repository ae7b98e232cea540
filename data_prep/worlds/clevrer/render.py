"""Renders a run: each object and each shadow is a small layer, traced only when it changes and pasted far to near."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt
from PIL import Image, ImageColor

from dcl_jax.perception.camera import Camera
from dcl_visa.errors import InputError

from ..clevrer_layout import RenderedFrame
from .shading import HALF_SIZE, MIRROR_REACH, Field, Lighting, Solid, Vector, draw_shadow, draw_solid
from .simulation import Body

ALBEDOS = {
    "gray": (87, 87, 87),
    "red": (173, 35, 35),
    "blue": (42, 75, 215),
    "green": (29, 105, 20),
    "brown": (129, 74, 25),
    "purple": (129, 38, 192),
    "cyan": (41, 208, 208),
    "yellow": (255, 238, 51),
}
LAMPS = np.array([[6.4, -2.9, 4.3], [-4.7, -4.0, 3.0], [-1.2, 2.6, 5.8], [4.0, -2.2, 9.0]])  # Key, fill, back, top.
MIRRORED = 2  # Metal shows this many of its nearest neighbours.
CHUNK = 32  # Layers traced in one call.


@dataclasses.dataclass(frozen=True)
class LayerKind:
    draw: Callable[[Solid, Lighting, Vector, Vector], tuple[Field, ...]]
    mode: str  # Pillow's name for the channels drawn.
    grid: tuple[int, int]  # Rays across and down.
    reach: tuple[float, float]  # Half the window's width and height, in world units.
    height: float  # Of the window's centre above the floor.


SOLID = LayerKind(draw_solid, "RGBa", (80, 80), (0.35, 0.36), HALF_SIZE)
SHADOW = LayerKind(draw_shadow, "L", (64, 32), (1.15, 0.75), 0.0)


@dataclasses.dataclass(frozen=True)
class Layer:
    image: Image.Image
    corner: tuple[int, int]

    @functools.cached_property
    def mask(self) -> Image.Image:
        return Image.fromarray(np.asarray(self.image.getchannel(3)) > 127)


def albedo_of(color: str) -> tuple[float, ...]:
    """Linear, out of 255. A colour that CLEVRER lacks is the web's of that name."""
    if color not in ALBEDOS and color not in ImageColor.colormap:
        raise InputError(f"The generated world cannot paint '{color}'. Name a web colour, such as pink or orange.")
    return ALBEDOS.get(color) or tuple(255 * (level / 255) ** 2.2 for level in ImageColor.getrgb(color))


def sample_lighting(rng: np.random.Generator) -> Lighting:
    """Varies the lights round CLEVRER's, so that a model cannot lean on one renderer's lighting."""
    return Lighting(
        floor=rng.uniform(0.205, 0.255),
        sky=rng.uniform(0.005, 0.045),
        horizon=rng.uniform(0.15, 0.45),
        near_horizon=np.exp(rng.uniform(np.log(0.01), np.log(0.3))),
        tilt=rng.uniform(-0.55, 0.55),
        contact_shadow=rng.uniform(0.15, 0.6),
        penumbra=rng.uniform(0.03, 0.25),
        diffuse=np.array([0.36, 0.16, 0.3, 0.36]) * rng.uniform(0.6, 1.35, 4),
        glint=np.array([4.0, 1.5, 2.0, 1.5]) * np.exp(rng.normal(0, 0.5, 4)),
        shadow=np.array([0.11, 0.04, 0.11, 0.07]) * np.exp(rng.uniform(-1, 1, 4)),
    )


def sample_floor(rng: np.random.Generator, lighting: Lighting, camera: Camera) -> Image.Image:
    """A grainy gray floor that darkens towards the horizon, with the fill lamp's glare at the far left."""
    y, x = np.mgrid[0 : 1 : camera.height * 1j, 0 : 1 : camera.width * 1j]
    level = 255 * (1.055 * lighting.floor ** (1 / 2.4) - 0.055)
    gray = level * (1 + rng.uniform(0, 0.05) * y - rng.uniform(0.08, 0.22) * np.exp(-y / rng.uniform(0.05, 0.12)))
    glare = np.exp(-(((x - rng.uniform(0, 0.25)) / 0.2) ** 2) - ((y - rng.uniform(0.06, 0.16)) / 0.1) ** 2)
    color = gray[..., None] + glare[..., None] * rng.uniform(0.3, 1.5) * np.array([8, 8, 13])
    color += y[..., None] * rng.normal([1, 0, -2], 1) + rng.normal(0, rng.uniform(0.5, 2), (*gray.shape, 1))
    return Image.fromarray(color.round().clip(0, 255).astype(np.uint8))


def _solids(
    rng: np.random.Generator,
    bodies: Sequence[Body],
    centers: Float[np.ndarray, "T N 3"],
    angles: Float[np.ndarray, "T N"],
) -> Solid:
    """Gives every body's `Solid` in every frame, with leading axes T and N."""
    count = len(bodies)
    shapes = np.array([body.shape for body in bodies])
    bevel = np.where(shapes == "cube", rng.uniform(0.015, 0.04, count), rng.uniform(0.008, 0.025, count))
    albedos = np.array([albedo_of(body.color) for body in bodies]) / 255 * np.exp(rng.normal(0, 0.035, (count, 3)))
    appearance = {
        "corner": np.where(shapes == "cube", bevel, HALF_SIZE),
        "edge": np.where(shapes == "sphere", HALF_SIZE, bevel),
        "albedo": albedos,
        "metal": np.array([body.material == "metal" for body in bodies]),
        "roughness": np.exp(rng.uniform(np.log(0.006), np.log(0.025), count)),
        "brushing": (shapes == "cylinder") * rng.uniform(-0.4, 0.4, count),
    }
    to_lamps = LAMPS + rng.normal(0, 0.7, LAMPS.shape) - centers[:, :, None]
    gaps = np.linalg.norm(centers[:, :, None] - centers[:, None], axis=-1) + MIRROR_REACH * np.eye(count)
    nearest = np.argsort(gaps, -1)[..., np.arange(MIRRORED)[::-1] % count]
    return Solid(
        center=centers,
        heading=np.stack([np.cos(angles), np.sin(angles)], -1),
        to_lamps=to_lamps / np.linalg.norm(to_lamps, axis=-1, keepdims=True),
        neighbors=centers[np.arange(len(centers))[:, None, None], nearest],
        neighbor_albedos=albedos[nearest],
        neighbor_strengths=np.clip(2.5 * (MIRROR_REACH - np.take_along_axis(gaps, nearest, -1)), 0, 0.85),
        **{name: np.broadcast_to(value, (len(centers), *value.shape)) for name, value in appearance.items()},
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def _trace(
    kind: LayerKind, camera: Camera, solids: Solid, windows: Float[Array, "B 4"], lighting: Lighting
) -> UInt[Array, "B H W"]:
    """Packs each pixel's bytes into one word: with one output, the channels share their work."""

    def trace_one(solid: Solid, window: Float[Array, " 4"]) -> UInt[Array, "H W"]:
        left, top, right, bottom = window
        across, down = ((jnp.arange(rays) + 0.5) / rays for rays in kind.grid)
        u = (left + across * (right - left) - camera.width / 2) / camera.focal_length
        v = (top + down * (bottom - top) - camera.height / 2) / camera.focal_length
        rightward, downward, forward = (Vector(*axis) for axis in camera.axes.tolist())
        rays = (rightward * u + downward * v[:, None] + forward).unit()
        channels = kind.draw(solid, lighting, Vector(*camera.position.tolist()), rays)
        shifted = [(255 * channel + 0.5).astype(jnp.int32) << 8 * index for index, channel in enumerate(channels)]
        return functools.reduce(jnp.add, shifted).astype(f"uint{8 * len(channels)}")

    return jax.vmap(trace_one)(solids, windows)


def _layers(
    kind: LayerKind, camera: Camera, lighting: Lighting, solids: Solid, changed: Bool[np.ndarray, "T N"]
) -> list[dict[int, Layer]]:
    """Gives each frame's layers by body."""
    anchors = np.asarray(solids.center) * [1, 1, 0] + [0, 0, kind.height]
    depth = camera.depth(anchors)
    middle, half = camera.project(anchors), np.array(kind.reach) * camera.focal_length / depth[..., None]
    windows = np.concatenate([np.floor(middle - half), np.ceil(middle + half)], -1)
    shown = (depth > 1.5) & np.all((windows[..., 2:] > 0) & (windows[..., :2] < camera.size), -1)
    jobs = np.argwhere(shown & changed)
    traced = {}
    for start in range(0, len(jobs), CHUNK):
        chunk = jobs[start : start + CHUNK]
        index = tuple(np.resize(chunk, (CHUNK, 2)).T)
        picked = jax.tree.map(lambda field, index=index: np.asarray(field[index], np.float32), solids)
        grids = np.asarray(_trace(kind, camera, picked, windows[index], lighting))
        for (frame, body), grid in zip(chunk, grids, strict=False):
            left, top, right, bottom = windows[frame, body].astype(int).tolist()
            image = Image.frombytes(kind.mode, kind.grid, grid.tobytes())
            image = image.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
            traced[frame, body] = Layer(image, (left, top))
    latest = np.maximum.accumulate(changed * np.arange(len(changed))[:, None])
    return [{n: traced[latest[t, n], n] for n in np.flatnonzero(row).tolist()} for t, row in enumerate(shown)]


def render(
    bodies: Sequence[Body],
    positions: Float[np.ndarray, "T N 2"],
    angles: Float[np.ndarray, "T N"],
    rng: np.random.Generator,
    camera: Camera,
) -> Iterator[RenderedFrame]:
    """Renders a video, under lights and on a floor that are drawn at random.

    Args:
        bodies: Their colours, materials and shapes.
        positions: On the floor, in each frame.
        angles: About the vertical, in each frame.
        rng: Draws the lights, the floor and the surfaces.
        camera: The view.

    Yields:
        Each frame, with the body that each of its pixels shows.
    """
    lighting = sample_lighting(rng)
    floor = sample_floor(rng, lighting, camera)
    centers = np.concatenate([positions, np.full((*angles.shape, 1), HALF_SIZE)], -1)
    solids = _solids(rng, bodies, centers, angles)
    moved = np.any(np.diff(np.dstack([positions, angles]), axis=0, prepend=np.inf) != 0, -1)
    near = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=-1) < MIRROR_REACH
    mirrors_motion = np.asarray(solids.metal) & np.any(near & moved[:, None], -1)
    shadows = _layers(SHADOW, camera, lighting, solids, moved)
    sprites = _layers(SOLID, camera, lighting, solids, moved | mirrors_motion)
    distances = np.linalg.norm(centers - camera.position, axis=-1)
    for frame_shadows, frame_sprites, distance in zip(shadows, sprites, distances, strict=True):
        frame, segmentation = floor.copy(), Image.new("L", floor.size)
        for layer in frame_shadows.values():
            frame.paste(0, layer.corner, layer.image)
        for body, layer in sorted(frame_sprites.items(), key=lambda item: -distance[item[0]]):
            frame.paste(layer.image, layer.corner, layer.image)
            segmentation.paste(body + 1, layer.corner, layer.mask)
        yield np.asarray(frame), np.asarray(segmentation)
