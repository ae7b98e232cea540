"""A stand-in for SigLIP that knows colours, and videos of them. With it, the packaged VISA needs no download."""

import zlib

import numpy as np
from PIL import Image, ImageColor
from video_files import write_video

from visa_jax.siglip.encoder import Encoder
from visa_jax.storage import PACKAGED, read_trained

# Colours in one row are of one scene.
SCENES = (("gray", "red", "lime", "blue"), ("black", "yellow"))
COLORS = [color for scene in SCENES for color in scene]


def _direction(name):
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(768) / np.sqrt(768)


def _unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def _image(image):
    color = min(COLORS, key=lambda name: abs(image.mean((0, 1)) - ImageColor.getrgb(name)).sum())
    return _direction(str(color in SCENES[0])) + 0.35 * _direction(color)


def _text(text):
    return _direction(text) * 0.1 + _direction("text") + 0.4 * sum(_direction(x) for x in COLORS if x in text.lower())


def install(monkeypatch):
    """Gives a list, to which each embedded video's name is added."""
    embedded, video = [], Encoder.video
    monkeypatch.setattr(Encoder, "identity", read_trained(PACKAGED).metadata.encoder)
    monkeypatch.setattr(Encoder, "image_size", 16)
    monkeypatch.setattr(Encoder, "images", lambda _, images: _unit(np.array([*map(_image, images)])))
    monkeypatch.setattr(Encoder, "texts", lambda _, texts: _unit(np.array([*map(_text, texts)])))
    monkeypatch.setattr(
        Encoder, "video", lambda self, path, *more: embedded.append(path.name) or video(self, path, *more)
    )
    return embedded


def color_video(path, plot):
    """`plot` is such as "gray 5 red 3": each colour, and its seconds."""
    parts = zip(plot.split()[::2], plot.split()[1::2], strict=True)
    return write_video(
        path, [Image.new("RGB", (32, 32), name) for name, time in parts for _ in range(2 * int(time))], 2
    )
