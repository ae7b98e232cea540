"""What happens to a scene on its way into a file."""

from collections.abc import Iterable, Iterator

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageFilter

from ..clevrer_layout import RenderedFrame
from .clutter import sample_arm, sample_overlay

# Of videos.
_SHARES = {"arm": 0.1, "sway": 0.12, "tint": 0.3, "soft": 0.25, "noise": 0.15, "overlay": 0.3, "dither": 0.08}
_SWAY_MARGIN = 0.025  # Of the frame's side.
# The levels of FFmpeg's default palette for a GIF, and an ordered dither for it.
_GIF_STEPS = np.array([36, 36, 85], np.float32)
_BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]], np.float32) / 16 + 1 / 32


def _sway(rng: np.random.Generator, count: int, fps: int) -> Float[np.ndarray, "T 4"]:
    """Each frame's crop, in fractions of the frame."""
    phases = 2 * np.pi * (np.arange(count)[:, None] / fps * rng.uniform(0.2, 1.2, 2) + rng.random(2))
    return np.tile(_SWAY_MARGIN * rng.uniform(0.2, 1, 2) * np.sin(phases), 2) + np.repeat(
        [_SWAY_MARGIN, 1 - _SWAY_MARGIN], 2
    )


def _tint(rng: np.random.Generator) -> list[int]:
    """A table for each channel: warm or cool light, and the camera's exposure and contrast."""
    warmth = rng.uniform(-0.1, 0.24)
    gains = np.array([1 + 0.6 * warmth, 1 + rng.normal(0, 0.02), 1 - warmth]) * rng.uniform(0.85, 1.12)
    levels = 255 * gains[:, None] * np.linspace(0, 1, 256) ** rng.uniform(0.85, 1.2)
    return levels.clip(0, 255).astype(int).ravel().tolist()


def _dithered(image: Image.Image, palette: Image.Image | None) -> Image.Image:
    if palette:
        return image.quantize(palette=palette).convert("RGB")
    thresholds = np.tile(_BAYER, (image.height // 4, image.width // 4))[..., None]
    return Image.fromarray(
        (np.floor(np.asarray(image) / _GIF_STEPS + thresholds) * _GIF_STEPS).clip(0, 255).astype(np.uint8)
    )


def with_faults(
    rng: np.random.Generator, frames: Iterable[RenderedFrame], size: tuple[int, int], count: int, fps: int
) -> Iterator[RenderedFrame]:
    """Draws which faults a video of `count` frames has, and applies them."""
    has = {name: rng.random() < share for name, share in _SHARES.items()}
    arms, crops, tint = sample_arm(rng, size, count), _sway(rng, count, fps) * np.tile(size, 2), _tint(rng)
    overlay = sample_overlay(rng, size) if has["overlay"] else None
    blur, grain = rng.uniform(0.3, 1.1), rng.uniform(2, 7)
    noise = rng.normal(0, grain, (size[1] + count, size[0], 1)).astype(np.int16) if has["noise"] else None
    palette = None
    if has["dither"] and rng.random() < 0.5:  # Diffusion, and not a pattern.
        palette = Image.new("P", (1, 1))
        palette.putpalette((np.indices((8, 8, 4)).reshape(3, -1).T * _GIF_STEPS).astype(int).ravel().tolist())

    def cover(layer: Image.Image) -> None:
        image.paste(layer, mask=layer)
        segmentation.paste(0, mask=Image.fromarray(np.asarray(layer.getchannel(3)) > 240))

    for number, rendered in enumerate(frames):
        image, segmentation = (Image.fromarray(array).copy() for array in rendered)
        if has["arm"]:
            cover(next(arms))
        if has["sway"]:
            image = image.resize(size, Image.Resampling.BILINEAR, tuple(crops[number]))
            segmentation = segmentation.resize(size, Image.Resampling.NEAREST, tuple(crops[number]))
        if has["tint"]:
            image = image.point(tint)
        if has["soft"]:
            image = image.filter(ImageFilter.BoxBlur(blur))
        if noise is not None:
            image = Image.fromarray(
                (np.asarray(image) + noise[number : number + size[1]]).clip(0, 255).astype(np.uint8)
            )
        if overlay:
            cover(overlay)
        yield np.asarray(_dithered(image, palette) if has["dither"] else image), np.asarray(segmentation)
