"""Cuts and converts videos, as users' own tools do."""

import fractions
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from PIL import Image


def frames_of(path: Path, start: float = 0, end: float = float("inf")) -> Iterator[Image.Image]:
    with av.open(str(path)) as container:
        yield from (frame.to_image() for frame in container.decode(video=0) if start <= frame.time + 1e-6 < end)


def rate_of(path: Path) -> fractions.Fraction:
    with av.open(str(path)) as container:
        return container.streams.video[0].average_rate or fractions.Fraction(25)


def write_video(
    path: Path, frames: Iterable[Image.Image], rate: int | fractions.Fraction = 25, *, crf: int = 23, rotation: int = 0
) -> Path:
    """H.264, by default at FFmpeg's default quality."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": str(crf), "preset": "veryfast", "threads": "1"})
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(frames):
            if not number:
                stream.width, stream.height = image.size
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path
