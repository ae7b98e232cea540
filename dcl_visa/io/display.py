"""The picture that a player shows of a decoded frame: deinterlaced, with square pixels, and turned or mirrored."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from jaxtyping import UInt8

from dcl_visa.io.color import to_rgb

Size = tuple[int, int]  # Width and height.


class Display(NamedTuple):
    """How a video's stored frames are shown. The mirrorings follow the transposition."""

    pixel_aspect: float  # A stored pixel's width over its height.
    scaler: VideoReformatter
    peak: Callable[[], float]  # As `to_rgb` takes it.
    transposes: bool = False
    x_step: int = 1  # -1 mirrors.
    y_step: int = 1

    def following(self, frame: av.VideoFrame) -> "Display":
        """A display matrix holds until the next. It takes (x, y) to (ax + cy, bx + dy)."""
        # `frame.side_data` makes a cycle of references, which would keep the pixels until a garbage collection.
        if (matrix := SideDataContainer(frame).get("DISPLAYMATRIX")) is None:  # type: ignore[call-arg]
            return self
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        transposes = abs(b) + abs(c) > abs(a) + abs(d)
        x_step, y_step = (-1 if factor < 0 else 1 for factor in ((c, b) if transposes else (a, d)))
        return self._replace(transposes=transposes, x_step=x_step, y_step=y_step)

    def size(self, frame: av.VideoFrame) -> Size:
        """The stored rows keep their number, as in FFmpeg's player."""
        width = max(round(frame.width * self.pixel_aspect), 1)
        return (frame.height, width) if self.transposes else (width, frame.height)

    def pixels(self, frame: av.VideoFrame, size: Size) -> UInt8[np.ndarray, "H W 3"]:
        width, height = size[::-1] if self.transposes else size
        rgb = to_rgb(frame, width, height, self.scaler, self.peak)
        return (rgb.swapaxes(0, 1) if self.transposes else rgb)[:: self.y_step, :: self.x_step]


def deinterlaced(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """One frame for each given. Of an interlaced one, it shows the moment of the first field."""
    for (is_interlaced, *_), run in itertools.groupby(frames, _layout):
        if is_interlaced:
            yield from _filtered(run)
        else:
            yield from run


def _layout(frame: av.VideoFrame) -> tuple[bool, int, int, str]:
    """The filter needs a few rows and columns to work on."""
    return frame.interlaced_frame and min(frame.width, frame.height) >= 8, frame.width, frame.height, frame.format.name


def _filtered(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    first, graph = next(frames), av.filter.Graph()
    layout = f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base=1/25"
    source = graph.add("buffer", f"{layout}:colorspace={first.colorspace}:range={first.color_range}")
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
    graph.vpush(first)
    for frame in itertools.chain(frames, [None]):  # The filter runs one frame behind.
        graph.vpush(frame)
        yield graph.vpull()
