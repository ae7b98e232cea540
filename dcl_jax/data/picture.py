"""Reads a video's picture: without its bars, its leader and trailer, and its fades."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from dcl_jax.perception.editing import CLEAR, THUMBNAIL_SIZE, Edits, find_edits, survey
from dcl_jax.perception.scales import fitted_size
from dcl_visa.io.cache import ahead
from dcl_visa.io.decoding import Size
from dcl_visa.io.files import PathLike
from dcl_visa.io.spool import Spool
from dcl_visa.io.video import Video, joined, stream_video

Regions = Float[np.ndarray, "T 4"]  # Each frame's picture: left, top, right and bottom, in fractions of the frame.
WHOLE = np.array([[0.0, 0.0, 1.0, 1.0]])
_SURVEY_SCALE = 2  # Bars are sought at up to this multiple of the model's size.
_KEPT_FRAMES = 160  # A clip this short, at the model's size, is decoded only once.
_AHEAD = 8  # Frames that are decoded while others are surveyed.
_KEPT_AREA = 1.25  # Of the model's.


def to_file(points: Float[np.ndarray, "... t X"], regions: Regions) -> Float[np.ndarray, "... t X"]:
    """Points or boxes, from fractions of the picture to fractions of the file's frames. The last region goes on."""
    regions = regions.take(np.arange(points.shape[-2]), 0, mode="clip")
    low, high = (np.tile(corner, points.shape[-1] // 2) for corner in np.split(regions, 2, 1))
    return low + points * (high - low)


def to_picture(boxes: Float[np.ndarray, "T D 4"], regions: Regions) -> Float[np.ndarray, "T D 4"]:
    """From fractions of the file's frames to fractions of the picture."""
    low, high = (np.tile(corner, 2)[:, None] for corner in np.split(regions, 2, 1))
    return (boxes - low) / (high - low)


@dataclasses.dataclass(frozen=True)
class Picture:
    """Where and when a video shows its picture, from `open_picture`."""

    name: str
    decode: Callable[..., Iterator[Video]]  # Every frame by itself, without bars and at a `size`.
    size: Size  # At which it is read.
    regions: Regions
    edits: Edits
    source_frames: Int[np.ndarray, " T"]  # For every frame, the leader's and the trailer's too.
    source_size: Size
    thumbnails: UInt8[np.ndarray, "T h w 3"]
    stills: Mapping[int, Image.Image]  # A few frames by their place in `edits`, without bars.
    is_too_long: bool
    left_out: Sequence[list[int]] = ()  # The first and last source frame of each animated title.

    @property
    def extent(self) -> tuple[float, float]:
        """Its usual width and height, in the file's pixels."""
        regions = self.regions[self.edits.span]
        width, height = np.median(regions[:, 2:] - regions[:, :2], 0) * self.source_size
        return float(width), float(height)

    @property
    def aspect(self) -> float:
        return self.extent[0] / self.extent[1]

    def stream(self, **options: float) -> Iterator[Video]:
        return self.decode(size=self.size, **options)

    def clear_stills(self, count: int, size: Size) -> UInt8[np.ndarray, "K H W 3"]:
        """Frames that are spread over the picture, and cost no decoding."""
        clarity = (self.edits.opacity.clip(max=CLEAR) * self.edits.shown)[list(self.stills)]
        images = [image for image, level in zip(self.stills.values(), clarity, strict=True) if level == clarity.max()]
        picks = (2 * np.arange(count) + 1) * len(images) // (2 * count)
        return np.stack([np.asarray(images[pick].resize(size, Image.Resampling.BILINEAR)) for pick in picks])

    def chunks(self, count: int) -> Iterator[tuple[Int[np.ndarray, " t"], Video]]:
        """The restored frames of `edits.span`, `count` at a time, with their places in `edits`."""
        span = self.edits.span
        videos = itertools.islice(self.stream(), None if self.is_too_long else span.stop)  # The stream refuses that.
        images = ((frame, image) for frame, image in self._restored(videos) if frame in span)
        while group := list(itertools.islice(images, count)):
            frames, pixels = map(np.array, zip(*group, strict=True))
            yield frames, Video(pixels, self.source_frames[frames], self.source_size)

    def read(self) -> Video:
        """All of `chunks` at once."""
        return joined(video for _, video in self.chunks(len(self.source_frames)))

    def samples(self, stride: int) -> UInt8[np.ndarray, "K H W 3"]:
        """One in `stride` of the clearest frames. It works on a video that is too long as well."""
        opacity = self.edits.opacity.clip(max=1) * self.edits.shown
        picks = np.flatnonzero(opacity >= CLEAR * opacity.max())[::stride].tolist()
        videos = itertools.islice(self.stream(max_seconds=math.inf), picks[-1] + 1)
        return np.stack([image for frame, image in self._restored(videos) if frame in picks])

    def by_background(self) -> list["Picture"]:
        """The shots that have the commonest background, and then, if there are any, all others."""
        edits = self.edits
        elsewhere = np.array([edits.elsewhere[start:stop].mean() > 0.5 for start, stop in edits.shots], bool)
        groups = (edits.shots[members] for members in (~elsewhere, elsewhere) if members.any())
        return [dataclasses.replace(self, edits=edits.with_shots(shots)) for shots in groups]

    def longest_shot(self, frames: int) -> "Picture":
        """The start of it."""
        start, stop = self.edits.shots[np.diff(self.edits.shots).argmax()]
        return dataclasses.replace(self, edits=self.edits.with_shots(np.array([[start, min(stop, start + frames)]])))

    def _restored(self, videos: Iterable[Video]) -> Iterator[tuple[int, UInt8[np.ndarray, "H W 3"]]]:
        """A frame after the last surveyed one is left out. The stream then refuses the video as too long."""
        wanted = self.edits.cover_frames
        early = itertools.islice(self.stream(max_seconds=math.inf), max(wanted, default=-1) + 1)
        covers = {frame: video.frames[0] for frame, video in enumerate(early) if frame in wanted}
        for frame, video in enumerate(videos):
            if frame < len(self.source_frames):
                yield frame, self.edits.restored(frame, video.frames[0], covers)


def open_picture(
    source: PathLike, *, fps: float, size: Size, max_seconds: float, folder_fps: float, keeps_shape: bool = False
) -> Picture:
    """Goes through a video to find its edits: once, or twice if it has bars.

    Args:
        source: A video file, or a folder of frames.
        fps: The model's frame rate.
        size: The model's width and height.
        max_seconds: The longest video allowed. Only so much is surveyed, and reading a longer one's chunks raises.
        folder_fps: The frame rate of a folder.
        keeps_shape: The picture gets the area of `size`, and is not stretched to it.

    Returns:
        What it takes to read the picture alone.
    """
    stream = functools.partial(stream_video, source, 1, fps=fps, max_seconds=max_seconds, folder_fps=folder_fps)
    limit, kept = round(max_seconds * fps) + 1, list[Video]()

    def reduced(source_size: Size) -> Size:
        scale = min(_SURVEY_SCALE * max(size) / max(source_size), 1)
        return max(round(source_size[0] * scale), 1), max(round(source_size[1] * scale), 1)

    def start(size: Size | Callable[[Size], Size]) -> Iterator[Video]:
        return itertools.islice(stream(size=size, max_seconds=math.inf), limit)

    def keep(video: Video) -> Video:
        if (
            np.prod(video.source_size) <= _KEPT_AREA * size[0] * size[1]
            and video.frames.shape[2:0:-1] == video.source_size
            and len(kept) < _KEPT_FRAMES
        ):
            kept.append(video)
        return video

    def thumbnails() -> Spool:
        return Spool(*THUMBNAIL_SIZE[::-1], 3)

    surveyed = first = survey(ahead(map(keep, start(reduced)), _AHEAD), size[0] / size[1], thumbnails())
    numbers, sides = surveyed.source_frames, np.tile(surveyed.source_size, 2)
    crops = (surveyed.regions * sides).round().astype(int)
    if has_bars := (crops != WHOLE * sides).any():
        stream = functools.partial(stream, crop=lambda number: tuple(crops[np.searchsorted(numbers[:-1], number)]))
        surveyed = survey(start(THUMBNAIL_SIZE), None, thumbnails())
    if has_bars or not len(kept) == len(numbers) < limit:
        kept.clear()

    def decode(size: Size, **options: Any) -> Iterator[Video]:
        return iter(kept) if kept and size == first.source_size else stream(size=size, **options)

    stills = {
        place: Image.fromarray(still).crop(tuple(first.regions[place] * np.tile(still.shape[1::-1], 2)))
        for place, still in first.stills.items()
    }
    found = crops / sides, find_edits(surveyed), numbers, surveyed.source_size, surveyed.thumbnails, stills
    picture = Picture(os.fspath(source), decode, size, *found, len(numbers) == limit)
    return dataclasses.replace(picture, size=fitted_size(picture.extent, size[0] * size[1])) if keeps_shape else picture
