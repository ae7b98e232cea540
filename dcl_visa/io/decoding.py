"""The frames of a video file or a folder, with their times. Damage is refused."""

import contextlib
import functools
import itertools
import re
import statistics
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from etils import epath
from jaxtyping import UInt8
from PIL import Image, ImageOps

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.catalog import IMAGE_SUFFIXES
from dcl_visa.io.color import peak_nits
from dcl_visa.io.display import Display, Size, deinterlaced
from dcl_visa.io.truncation import is_cut_short

MAX_SIDE = 8192  # Pixels.
_HEADER_SLACK = 1.5  # In frames. A header rounds its duration, and may or may not count the last frame's.
# FFmpeg estimates these formats' durations from the file itself, or gives the longest track's.
_NO_PROMISED_DURATION = "asf", "mpeg", "mpegts", "mpegvideo", "ogg"
CLOCK_JUMP = 10.0  # Seconds. A longer step forward is a new clock, as the ffmpeg command takes it.
_REORDERED_FRAMES = 16  # A decoder holds back at most so many.
_PEAK_FRAMES = 300  # An HDR video's peak is sought in every fourth of these, and in the key frames.
# A tag need not be UTF-8. PyAV 19 reads any, and has dropped the option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}


class Frame(NamedTuple):
    """One frame, whose pixels are converted only on demand. Times are in seconds after the first frame's start."""

    start: float
    end: float
    size: Size  # As a player shows it.
    pixels: Callable[[Size], UInt8[np.ndarray, "H W 3"]]  # The same picture, stretched to a size.


def decode_frames(source: files.PathLike, max_seconds: float, folder_fps: float) -> Iterator[Frame]:
    """Decodes a video, and raises an InputError where it finds damage.

    Args:
        source: A video file, or a folder of numbered images.
        max_seconds: The longest video allowed.
        folder_fps: The frame rate of a folder.

    Yields:
        At least one frame, in the order of display.
    """
    name, path, frame = str(source), epath.Path(source), None
    for frame in _folder(path, max_seconds, folder_fps) if path.is_dir() else _file(name, max_seconds):
        if (frame.start + frame.end) / 2 > max_seconds:
            raise _too_long(name, max_seconds)
        if max(frame.size) > MAX_SIDE:
            raise InputError(f"{name} has frames over the limit of {MAX_SIDE} pixels a side. Scale it down.")
        yield frame
    if frame is None:
        raise _damaged(name, "no frame decodes")


def stated_seconds(source: files.PathLike) -> float:
    """The length by the file's header, or 0 if there is none. It is good enough for a progress bar."""
    if epath.Path(source).is_dir():
        return 0
    with opened(str(source)) as (container, stream):
        return _stream_seconds(container, stream) or 0


def _too_long(name: str, max_seconds: float) -> InputError:
    return InputError(f"{name} is longer than the limit of {max_seconds:g} seconds. Cut it into shorter clips.")


def _damaged(name: object, cause: object) -> InputError:
    return InputError(f"{name} is cut short or damaged ({cause}). Copy or download it again.")


def _folder(folder: epath.Path, max_seconds: float, fps: float) -> Iterator[Frame]:
    if not 0 < fps < np.inf:
        raise InputError(f"The frames in {folder} cannot play at {fps:g} a second. Give a rate above 0.")
    paths = _in_order(folder)
    if (len(paths) - 0.5) / fps > max_seconds:
        raise _too_long(str(folder), max_seconds)
    size = None
    for number, path in enumerate(paths):
        with files.reading(path) as file:
            try:
                image = ImageOps.exif_transpose(Image.open(file))
                if image.mode.startswith("I"):  # Pillow would clip 16-bit gray to white.
                    image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
                image = image.convert("RGB")
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
                raise _damaged(path, "it does not decode as an image") from None
        if image.size != (size := size or image.size):
            raise InputError(f"{path} differs in size from {paths[0].name}. Keep one video's frames in a folder.")
        yield Frame(number / fps, (number + 1) / fps, size, functools.partial(_resized, image))


def _resized(image: Image.Image, size: Size) -> UInt8[np.ndarray, "H W 3"]:
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC))


