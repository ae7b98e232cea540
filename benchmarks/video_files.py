"""Cuts and converts videos, as users' own tools do."""

import contextlib
import fractions
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import av.filter
from PIL import Image, ImageDraw, ImageFont


def frames_of(path: Path, start: float = 0, end: float = float("inf")) -> Iterator[Image.Image]:
    with av.open(str(path)) as container:
        yield from (frame.to_image() for frame in container.decode(video=0) if start <= frame.time + 1e-6 < end)


def filtered(frames: Iterable[Image.Image], filters: str) -> list[Image.Image]:
    """As `ffmpeg -vf FILTERS` gives them, from 25 frames a second."""
    graph, results = av.filter.Graph(), []
    for number, image in enumerate(frames):
        frame = av.VideoFrame.from_image(image).reformat(format="yuv420p")
        frame.pts, frame.time_base = number, fractions.Fraction(1, 25)
        if not number:
            arguments = f"video_size={image.width}x{image.height}:pix_fmt=yuv420p:time_base=1/25:frame_rate=25"
            steps = (graph.add(*step.split("=", 1)) for step in filters.split(","))
            graph.link_nodes(graph.add("buffer", arguments), *steps, graph.add("buffersink")).configure()
        graph.vpush(frame)
    graph.vpush(None)
    with contextlib.suppress(av.EOFError):
        while True:
            results.append(graph.vpull().to_image())
    return results


def dissolved(first: list[Image.Image], second: list[Image.Image], count: int) -> list[Image.Image]:
    """The two overlap by `count` frames."""
    overlap = zip(first[-count:], second, strict=False)
    mixed = [Image.blend(*pair, number / count) for number, pair in enumerate(overlap)]
    return first[:-count] + mixed + second[count:]


def title_card(size: tuple[int, int], color: str = "navy") -> Image.Image:
    card, font = Image.new("RGB", size, color), ImageFont.load_default(size[1] / 6)
    ImageDraw.Draw(card).text((size[0] / 2, size[1] / 2), "Experiment 7\nCollisions", "white", font, "mm")
    return card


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
