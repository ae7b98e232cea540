"""Draws a timeline over its video, or where there are no pixels over a plain floor."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.special import expit

from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoding.settings import PerceptionConfig
from dcl_jax.facts import Event
from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.programs.phrases import EVENT_NOUNS
from dcl_jax.reports.timeline import ObjectStyle, Timeline, object_styles, observed_timeline
from dcl_jax.search.grounding import Candidate
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.decoding import Size
from dcl_visa.io.video import stream_video
from dcl_visa.reports.media import MP4_MARK, even_size, mp4

_FLOOR, _DARK, _LIGHT = "#6f7378", "#15181d", "#ffffff"
_MISSING: Any = object()
_TRAIL = 40  # Frames.
_FLASH = 5  # An event is marked for this many frames before and after it.
_ROUNDNESS = {"sphere": 0.5, "cube": 0.05}


def check_overlay(path: files.PathLike | None, others: Iterable[files.PathLike | None]) -> None:
    if path is not None:
        files.check_target(path, others, MP4_MARK.encode())
        if not os.fspath(path).lower().endswith(".mp4"):
            raise InputError(f"An overlay is an mp4 file, and {path} is named otherwise. End its name in .mp4.")


def write_overlay(path: files.PathLike, video: EncodedVideo, config: PerceptionConfig, focus: Candidate | None) -> None:
    """Draws all that was seen, or only the `focus`. A leader and a trailer stay as they are."""
    timeline = observed_timeline(video, config.camera)
    if focus:
        timeline = timeline._replace(
            visible=timeline.visible & np.isin(np.arange(len(timeline.visible)), focus.slots)[:, None],
            events=[(focus.event, float(expit(focus.logit)))] if focus.event else [],
        )
    size = even_size(video.source_size)
    painter = _Painter(timeline, object_styles(video), size, solid=video.boxes is None)
    frames = _floor(timeline, size) if video.boxes is None else _frames(video, config, size)
    images = (image if frame is None else painter.paint(image, frame, video.frame_id(frame)) for frame, image in frames)
    files.write_bytes(path, mp4(images, size, config.fps))


def draw_video(video: EncodedVideo, timeline: Timeline, config: PerceptionConfig, size: Size, plain: bool) -> bytes:
    """An mp4 of the timeline's frames, at the model's frame rate, with the video's own frame numbers on it."""
    plain = plain or video.boxes is None
    frames = _floor(timeline, size) if plain else _frames(video, config, size)
    painter = _Painter(timeline, object_styles(video), size, solid=plain)
    images = (painter.paint(image, frame, video.frame_id(frame)) for frame, image in frames if frame is not None)
    return mp4(images, size, config.fps)


def _floor(timeline: Timeline, size: Size) -> Iterator[tuple[int | None, Image.Image]]:
    return ((frame, Image.new("RGB", size, _FLOOR)) for frame in range(timeline.visible.shape[1]))


def _frames(video: EncodedVideo, config: PerceptionConfig, size: Size) -> Iterator[tuple[int | None, Image.Image]]:
    """The file's frames, each with its number in the scene, or None outside the picture's."""
    stream = stream_video(
        video.name, 1, fps=config.fps, size=size, max_seconds=config.max_seconds, folder_fps=video.folder_fps
    )
    frames = itertools.chain([None] * video.leader, range(len(video.source_frames)), [None] * video.trailer)
    for frame, shown in itertools.zip_longest(frames, stream, fillvalue=_MISSING):
        if (
            frame is _MISSING
            or shown is _MISSING
            or (frame is not None and shown.source_frames[0] != video.source_frames[frame])
        ):
            raise InputError(f"{video.name} has changed since it was encoded. Encode it again.")
        yield frame, Image.fromarray(shown.frames[0])


class _Painter:
    def __init__(self, timeline: Timeline, styles: Sequence[ObjectStyle], size: Size, solid: bool) -> None:
        self._timeline, self._styles, self._solid = timeline, styles, solid
        self._boxes = timeline.boxes.clip(-1, 2) * np.tile(size, 2)
        self._boxes[..., 2:] = np.maximum(self._boxes[..., 2:], self._boxes[..., :2] + 1)
        self._line, self._em = max(round(max(size) / 400), 1), max(max(size) / 50, 9)
        self._font = ImageFont.load_default(self._em)
        self._taken: list[tuple[float, ...]] = []  # By the frame's tags so far.

    def paint(self, image: Image.Image, frame: int, frame_id: int) -> Image.Image:
        draw, timeline, boxes = ImageDraw.Draw(image), self._timeline, self._boxes[:, frame]
        shown = sorted(
            np.flatnonzero(timeline.visible[:, frame]).tolist(), key=lambda slot: boxes[slot, 3]
        )  # Far first.
        for slot in shown:
            self._trail(draw, slot, frame)
        for slot in shown:
            style, box = self._styles[slot], boxes[slot].tolist()
            if self._solid:
                radius = int(_ROUNDNESS.get(style.shape, 0.28) * (box[2] - box[0]))
                edge = _LIGHT if timeline.predicted[slot, frame] else _DARK
                draw.rounded_rectangle(box, radius, style.color, edge, 2 * self._line)
            else:
                draw.rectangle(box, None, style.color, self._line + 1)
        self._taken.clear()
        for slot in shown[::-1]:
            left, top, right, _ = boxes[slot]
            self._tag(image, (left + right) / 2, top, self._styles[slot].label, self._styles[slot].color)
        for event, probability in timeline.events:
            if abs(frame - (event.frame or 0)) <= _FLASH:
                self._mark(image, event, probability)
        self._tag(image, 0, image.height, f"frame {frame_id}", _LIGHT)
        return image

    def _mark(self, image: Image.Image, event: Event, probability: float) -> None:
        """A collision that the drawn run misses by over an object's width is left to the timeline."""
        kind, objects, frame = event
        boxes = self._boxes[list(objects), frame]
        low, high = boxes[:, :2].min(0) - 3 * self._line, boxes[:, 2:].max(0) + 3 * self._line
        if np.ptp(box_centers(boxes), axis=0).max() <= 2 * box_sizes(boxes).max():
            ImageDraw.Draw(image).rectangle((*low, *high), None, _LIGHT, self._line)
            text = f"{EVENT_NOUNS[kind]} {probability:.0%}"
            self._tag(image, (low[0] + high[0]) / 2, high[1] + self._em * 1.4, text, _LIGHT)

    def _trail(self, draw: ImageDraw.ImageDraw, slot: int, frame: int) -> None:
        """Solid where it was observed, and dashed where it is predicted."""
        centers = box_centers(self._boxes[slot])
        for past in range(max(frame - _TRAIL, 0), frame):
            if self._timeline.visible[slot, past] and not (self._timeline.predicted[slot, past] and past // 2 % 2):
                draw.line(centers[past : past + 2].ravel().tolist(), self._styles[slot].color, self._line + 1)

    def _tag(self, image: Image.Image, middle: float, bottom: float, text: str, color: str) -> None:
        """It moves up, past any tag in its way."""
        draw, width, height = ImageDraw.Draw(image), self._font.getlength(text) + 8, self._em * 1.35
        left, top = max(min(middle - width / 2, image.width - width), 0), max(min(bottom, image.height) - height, 0)
        for other_left, other_top, other_right in sorted(self._taken, key=lambda tag: -tag[1]):
            if left < other_right and other_left < left + width and abs(top - other_top) < height - 1 <= other_top:
                top = other_top - height
        self._taken.append((left, top, left + width))
        draw.rectangle((left, top, left + width, top + height), color)
        draw.text((left + 4, top + height / 2), text, _DARK, self._font, "lm")
