"""Tiny videos whose frames tell their own numbers."""

import fractions

import av
import numpy as np

from dcl_visa.io.video import joined, stream_video

SIZE = (48, 32)


def picture(number, size=SIZE):
    """Its left half tells its number. Its right half is noise, which gives each packet some length."""
    image = np.random.default_rng(number).integers(0, 256, (size[1], size[0], 3), np.uint8)
    image[:, : size[0] // 2] = 5 * number
    return image


def write(path, ticks=range(40), rate=25, codec="libx264", size=SIZE, rotation=0, audio_seconds=0, options=None):
    """Frame i is shown at ticks[i] / rate seconds."""
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate, options={"crf": "10"} if codec == "libx264" else {})
        stream.width, stream.height = size
        stream.pix_fmt = "yuv444p" if size[0] % 2 else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        if audio_seconds:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * audio_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode())
        for number, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(picture(number, size), "rgb24")
            frame.pts, frame.time_base = tick, fractions.Fraction(1, rate)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(source, fps=25, size=SIZE, max_frames=200, **more):
    return joined(stream_video(source, 7, fps=fps, size=size, max_seconds=max_frames / fps, **more))
