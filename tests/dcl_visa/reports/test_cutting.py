"""A cut clip has the right frames, upright, and the right sound."""

import fractions

import av
import numpy as np
import pytest
from PIL import Image

from dcl_visa.errors import InputError
from dcl_visa.io.decoding import decode_frames
from dcl_visa.reports.cutting import cut_video


def recording(path, codec):
    """Six seconds from 3 s on. Frame n has the level 4n, and a tone sounds from 2.5 to 3 s."""
    with av.open(str(path), "w") as container:
        stream, audio = container.add_stream("libx264", 10), container.add_stream(codec, 44100, layout="mono")
        stream.width, stream.height, stream.pix_fmt = 33, 65, "yuv444p"
        times = np.arange(6 * 44100) / 44100
        tone = 0.5 * np.sin(2 * np.pi * 440 * times) * (abs(times - 2.75) < 0.25)
        sound = av.AudioFrame.from_ndarray(tone[None].astype(np.float32), "fltp", "mono")
        sound.sample_rate, sound.pts, sound.time_base = 44100, 3 * 44100, fractions.Fraction(1, 44100)
        packets = audio.encode(sound) + audio.encode()
        for number in range(60):
            frame = av.VideoFrame.from_image(Image.new("RGB", (33, 65), (4 * number,) * 3))
            frame.pts, frame.time_base = 30 + number, fractions.Fraction(1, 10)
            packets += stream.encode(frame)
        container.mux(sorted(packets + stream.encode(), key=lambda packet: packet.dts * packet.time_base))
    return path


@pytest.mark.parametrize(
    ("source", "codec", "target"), [("a.mp4", "aac", "b.mp4"), ("a.mkv", "flac", "b.MOV"), ("a.ts", "mp2", "b.mkv")]
)
def test_picture_and_sound_stay_together(tmp_path, source, codec, target):
    cut_video(recording(tmp_path / source, codec), 2, 4, tmp_path / target, 25)
    frames = list(decode_frames(tmp_path / target, 99, 25))
    assert [frame.pixels((2, 2)).mean() / 4 for frame in frames] == pytest.approx(range(20, 40), abs=0.7)
    assert frames[-1].end == pytest.approx(2, abs=0.01) and frames[0].size == (32, 64)
    with av.open(str(tmp_path / target)) as container:
        origin = container.streams.video[0].start_time * container.streams.video[0].time_base
        loud = [frame.time - origin for frame in container.decode(audio=0) if abs(frame.to_ndarray()).mean() > 0.1]
    assert (loud[0], loud[-1]) == pytest.approx((0.5, 0.98), abs=0.04)


def test_a_folder_of_frames_is_cut_and_a_moment_past_its_end_is_refused(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number in range(10):
        Image.new("RGB", (32, 32)).save(folder / f"{number}.png")
    cut_video(folder, 1, 1.01, tmp_path / "a.mp4", 5)
    assert len(list(decode_frames(tmp_path / "a.mp4", 99, 25))) == 1
    with pytest.raises(InputError, match="ends before 3 seconds"):
        cut_video(folder, 3, 4, tmp_path / "b.mp4", 5)
    assert not (tmp_path / "b.mp4").exists()
