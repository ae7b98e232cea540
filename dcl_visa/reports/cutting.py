"""Cuts a stretch out of a video, with its sound, as a clip that any player shows."""

import io
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction

import av
import numpy as np
from jaxtyping import Float

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.decoding import CLOCK_JUMP, decode_frames, opened
from dcl_visa.reports.media import even_size, h264_stream

_FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
_MARK = "Cut by dcl-visa"  # Tells a file that may be overwritten from a user's video.
_TICK = Fraction(1, 90_000)
_RATE = 48_000  # Samples a second.
_JITTER = 0.03  # Seconds. Containers round their times, and sound that followed those would click.


def check_cut(target: files.PathLike | None, others: Iterable[files.PathLike | None]) -> None:
    """Refuses a target that cannot or must not be written. `others` are the inputs and the other outputs."""
    if target is not None:
        if os.path.splitext(target)[1].lower() not in _FORMATS:
            raise InputError(f"The clip cannot go to {target}. End its name with one of {', '.join(_FORMATS)}.")
        files.check_target(target, others, _MARK.encode())


def cut_video(source: files.PathLike, start: float, end: float, target: files.PathLike, folder_fps: float) -> None:
    """Encodes the stretch anew, in H.264 and AAC, since a copy could start only at a key frame.

    Args:
        source: A video file, or a folder of frames.
        start: In seconds after its first frame.
        end: The same.
        target: The file to write.
        folder_fps: The frame rate of a folder.
    """
    check_cut(target, [source])
    if not 0 <= start < end < np.inf:
        raise InputError(f"No clip can run from {start:g} to {end:g} seconds. Give a start from 0 on, and a later end.")
    sound = None if os.path.isdir(source) else _sound(os.fspath(source), start, end)
    with av.open(buffer := io.BytesIO(), "w", format=_FORMATS[os.path.splitext(target)[1].lower()]) as container:
        container.metadata["comment"] = _MARK
        stream, last = None, -1
        for frame in decode_frames(source, np.inf, folder_fps):
            if frame.start >= end - 1e-4 and stream:
                break
            if frame.end <= start + 1e-4 or (tick := round(max(frame.start - start, 0) / _TICK)) <= last:
                continue
            if not stream:
                rate = 1 / max(frame.end - frame.start, 1e-3)
                stream = h264_stream(container, even_size(frame.size), rate, {"crf": "20", "bf": "0"})
                stream.codec_context.time_base = _TICK
                audio = None if sound is None else container.add_stream("aac", _RATE, layout="stereo")
            picture = av.VideoFrame.from_ndarray(frame.pixels((stream.width, stream.height)), "rgb24")
            picture.pts, picture.time_base, last = tick, _TICK, tick
            container.mux(stream.encode(picture))
        if not stream:
            raise InputError(f"{source} ends before {start:g} seconds. Give a moment within it.")
        container.mux(stream.encode())
        if audio and sound is not None:
            samples = av.AudioFrame.from_ndarray(sound, "fltp", "stereo")
            samples.sample_rate, samples.pts, samples.time_base = _RATE, 0, Fraction(1, _RATE)
            container.mux([*audio.encode(samples), *audio.encode()])
    files.write_bytes(target, buffer.getvalue())


def _sound(source: str, start: float, end: float) -> Float[np.ndarray, "2 S"] | None:
    """The first sound track, with silence wherever it has none."""
    with opened(source) as (container, video):
        if not container.streams.audio or container.streams.audio[0].codec_context is None:
            return None
        origin = next((frame.time or 0 for frame in container.decode(video)), 0)
    sound = np.zeros((2, max(round((end - start) * _RATE), 1)), np.float32)
    with opened(source) as (container, _):
        for time, samples in _timed(container.decode(audio=0), origin, container.format.name in ("mpeg", "mpegts")):
            if (first := round((time - start) * _RATE)) >= sound.shape[1]:
                break
            kept = samples[:, max(-first, 0) : sound.shape[1] - first]
            sound[:, max(first, 0) : max(first, 0) + kept.shape[1]] = kept
    return sound


def _timed(
    frames: Iterable[av.AudioFrame], origin: float, is_joinable: bool
) -> Iterator[tuple[float, Float[np.ndarray, "2 s"]]]:
    """Stereo samples, each run with its time in the video. Where streams were joined, the clock starts anew."""
    time, form = None, None
    for frame in frames:
        if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):
            resampler = av.AudioResampler("fltp", "stereo", _RATE)
        stated = (time or 0) if frame.time is None else frame.time - origin
        if time is not None and is_joinable and not -1 < stated - time < CLOCK_JUMP:
            origin, stated = origin + stated - time, time
        time = stated if time is None or abs(stated - time) > _JITTER else time
        frame.pts = None
        for part in resampler.resample(frame):
            yield time, part.to_ndarray()
            time += part.samples / _RATE
