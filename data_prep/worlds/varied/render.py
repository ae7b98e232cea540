"""Renders a run: each body and each shadow is a small layer, traced only when it moves and pasted far to near."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image
from scipy.spatial.transform import Rotation

from dcl_jax.perception.camera import Camera

from ..clevrer.render import CHUNK, Layer
from ..clevrer.shading import Field, Vector
from ..clevrer.simulation import Body, Run
from ..clevrer_layout import RenderedFrame
from .paints import albedo
from .shading import Lights, Solid, draw_shadow, draw_solid
from .staging import Stage, log_uniform

Draw = Callable[[Solid, Lights, Vector, Vector], tuple[Field, ...]]
_LAMPS = 3
_GRIDS: dict[Draw, int] = {draw_solid: 64, draw_shadow: 40}  # Rays across, and down.
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_TUMBLING_SHARE, _BLURRED_SHARE = 0.35, 0.3  # Of videos.


def sample_lights(rng: np.random.Generator, floor: Image.Image, camera: Camera, may_be_flat: bool) -> Lights:
    """From one hard lamp in the dark to an overcast sky."""
    azimuths = np.r_[rng.normal(0, 1.3), rng.uniform(0, 2 * np.pi, _LAMPS - 1)]
    heights = np.radians(rng.uniform(28, 75, _LAMPS))
    directions = np.stack([np.cos(heights) * np.cos(azimuths), np.cos(heights) * np.sin(azimuths), np.sin(heights)], -1)
    ambient, diffuse = log_uniform(rng, 0.04, 0.9), np.r_[1, rng.uniform(0, 0.8, _LAMPS - 1) ** 2]
    total = (ambient + diffuse @ (directions @ -camera.axes[2]).clip(0.6)) / rng.uniform(0.85, 1.15)
    is_flat = may_be_flat and rng.random() < 0.12
    tint = (np.median(np.asarray(floor.reduce(8)), (0, 1)) / 255) ** 2.2 + 0.1
    return Lights(
        directions=directions,
        diffuse=diffuse / total,
        glint=np.r_[log_uniform(rng, 4, 30), np.exp(rng.normal(1, 1, _LAMPS - 1))],
        shadow=np.r_[rng.uniform(0.4, 1) * diffuse[0] / (ambient + diffuse[0]), 0.4 * diffuse[1] * rng.random()]
        * (0 if is_flat else rng.choice([0.3, 0.6, 1, 1])),
        penumbra=log_uniform(rng, 0.03, 0.35),
        contact_shadow=rng.uniform(0, 0.6) * (not is_flat),
        ambient=ambient / total,
        floor=(0.75 + 0.25 * tint / tint.mean()) * log_uniform(rng, 0.45, 1.3),
        sky=log_uniform(rng, 0.015, 0.2) + 0.12 * (camera.elevation_degrees > 60),
        horizon=log_uniform(rng, 0.02, 0.4),
        flatness=float(is_flat),
    )


def _tilts(rng: np.random.Generator, stage: Stage, bodies: Sequence[Body], run: Run) -> Float[np.ndarray, "T N 3"]:
    """Rotation vectors. Spheres roll, and in some videos the others rock or tumble after a hit."""
    rolled = np.cumsum(np.diff(run.positions, axis=0, prepend=run.positions[:1]), 0)[..., ::-1] * [-5, 5]
    is_sphere = np.array([body.shape == "sphere" for body in bodies])[:, None]
    tilts = (rolled + rng.normal(0, 1, (len(bodies), 2))) * is_sphere
    for frame, *pair in run.collisions if rng.random() < _TUMBLING_SHARE else ():
        progress = np.clip((np.arange(stage.frames) - frame) / (stage.fps * rng.uniform(0.3, 1.2)), 0, 1)
        curve = np.sin(np.pi * progress) * rng.uniform(0.2, 0.8) if rng.random() < 0.6 else np.pi / 2 * progress
        heading = rng.uniform(0, 2 * np.pi)
        tilts[:, rng.choice(pair)] += curve[:, None] * [np.cos(heading), np.sin(heading)]
    return np.pad(tilts, ((0, 0), (0, 0), (0, 1)))


def _solids(
    rng: np.random.Generator, stage: Stage, bodies: Sequence[Body], radii: Float[np.ndarray, " N"], run: Run
) -> Solid:
    """Every body's `Solid` in every frame, with leading axes T and N."""
    count, shape = len(bodies), run.angles.shape
    colors, materials, shapes = np.array([(body.color, body.material, body.shape) for body in bodies]).T
    is_cube, is_sphere, is_plastic = shapes == "cube", shapes == "sphere", materials == "plastic"
    bevel, shared = rng.uniform(0.03, 0.2, count), rng.random(2)
    height = rng.uniform(0.25, 0.6) if is_plastic.all() else rng.choice([1, 1, rng.uniform(0.7, 1.3)])
    half_height = np.where(shapes == "cylinder", height, 1)
    turns = Rotation.from_rotvec(run.angles.reshape(-1, 1) * [0, 0, 1])
    axes = (turns * Rotation.from_rotvec(_tilts(rng, stage, bodies, run).reshape(-1, 3))).inv().as_matrix()
    axes = axes.reshape(*shape, 3, 3)
    up = abs(axes[..., 2])
    reach = np.where(is_cube, up[..., :2].sum(-1), np.linalg.norm(up[..., :2], axis=-1)) + half_height * up[..., 2]
    appearance = {
        "radius": radii,
        "half_height": half_height,
        "corner": np.where(is_cube, bevel, 1),
        "edge": np.where(is_sphere, 1, bevel),
        "albedo": np.array([albedo(rng, color, *shared) for color in colors]),
        "metal": materials == "metal",
        "gloss": np.where(is_plastic, log_uniform(rng, 0.03, 0.2), rng.uniform(0, 0.004)),
        "roughness": np.where(materials == "rubber", 0.15, log_uniform(rng, 0.006, 0.05)),
        "band": np.select([colors == "striped", is_plastic & is_sphere & (rng.random() < 0.3)], [0.5, 0.9], 2),
    }
    return Solid(
        center=np.dstack([run.positions, radii * np.where(is_sphere, 1, reach)]),
        axes=axes,
        **{name: np.broadcast_to(value, (shape[0], *value.shape)) for name, value in appearance.items()},
    )