def _in_order(folder: epath.Path) -> list[epath.Path]:
    """By the numbers in their names. A stray, doubled or missing frame would look like a sudden acceleration."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != "."]
    if not paths:
        raise InputError(f"{folder} holds no frames ({', '.join(IMAGE_SUFFIXES)}). Give a video or its frames' folder.")
    numbers = {path: [int(digits) for digits in re.findall(r"\d+", path.stem)] for path in paths}
    paths.sort(key=lambda path: (numbers[path], path.name))
    pairs = [(one, other) for one, other in itertools.pairwise(paths) if numbers[other]]
    for one, other in pairs:
        if not numbers[one] or numbers[one] == numbers[other]:
            raise InputError(f"{one} has no number of its own among the frames. Remove it, or number the frames.")
    steps = [numbers[other][-1] - numbers[one][-1] for one, other in pairs]
    usual = statistics.median_low(steps or [0])
    for (one, other), step in zip(pairs, steps, strict=True):
        if step > 1.75 * usual > 0:
            raise InputError(f"{folder} lacks the frames between {one.name} and {other.name}. Add them, or renumber.")
    return paths


def _file(name: str, max_seconds: float) -> Iterator[Frame]:
    with opened(name) as (container, stream):
        if (_stream_seconds(container, stream) or 0) > max_seconds + _HEADER_SLACK * _period(stream):
            raise _too_long(name, max_seconds)
        aspect, peak = float(stream.sample_aspect_ratio or 1), functools.cache(lambda: _peak(name))
        display = Display(aspect, VideoReformatter(), peak)
        for frame in deinterlaced(_decode(container, stream, name)):
            display, (start, end) = display.following(frame), cast(tuple[float, float], frame.opaque)
            yield Frame(start, end, display.size(frame), functools.partial(display.pixels, frame))


@contextlib.contextmanager
def opened(name: str) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """A video file, with its video track."""
    with files.reading(name) as file:
        if not file.read(1):
            raise InputError(f"{name} is empty. Copy or download it again.")
        file.seek(0)
        try:
            # A playlist is not a video: with no protocol allowed, FFmpeg opens nothing that the file refers to.
            container = av.open(file, "r", container_options={"protocol_whitelist": "none"}, **_ANY_TAGS)
        except (av.FFmpegError, OSError, ValueError):
            raise InputError(f"{name} is not a video, or is cut short. Give a whole video file.") from None
        with container:
            if is_cut_short(file, container.format.name):
                raise _damaged(name, "it stops in the middle of its data")
            try:
                yield container, _video_stream(container, name)
            except av.FFmpegError as error:
                raise _damaged(name, error.strerror) from None


def _peak(name: str) -> float:
    def frames() -> Iterator[av.VideoFrame]:
        with opened(name) as (container, stream):
            for number, frame in enumerate(container.decode(stream)):
                if number == _PEAK_FRAMES:
                    stream.codec_context.skip_frame = "NONKEY"
                if number % 4 == 0 or frame.key_frame:
                    yield frame

    return peak_nits(frames())


def _video_stream(container: InputContainer, name: str) -> av.VideoStream:
    # FFmpeg offers an audio file's cover art, and any text file, as video.
    if container.format.name != "tty":
        for stream in container.streams.video:
            if not stream.disposition & av.stream.Disposition.attached_pic:
                if stream.codec_context is None:
                    raise _damaged(name, "its codec is unknown")
                return stream
    raise InputError(f"{name} has no video track. Give a video file, such as an MP4.")


def _period(stream: av.VideoStream) -> float:
    return 1 / float(stream.guessed_rate or stream.average_rate or 25)


def _stream_seconds(container: InputContainer, stream: av.VideoStream) -> float | None:
    """The length that the header promises for the video track, where it promises one."""
    if container.format.name in _NO_PROMISED_DURATION:
        return None
    if container.format.name == "avi" and stream.time_base:  # FFmpeg scales a cut AVI's duration to what is left.
        return float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    with contextlib.suppress(KeyError, ValueError):  # Matroska's tag gives the track's end, not its length.
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds - float((stream.start_time or 0) * (stream.time_base or 0))
    return None


def _decode(container: InputContainer, stream: av.VideoStream, name: str) -> Iterator[av.VideoFrame]:
    """Each frame's `opaque` holds its start and end, which filters pass on."""
    if container.size and any(entry.pos + entry.size > container.size for entry in stream.index_entries):
        raise _damaged(name, "its header lists frames past its end")
    is_avi = container.format.name == "avi"  # It stores decoding times alone: FFmpeg's others are guesses.
    # MPEG's streams may be joined end to end. The clock then starts anew, and so does the count of packets, whose break
    # FFmpeg takes for a loss. A true loss spoils a frame, or leaves a gap in time.
    is_joinable = container.format.name in ("mpeg", "mpegts")
    period = _period(stream)
    tick = float(stream.time_base or period)
    origin: float | None = None
    end, packets, flagged_at = 0.0, 0, -np.inf  # The last counts packets.
    for packet in container.demux(stream):
        packets += packet.size > 0
        if packet.is_corrupt:
            flagged_at = packets
            if not is_joinable:
                raise _damaged(name, f"a frame after {end:.2f} s is incomplete")
        for frame in packet.decode():
            if frame.is_corrupt:
                raise _damaged(name, f"the frame at {end:.2f} s does not decode")
            stamp = frame.dts if is_avi else frame.pts
            origin = stamp if origin is None else origin
            start = end if stamp is None or origin is None else (stamp - origin) * tick
            if is_joinable and stamp is not None and not -_HEADER_SLACK * period < start - end < CLOCK_JUMP:
                origin, start = stamp - end / tick, end
            if start - end > period / 2 and packets - flagged_at <= _REORDERED_FRAMES:
                raise _damaged(name, f"frames are missing after {end:.2f} s")
            end = start + (frame.duration * tick if frame.duration and not is_avi else period)
            frame.opaque = start, end
            yield frame
    if packets - flagged_at <= 1:  # FFmpeg's parser flags the packet before the one that is cut.
        raise _damaged(name, "its last frame is incomplete")
    # Neither sign is enough alone: an edit list drops packets, and a variable rate blurs the duration.
    all_packets_read = 0 < stream.frames <= packets
    promised = _stream_seconds(container, stream)
    if promised and not all_packets_read and end < promised - (0.5 if is_avi else _HEADER_SLACK) * period:
        raise _damaged(name, f"it holds {end:.2f} s of the {promised:.2f} s that its header promises")
