"""Copies of a 480x320 video that show the same objects and collisions in another way."""

import fractions
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from video_files import filtered, frames_of, write_video

Frames = list[Image.Image]
_WARM = "colorchannelmixer=rr=1.12:bb=0.82"


def copies(video: Path, folder: Path) -> Iterator[tuple[str, Path, float]]:
    """Each one's name and path, and how many of its frames stand for 25 of the original's."""
    frames = list(frames_of(video))
    edited = {
        "on a wider floor": (_on_wider_floor(frames), 25),
        "2.5 times slower": ([frames[tick * 2 // 5] for tick in range(len(frames) * 5 // 2)], 62.5),
        "twice as fast": (frames[::2], 12.5),
        "swaying": (swaying(frames), 25),
        "with a caption": (list(map(captioned, frames)), 25),
        "between panels": (list(map(between_panels, frames)), 25),
        "in warm light": (filtered(frames, _WARM), 25),
    }
    for name, (copy, rate) in edited.items():
        yield name, write_video(folder / f"{name}.mp4", copy), rate
    yield "as a GIF", _gif(folder / "copy.gif", [frames[round(tick * 2.5)] for tick in range(len(frames) * 2 // 5)]), 10


def _on_wider_floor(frames: Frames) -> Frames:
    small = [frame.resize((288, 192), Image.Resampling.BICUBIC) for frame in frames]
    empty = np.quantile(np.array(small[::8]), 0.5, axis=0).astype(np.uint8)
    rows = np.median(empty, 1, keepdims=True).astype(np.uint8).repeat(480, 1)
    floors = [Image.fromarray(np.pad(rows, ((64, 64), (0, 0), (0, 0)), "edge")) for _ in small]
    for floor, frame in zip(floors, small, strict=True):
        floor.paste(frame, (96, 64))
    return floors


def swaying(frames: Frames) -> Frames:
    corners = ((12 + 11 * np.sin(tick / 9), 8 + 7 * np.cos(tick / 13)) for tick in range(len(frames)))
    return [
        frame.resize((456, 304), Image.Resampling.BICUBIC, (left, top, left + 456, top + 304))
        for frame, (left, top) in zip(frames, corners, strict=True)
    ]


def captioned(frame: Image.Image) -> Image.Image:
    draw = ImageDraw.Draw(frame := frame.copy())
    draw.text(
        (240, 296),
        "Look at 8 o'clock: who goes first?",
        "yellow",
        ImageFont.load_default(22),
        "mm",
        stroke_width=2,
        stroke_fill="black",
    )
    draw.text((8, 6), "CAM 02", "white", ImageFont.load_default(16))
    return frame


def between_panels(frame: Image.Image) -> Image.Image:
    page = Image.new("RGB", (frame.width, frame.height + 130), "#f4f4f6")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, frame.width, 50), "#20242c")
    draw.text((96, 14), "Physics demos / Collisions", "white", ImageFont.load_default(18))
    for place, color in enumerate(("#e03030", "#e0c030", "#30b040")):
        draw.ellipse((10 + 26 * place, 14, 30 + 26 * place, 34), color)
        draw.rectangle((14 + 150 * place, frame.height + 70, 42 + 150 * place, frame.height + 98), color)
        draw.text((48 + 150 * place, frame.height + 76), f"Chapter {place + 1}", "black", ImageFont.load_default(15))
    page.paste(frame, (0, 50))
    return page


def _gif(path: Path, frames: Frames) -> Path:
    """In FFmpeg's default palette, which is the worst that is common."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("gif", 10, pix_fmt="rgb8", width=frames[0].width, height=frames[0].height)
        for tick, image in enumerate(frames):
            frame = av.VideoFrame.from_image(image).reformat(format="yuv420p").reformat(format="rgb8")
            frame.pts, frame.time_base = tick, fractions.Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