@functools.partial(jax.jit, static_argnums=0)
def _trace(
    draw: Draw, solids: Solid, windows: Float[Array, "B 4"], lights: Lights, eye: Array, axes: Float[Array, "3 3"]
) -> UInt8[Array, "B H W C"]:
    """The windows are in focal lengths from the image's middle."""

    def trace_one(solid: Solid, window: Float[Array, " 4"]) -> Array:
        left, top, right, bottom = window
        steps = (jnp.arange(_GRIDS[draw]) + 0.5) / _GRIDS[draw]
        rightward, downward, forward = (Vector(*axis) for axis in axes)
        rays = (
            rightward * (left + steps * (right - left)) + downward * (top + steps[:, None] * (bottom - top)) + forward
        )
        channels = draw(solid, lights, Vector(*eye), rays.unit())
        # With one output, the channels share their work.
        shifted = [(255 * channel + 0.5).astype(jnp.uint32) << 8 * index for index, channel in enumerate(channels)]
        return functools.reduce(jnp.add, shifted)

    return jax.lax.bitcast_convert_type(jax.vmap(trace_one)(solids, windows), jnp.uint8)


def _layers(draw: Draw, camera: Camera, lights: Lights, solids: Solid) -> list[dict[int, Layer]]:
    """Each frame's layers by body."""
    halves = np.stack([solids.radius, solids.radius, solids.radius * solids.half_height], -1)
    offsets = _CORNERS * halves[:, :, None] @ np.where(solids.edge[..., None, None] == 1, np.eye(3), solids.axes)
    points = solids.center[:, :, None] + 1.05 * offsets
    if draw is draw_shadow:
        cast = [points - points[..., 2:] * lamp / lamp[2] for lamp in (*lights.directions[:2], np.eye(3)[2])]
        points = np.concatenate(cast, 2) + np.tile(0.8 * _CORNERS * [1, 1, 0], (3, 1)) * halves[:, :, None]
    pixels = camera.project(points)
    windows = np.concatenate([np.floor(pixels.min(2)), np.ceil(pixels.max(2))], -1)
    is_ahead = camera.depth(points).min(2) > 0.6
    shown = is_ahead & np.all((windows[..., 2:] > 0) & (windows[..., :2] < camera.size), -1)
    poses = np.dstack([solids.center, solids.axes[:, :, 0]])
    changed = np.any(np.diff(poses, axis=0, prepend=np.inf) != 0, -1)
    jobs, traced = np.argwhere(shown & changed), {}
    for start in range(0, len(jobs), CHUNK):
        chunk = jobs[start : start + CHUNK]
        index = tuple(np.resize(chunk, (CHUNK, 2)).T)
        picked = jax.tree.map(lambda field, index=index: np.asarray(field[index], np.float32), solids)
        slopes = (windows[index] - np.tile(camera.size / 2, 2)) / camera.focal_length
        grids = np.asarray(_trace(draw, picked, slopes, lights, camera.position, camera.axes))
        for (frame, body), grid in zip(chunk, grids, strict=False):
            left, top, right, bottom = windows[frame, body].astype(int).tolist()
            image = (
                Image.fromarray(grid[..., 0])
                if draw is draw_shadow
                else Image.frombytes("RGBa", grid.shape[:2], grid.tobytes())
            )
            traced[frame, body] = Layer(
                image.resize((right - left, bottom - top), Image.Resampling.BILINEAR), (left, top)
            )
    latest = np.maximum.accumulate(changed * np.arange(len(changed))[:, None])
    return [{n: traced[latest[t, n], n] for n in np.flatnonzero(row).tolist()} for t, row in enumerate(shown)]


