"""Reads a video, upright, at a model's frame rate and size. Only the frames in use are held in memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image

from dcl_visa.io import files
from dcl_visa.io.decoding import Frame, Size, decode_frames

FOLDER_FPS = 25.0


class Video(NamedTuple):
    """A video, or a run of its frames."""

    frames: UInt8[np.ndarray, "T H W 3"]
    source_frames: Int[np.ndarray, " T"]  # Each frame's number in the file or folder, counted from 0.
    source_size: Size  # Upright.


def stream_video(
    source: files.PathLike,
    count: int,
    *,
    fps: float,
    size: Size | Callable[[Size], Size],
    max_seconds: float,
    folder_fps: float = FOLDER_FPS,
    crop: Callable[[int], tuple[int, int, int, int]] | None = None,
) -> Iterator[Video]:
    """Reads a video in chunks. Frame t is the source's frame nearest to t / fps seconds after its first.

    Args:
        source: A video file, or a folder of numbered images.
        count: The frames in a chunk.
        fps: The frame rate to resample to.
        size: The width and height to stretch to, or a function that gives them from the source's.
        max_seconds: The longest video allowed.
        folder_fps: The frame rate of a folder.
        crop: Gives, for a frame's number, the part to keep before stretching: left, top, right and bottom in pixels.

    Yields:
        `count` frames at a time, and then the rest.
    """

    def frames(size: Size | Callable[[Size], Size]) -> Iterator[tuple[np.ndarray, int, Size]]:
        for number, frame, ticks in _resample(decode_frames(source, max_seconds, folder_fps), fps):
            size = size(frame.size) if callable(size) else size
            pixels = _cropped(frame, crop(number), size) if crop else frame.pixels(size)
            yield from itertools.repeat((pixels, number, frame.size), ticks)

    stream = frames(size)
    while group := list(itertools.islice(stream, count)):
        images, numbers, sizes = zip(*group, strict=True)
        yield Video(np.stack(images), np.array(numbers), sizes[0])


def joined(chunks: Iterable[Video]) -> Video:
    """The chunks of `stream_video` as one video."""
    frames, numbers, sizes = zip(*chunks, strict=True)
    return Video(np.concatenate(frames), np.concatenate(numbers), sizes[0])


def frames_at(
    source: files.PathLike, times: Sequence[float], size: Callable[[Size], Size], max_seconds: float, folder_fps: float
) -> list[UInt8[np.ndarray, "H W 3"]]:
    """The frame that shows at each of the rising `times`, in seconds. Past the end, it is the last."""
    frames: list[np.ndarray] = []
    for frame in decode_frames(source, max_seconds, folder_fps):
        while len(frames) < len(times) and times[len(frames)] < frame.end:
            frames.append(frame.pixels(size(frame.size)))
    return frames + [frame.pixels(size(frame.size))] * (len(times) - len(frames))


def measure_video(source: files.PathLike, max_seconds: float, folder_fps: float = FOLDER_FPS) -> tuple[float, int]:
    """Its seconds and its frames. All are decoded, so that any damage shows."""
    ends = [frame.end for frame in decode_frames(source, max_seconds, folder_fps)]
    return max(ends), len(ends)


def _cropped(frame: Frame, crop: tuple[int, int, int, int], size: Size) -> UInt8[np.ndarray, "H W 3"]:
    return np.asarray(Image.fromarray(frame.pixels(frame.size)).crop(crop).resize(size, Image.Resampling.BICUBIC))


def _resample(frames: Iterator[Frame], fps: float) -> Iterator[tuple[int, Frame, int]]:
    """Yields the frames that are nearest to some tick of the new rate, with their numbers and counts of ticks."""
    previous = next(frames)
    number = ticks = 0
    for frame in frames:
        # A tick that lies midway, up to rounding, goes to the earlier frame.
        count = int((previous.start + frame.start) / 2 * fps + 1e-6) + 1 - ticks
        if count > 0:
            yield number, previous, count
            ticks += count
        previous, number = frame, number + 1
    if (count := max(round(previous.end * fps), 1) - ticks) > 0:
        yield number, previous, count
