"""Encodes images and videos, for pages and overlays."""

import io
from collections.abc import Iterable
from fractions import Fraction

import av
from av.container import OutputContainer
from PIL import Image

from dcl_visa.io.decoding import Size

MP4_MARK = "Drawn by dcl-visa"  # Tells a file that may be overwritten from a user's video.
_BT601 = 6  # The matrix by which PyAV converts an image, as ITU-T H.273 numbers it.


def even_size(size: Size, longer_side: int | None = None) -> Size:
    """Scales a size to `longer_side`, if given, and rounds to the even sides that H.264 needs."""
    scale = longer_side / max(size) if longer_side else 1
    width, height = (2 * max(round(scale * side / 2), 1) for side in size)
    return width, height


def jpeg(image: Image.Image) -> bytes:
    image.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return buffer.getvalue()


def mp4(images: Iterable[Image.Image], size: Size, fps: float) -> bytes:
    with av.open(buffer := io.BytesIO(), "w", format="mp4") as container:
        container.metadata["comment"] = MP4_MARK
        stream = h264_stream(container, size, fps, {"crf": "24"})
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return buffer.getvalue()


def h264_stream(container: OutputContainer, size: Size, fps: float, options: dict[str, str]) -> av.VideoStream:
    """H.264, which every browser plays. A key frame every second keeps seeking quick."""
    options = {"preset": "veryfast", "g": str(max(round(fps), 1))} | options
    stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options, pix_fmt="yuv420p")
    stream.width, stream.height = size
    stream.codec_context.colorspace = _BT601  # Untagged, a large picture would be shown by BT.709's matrix.
    return stream