def _smeared(layer: Layer, motion: Float[np.ndarray, " 2"]) -> Layer:
    """Motion blur over this many pixels."""
    if (length := int(abs(motion).max())) < 2:
        return layer
    pixels, reach = np.asarray(layer.image), np.ceil(abs(motion) / 2).astype(int)
    total, count = np.zeros((*np.add(pixels.shape[:2], 2 * reach[::-1]), 4), np.uint16), min(length, 10)
    for x, y in (reach + np.linspace(-0.5, 0.5, count)[:, None] * motion).round().astype(int):
        total[y : y + pixels.shape[0], x : x + pixels.shape[1]] += pixels
    image = Image.frombytes("RGBa", total.shape[1::-1], (total // count).astype(np.uint8).tobytes())
    return Layer(image, tuple((layer.corner - reach).tolist()))


def render(
    rng: np.random.Generator,
    stage: Stage,
    bodies: Sequence[Body],
    radii: Float[np.ndarray, " N"],
    run: Run,
    floor: Image.Image,
) -> Iterator[RenderedFrame]:
    """Yields each frame on this floor, with the body that each of its pixels shows."""
    camera = stage.camera
    lights = sample_lights(rng, floor, camera, all(body.material == "plastic" for body in bodies))
    solids = _solids(rng, stage, bodies, radii, run)
    shutter = rng.uniform(0.2, 0.7) * (rng.random() < _BLURRED_SHARE) * min(stage.fps / 25, 1)
    motions = (shutter * np.gradient(camera.project(solids.center), axis=0)).clip(-40, 40)
    distances = np.linalg.norm(solids.center - camera.position, axis=-1)
    shadows, sprites = (_layers(draw, camera, lights, solids) for draw in (draw_shadow, draw_solid))
    for frame_shadows, frame_sprites, distance, motion in zip(shadows, sprites, distances, motions, strict=True):
        frame, segmentation = floor.copy(), Image.new("L", floor.size)
        for layer in frame_shadows.values():
            frame.paste(0, layer.corner, layer.image)
        for body, layer in sorted(frame_sprites.items(), key=lambda item: -distance[item[0]]):
            seen = _smeared(layer, motion[body])
            frame.paste(seen.image, seen.corner, seen.image)
            segmentation.paste(body + 1, layer.corner, layer.mask)
        yield np.asarray(frame), np.asarray(segmentation)
