import wave

import av
import numpy as np
import pytest
from PIL import Image
from video_samples import SIZE, picture, read, write

from dcl_visa.errors import InputError
from dcl_visa.io.video import measure_video

FASTSTART = {"movflags": "faststart"}  # The header goes first, so a cut file still opens.


def numbers(video):
    return np.round(video.frames[:, :, :8].mean(axis=(1, 2, 3)) / 5).astype(int).tolist()


def decoded(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


@pytest.mark.parametrize("name", ["a clip é.mp4", "a.mkv", "a.avi", "a.ts"])
@pytest.mark.parametrize("length", [1, 40])
def test_with_no_resampling_it_equals_plain_decoding(tmp_path, name, length):
    path = write(tmp_path / name, range(length))
    for source in (path, str(path)):
        video = read(source, max_frames=length)
        np.testing.assert_array_equal(video.frames, decoded(path))
        assert video.source_frames.tolist() == list(range(length)) and video.source_size == SIZE


@pytest.mark.parametrize("rate", [10, 24, 30, 50])
def test_each_frame_is_the_nearest_in_time(tmp_path, rate):
    video = read(write(tmp_path / "a.mp4", rate=rate), size=(24, 16))
    assert video.frames.shape == (round(40 / rate * 25), 16, 24, 3) and video.source_size == SIZE
    wanted = np.minimum(np.arange(len(video.frames)) * rate / 25, 39)
    assert np.abs(video.source_frames - wanted).max() <= 0.5
    assert numbers(video) == video.source_frames.tolist()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_a_late_start_an_odd_size_and_longer_audio(tmp_path, name):
    ticks = [*range(50, 60), *range(60, 90, 3), *range(90, 100)]
    video = read(write(tmp_path / name, ticks, size=(49, 33), audio_seconds=9), max_frames=50)
    assert numbers(video) == [np.abs(np.array(ticks) - tick).argmin() for tick in range(50, 100)]
    assert video.source_size == (49, 33)


def test_a_clip_trimmed_by_an_edit_list_is_whole(tmp_path):
    assert numbers(read(write(tmp_path / "a.mp4", range(-10, 30)))) == list(range(10, 40))


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotation_tag_is_applied(tmp_path, turns):
    path = write(tmp_path / "a.mp4", range(2), rotation=90 * turns)  # Counter-clockwise, as np.rot90 is.
    upright = SIZE[::-1] if turns % 2 else SIZE
    video = read(path, size=upright)
    np.testing.assert_array_equal(video.frames, np.rot90(decoded(path), turns, axes=(1, 2)))
    assert video.source_size == upright


def test_a_folder_is_read_in_numeric_order(tmp_path):
    for number in range(1, 13):
        Image.fromarray(picture(number)).save(tmp_path / f"frame_{number}.{'PNG' if number % 2 else 'png'}")
    (tmp_path / "notes.txt").write_text("not a frame")
    (tmp_path / "._frame_1.png").write_text("macOS metadata")
    video = read(tmp_path, size=(24, 16))
    assert numbers(video) == list(range(1, 13)) and video.source_frames.tolist() == list(range(12))
    assert video.frames.shape == (12, 16, 24, 3) and video.source_size == SIZE

    with pytest.raises(InputError, match="longer than the limit"):
        read(tmp_path, max_frames=11)
    Image.new("RGB", (8, 8)).save(tmp_path / "frame_13.png")
    with pytest.raises(InputError, match=r"frame_13\.png differs in size"):
        read(tmp_path)
    (tmp_path / "frame_3.PNG").write_bytes((tmp_path / "frame_3.PNG").read_bytes()[:200])
    with pytest.raises(InputError, match=r"frame_3\.PNG is cut short"):
        read(tmp_path)


def test_frames_may_count_from_0_or_1_and_have_any_rate_but_none_may_be_missing_or_stray(tmp_path):
    for first in (0, 1):
        (folder := tmp_path / str(first)).mkdir()
        for number in range(12):
            Image.fromarray(picture(number)).save(folder / f"{number + first}.png")
        assert numbers(read(folder, folder_fps=50)) == [0, 2, 4, 6, 8, 10]
    assert measure_video(folder, 9, folder_fps=4) == (3, 12)
    (folder / "5.png").rename(folder / "cover.png")
    with pytest.raises(InputError, match=r"cover\.png has no number"):
        read(folder)
    (folder / "cover.png").unlink()
    with pytest.raises(InputError, match=r"lacks the frames between 4\.png and 6\.png"):
        read(folder)


def test_what_is_no_video_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no frames"):
        read(tmp_path)
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("Not a video.\n" * 500)
    (tmp_path / "notes.txt").write_text("Not a video.\n" * 500)
    (tmp_path / "list.mp4").write_text(f"ffconcat version 1.0\nfile {write(tmp_path / 'a.mp4').name}\n")
    with wave.open(str(tmp_path / "sound.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    for name, message in {
        "absent.mp4": "no such file",
        "empty.mp4": "is empty",
        "text.mp4": "not a video",
        "list.mp4": "not a video",
        "notes.txt": "no video track",
        "sound.wav": "no video track",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{message}"):
            read(tmp_path / name)


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("a.mp4", FASTSTART), ("a.mkv", {}), ("a.avi", {})])
def test_a_cut_file_is_refused(tmp_path, name, options):
    path = write(tmp_path / name, options=options)
    data = path.read_bytes()
    with av.open(str(path)) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    for length in [20, *starts, *(start + 30 for start in starts)]:
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="cut short"):
            read(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.h264"])  # The second has no header that tells its length.
def test_a_long_video_is_refused(tmp_path, name):
    for limit in (10, 39):
        with pytest.raises(InputError, match=f"longer than the limit of {limit / 25} seconds"):
            read(write(tmp_path / name), max_frames=limit)


def test_a_real_video_equals_plain_decoding(real_data):
    path = real_data / "clevrer" / "videos" / "video_00000.mp4"
    np.testing.assert_array_equal(read(path, size=(480, 320)).frames, decoded(path))
