"""A file that is cut short is named as such wherever its bytes show it, and a whole one never is."""

import av
import numpy as np
import pytest
from video_samples import picture, read, write

from dcl_visa.errors import InputError
from dcl_visa.io.video import measure_video

FORMATS = {  # The codecs of picture and sound, and the muxer's options.
    "a.ts": ("libx264", "mp2", {}),
    "a.m2ts": ("libx264", "ac3", {}),
    "a.mpg": ("mpeg1video", "mp2", {}),
    "a.vob": ("mpeg2video", "mp2", {}),
    "a.wmv": ("wmv2", "wmav2", {}),
    "a.flv": ("libx264", "aac", {}),
    "a.ogv": ("libvpx", "libopus", {"page_duration": "100000"}),
    "fragments.mp4": ("libx264", "aac", {"movflags": "frag_every_frame+empty_moov+skip_trailer"}),
    "live.webm": ("libvpx", "libopus", {"live": "1"}),
    "a.gif": ("gif", None, {}),
    "a.mjpeg": ("mjpeg", None, {}),
    "a.h264": ("libx264", None, {}),
}


def sample(folder, name, has_sound=True):
    """Twelve frames. The sound lasts twice as long."""
    codec, sound, options = FORMATS[name]
    with av.open(str(path := folder / name), "w", options=options) as container:
        layout = {"gif": "rgb8", "mjpeg": "yuvj420p"}.get(codec, "yuv420p")
        stream = container.add_stream(codec, 25, width=96, height=64, pix_fmt=layout)
        if sound and has_sound:
            audio = container.add_stream(sound, 48000, layout="mono", bit_rate=64000)
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 48000), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 48000, 0
            container.mux(audio.encode(silence) + audio.encode())
        for number in range(12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number, (96, 64)), "rgb24")))
        container.mux(stream.encode())
    return path


def packets(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size and packet.pos]


def assert_named(path, lengths):
    data = path.read_bytes()
    assert len(lengths) > 2
    for length in lengths:
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=f"{path.name} is.* cut short"):
            read(path)


@pytest.mark.parametrize("name", FORMATS)
def test_a_whole_file_is_read_even_with_padding_and_a_cut_one_is_named(tmp_path, name):
    data = (path := sample(tmp_path, name)).read_bytes()
    for padding in (b"\0" * 700, b""):
        path.write_bytes(data + padding)
        assert measure_video(path, 9)[1] == 12
    assert_named(path, [len(data) * tenths // 10 | 1 for tenths in range(2, 10)])


@pytest.mark.parametrize("name", ["a.flv", "a.ogv", "a.wmv"])
def test_a_cut_between_frames_is_named_where_the_format_marks_its_end(tmp_path, name):
    path = sample(tmp_path, name, has_sound=False)
    assert_named(path, sorted({start for start, _ in packets(path)}))


def test_a_transport_stream_cut_between_its_packets_shows_an_incomplete_frame(tmp_path):
    path = sample(tmp_path, "a.ts", has_sound=False)
    assert_named(path, [start + 188 * (size // 376) for start, size in packets(path)])


def test_a_cut_frame_that_decodes_is_named_where_its_length_is_stated(tmp_path):
    """HEVC's decoder makes up what is missing."""
    path = write(tmp_path / "a.ts", range(8), codec="libx265", size=(96, 64), options={"omit_video_pes_length": "0"})
    assert measure_video(path, 9)[1] == 8
    assert_named(path, [start + 188 * (size // 376) for start, size in packets(path)[1:] if size > 376])


def test_frames_lost_from_the_middle_of_a_transport_stream_are_named(tmp_path):
    data, starts = (path := sample(tmp_path, "a.ts", has_sound=False)).read_bytes(), packets(path)
    for start, stop in (starts[4][0], starts[6][0]), (starts[4][0] + 376, starts[4][0] + 752):
        path.write_bytes(data[:start] + data[stop:])
        with pytest.raises(InputError, match="damaged"):
            read(path)


@pytest.mark.parametrize("name", ["a.ts", "a.mpg"])
def test_streams_joined_end_to_end_play_one_after_the_other(tmp_path, name):
    once = read(path := sample(tmp_path, name, has_sound=False)).frames
    path.write_bytes(2 * path.read_bytes())
    np.testing.assert_array_equal(read(path).frames, np.concatenate([once, once]))
