"""Reads a video, upright, at a model's own frame rate and size."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Iterator
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from etils import epath
from jaxtyping import Int, UInt8
from PIL import Image, ImageOps

from dcl_visa import files
from dcl_visa.errors import InputError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
_HEADER_SLACK = 1.5  # In frames. A header rounds its duration, and may or may not count the last frame's.


@dataclasses.dataclass(frozen=True)
class Video:
    frames: UInt8[np.ndarray, "T H W 3"]
    source_frames: Int[np.ndarray, " T"]  # Each frame's number in the file or folder, counted from 0.
    source_size: tuple[int, int]  # The source's width and height, upright.


def read_video(source: files.PathLike | bytes, *, fps: float, size: tuple[int, int], max_frames: int) -> Video:
    """Reads a video file, its bytes, or a folder of frames, which is taken to be at `fps` already.

    Frame t is the source's frame nearest to t / fps seconds after its first, stretched to `size` (width, height).
    A cut file is refused if its header shows the loss; a Matroska file that lacks only its last few frames may pass.
    """
    if isinstance(source, bytes):
        return _read_file(io.BytesIO(source), "The video", fps, size, max_frames)
    if epath.Path(source).is_dir():
        return _read_folder(epath.Path(source), fps, size, max_frames)
    with files.reading(source) as file:
        return _read_file(file, str(source), fps, size, max_frames)


def _too_long(name: str, fps: float, max_frames: int) -> InputError:
    return InputError(
        f"{name} is longer than the limit of {max_frames / fps:g} seconds ({max_frames} frames at {fps:g} a second). "
        "Cut it into shorter clips."
    )


def _damaged(name: str, cause: object) -> InputError:
    return InputError(f"{name} is cut short or damaged ({cause}). Copy or download it again.")


def _read_folder(folder: epath.Path, fps: float, size: tuple[int, int], max_frames: int) -> Video:
    paths = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    if not paths:
        raise InputError(f"{folder} holds no frames ({', '.join(IMAGE_SUFFIXES)}). Give a video or its frames' folder.")
    if len(paths) > max_frames:
        raise _too_long(str(folder), fps, max_frames)
    paths.sort(key=lambda path: ([int(digits) for digits in re.findall(r"\d+", path.stem)], path.name))
    frames, source_size = [], None
    for path in paths:
        with files.reading(path) as file:
            try:
                image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
                raise _damaged(str(path), "it does not decode as an image") from None
        source_size = source_size or image.size
        if image.size != source_size:
            raise InputError(f"{path} differs in size from {paths[0].name}. Keep one video's frames in a folder.")
        frames.append(np.asarray(image.resize(size, Image.Resampling.BILINEAR)))
    return Video(np.stack(frames), np.arange(len(frames)), image.size)


def _read_file(file: IO[bytes], name: str, fps: float, size: tuple[int, int], max_frames: int) -> Video:
    if not file.read(1):
        raise InputError(f"{name} is empty. Copy or download it again.")
    file.seek(0)
    try:
        # A playlist is not a video: with no protocol allowed, FFmpeg opens nothing that the file refers to.
        container = av.open(file, "r", container_options={"protocol_whitelist": "none"}, metadata_errors="ignore")
    except (av.FFmpegError, OSError):
        raise InputError(f"{name} is not a video, or is cut short. Give a whole video file, such as an MP4.") from None
    with container:
        stream = _video_stream(container, name)
        if (_stream_seconds(container, stream) or 0) * fps > max_frames + _HEADER_SLACK:
            raise _too_long(name, fps, max_frames)
        reformatter = VideoReformatter()
        frames: list[np.ndarray] = []
        numbers: list[int] = []
        try:
            for number, frame, count in _resample(_decode(container, stream, name), fps):
                if len(frames) + count > max_frames:
                    raise _too_long(name, fps, max_frames)
                image, source_size = _upright(frame, size, reformatter)
                frames += [image] * count
                numbers += [number] * count
        except av.FFmpegError as error:
            raise _damaged(name, error.strerror) from None
    if not frames:
        raise _damaged(name, "no frame decodes")
    return Video(np.stack(frames), np.array(numbers), source_size)


def _video_stream(container: InputContainer, name: str) -> av.VideoStream:
    # FFmpeg offers an audio file's cover art, and any text file, as video.
    if container.format.name != "tty":
        for stream in container.streams.video:
            if not stream.disposition & av.stream.Disposition.attached_pic:
                return stream
    raise InputError(f"{name} has no video track. Give a video file, such as an MP4.")


def _stream_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    """The length that the header promises for the video track, where it promises one."""
    if container.format.name == "avi" and stream.time_base:  # FFmpeg scales a cut AVI's duration to what is left.
        return float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    with contextlib.suppress(KeyError, ValueError):  # Matroska's tag gives the track's end, not its length.
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * (stream.time_base or 0))
    return None


def _decode(
    container: InputContainer, stream: av.VideoStream, name: str
) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """Yields each frame with its start and end, in seconds after the first frame."""
    if container.size and any(entry.pos + entry.size > container.size for entry in stream.index_entries):
        raise _damaged(name, "its header lists frames past its end")
    is_avi = container.format.name == "avi"  # It stores decoding times alone: FFmpeg's others are guesses.
    period = 1 / float(stream.guessed_rate or stream.average_rate or 25)
    tick = float(stream.time_base or period)
    origin, end, packets = None, 0.0, 0
    for packet in container.demux(stream):
        packets += packet.size > 0
        if packet.is_corrupt:
            raise _damaged(name, f"a frame after {end:.2f} s is incomplete")
        for frame in packet.decode():
            if frame.is_corrupt:
                raise _damaged(name, f"the frame at {end:.2f} s does not decode")
            stamp = frame.dts if is_avi else frame.pts
            origin = stamp if origin is None else origin
            start = end if stamp is None or origin is None else (stamp - origin) * tick
            end = start + (frame.duration * tick if frame.duration and not is_avi else period)
            yield frame, start, end
    # Neither sign is enough alone: an edit list drops packets, and a variable rate blurs the duration.
    all_packets_read = 0 < stream.frames <= packets
    promised = _stream_seconds(container, stream)
    if promised and not all_packets_read and end < promised - (0.5 if is_avi else _HEADER_SLACK) * period:
        raise _damaged(name, f"it holds {end:.2f} s of the {promised:.2f} s that its header promises")


def _resample(
    frames: Iterator[tuple[av.VideoFrame, float, float]], fps: float
) -> Iterator[tuple[int, av.VideoFrame, int]]:
    """Yields the frames that are nearest to some tick of the new rate, with their numbers and counts of ticks."""
    first = next(frames, None)
    if first is None:
        return
    held, held_start, held_end = first
    number = ticks = 0
    for frame, start, end in frames:
        # A tick that lies midway, up to rounding, goes to the earlier frame.
        count = int((held_start + start) / 2 * fps + 1e-6) + 1 - ticks
        if count > 0:
            yield number, held, count
            ticks += count
        held, held_start, held_end, number = frame, start, end, number + 1
    if (count := max(round(held_end * fps), 1) - ticks) > 0:
        yield number, held, count


def _upright(
    frame: av.VideoFrame, size: tuple[int, int], reformatter: VideoReformatter
) -> tuple[UInt8[np.ndarray, "H W 3"], tuple[int, int]]:
    """The frame's pixels at `size`, and its own upright size."""
    turns = round(frame.rotation / 90) % 4
    width, height = size[::-1] if turns % 2 else size
    image = reformatter.reformat(frame, width, height, "rgb24").to_ndarray()
    return np.rot90(image, turns), (frame.height, frame.width) if turns % 2 else (frame.width, frame.height)
