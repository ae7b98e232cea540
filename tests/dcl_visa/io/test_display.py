"""A video reads as the picture that a player shows, however it is stored."""

import itertools
from fractions import Fraction

import av
import numpy as np
import pytest
from video_samples import SIZE, picture, read, write

from dcl_visa.io.video import measure_video

# CLEVRER's eight colours, its floor, and black and white.
COLORS = np.array(
    [
        *((87, 87, 87), (173, 35, 35), (42, 75, 215), (29, 105, 20), (129, 74, 25), (129, 38, 192), (41, 208, 208)),
        *((255, 238, 51), (132, 132, 132), (0, 0, 0), (255, 255, 255)),
    ]
)
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]])  # BT.2087.
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # Red's and blue's shares of luma.
PQ = {"color_trc": 16, "color_primaries": 9, "colorspace": 9}
HLG = PQ | {"color_trc": 18}


def ycbcr(rgb, shares):
    luma = rgb @ [shares[0], 1 - sum(shares), shares[1]]
    return np.stack([luma, (rgb[:, 2] - luma) / (2 - 2 * shares[1]), (rgb[:, 0] - luma) / (2 - 2 * shares[0])], -1)


def pq(nits):
    power = (nits / 10000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000 + 1e-12)[:, None] ** (-1 / 6)
    return np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.17883277 * np.log(abs(12 * scene - 0.28466892)) + 0.55991073)


def wide(colors):
    return (colors / 255) ** 2.4 @ BT709_TO_BT2020.T


def shown(folder, *signals, height=16, **tags):
    """Stores each signal as a frame of stripes, in 10 bits and without loss. Gives each frame's colours as read."""
    width, is_full = 16 * len(signals[0]), tags.get("color_range") == 2
    with av.open(str(path := folder / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=width, height=height, pix_fmt="yuv444p10le")
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for signal in signals:
            codes = signal * 1023 + [0, 512, 512] if is_full else signal * [876, 896, 896] + [64, 512, 512]
            frame = av.VideoFrame(width, height, "yuv444p10le")
            for plane, row in zip(frame.planes, codes.round().clip(0, 1023).T.repeat(16, 1), strict=True):
                np.frombuffer(plane, np.uint16).reshape(-1, plane.line_size // 2)[:, :width] = row
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return read(path, size=(width, 16)).frames[:, 8, 8::16].astype(int)


def assert_shows(found, expected):
    """Near black, a small step in light is a large one in value."""
    np.testing.assert_allclose(found[0], expected, atol=4)


@pytest.mark.parametrize("color_range", [1, 2])
@pytest.mark.parametrize(
    ("matrix", "shares"),
    [(1, BT709), (2, BT601), (4, (0.3, 0.11)), (5, BT601), (6, BT601), (7, (0.212, 0.087)), (9, BT2020), (12, BT709)],
)
def test_a_tagged_matrix_and_range_are_followed(tmp_path, matrix, shares, color_range):
    tags = {"colorspace": matrix, "color_range": color_range, "color_primaries": 1}
    assert_shows(shown(tmp_path, ycbcr(COLORS / 255, shares), **tags), COLORS)


@pytest.mark.parametrize("color_range", [1, 2])
def test_ycgco_is_read(tmp_path, color_range):
    signal = COLORS / 255 @ np.array([[1, 2, 1], [-1, 2, -1], [2, 0, -2]]).T / 4
    assert_shows(shown(tmp_path, signal, colorspace=8, color_range=color_range), COLORS)


def test_constant_luminance_and_ictcp_are_read(tmp_path):
    luma, (red, _, blue) = (wide(COLORS) @ [0.2627, 0.678, 0.0593]) ** (1 / 2.4), wide(COLORS).T ** (1 / 2.4)
    chroma = (blue - luma) / np.where(blue < luma, 1.9404, 1.5816), (red - luma) / np.where(red < luma, 1.7184, 0.9936)
    assert_shows(shown(tmp_path, np.stack([luma, *chroma], -1), colorspace=10, color_primaries=9), COLORS)
    cones = pq(203 * wide(COLORS) @ np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]).T / 4096)
    signal = cones @ np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]).T / 4096
    assert_shows(shown(tmp_path, signal, **PQ | {"colorspace": 14}), COLORS)


@pytest.mark.parametrize("tag", ["colorspace", "color_trc", "color_primaries"])
def test_every_tag_gives_a_picture(tmp_path, tag):
    for value in range(1, {"colorspace": 18, "color_trc": 19, "color_primaries": 13}[tag]):
        black, white = shown(tmp_path, ycbcr(COLORS[-2:] / 255, BT601), **{tag: value})[0]
        assert black.max() < 3 and white.min() > 250, value


def test_untagged_hd_is_bt709(tmp_path):
    assert_shows(shown(tmp_path, ycbcr(COLORS / 255, BT709), height=720), COLORS)


def test_a_wide_gamut_is_converted(tmp_path):
    assert_shows(shown(tmp_path, ycbcr(wide(COLORS) ** (1 / 2.4), BT2020), colorspace=9, color_primaries=9), COLORS)


@pytest.mark.parametrize("white", [100, 203])
@pytest.mark.parametrize(("curve", "tags"), [(pq, PQ), (hlg, HLG)])
def test_an_hdr_copy_gives_the_original_s_colours(tmp_path, curve, tags, white):
    assert_shows(shown(tmp_path, ycbcr(curve(white * wide(COLORS)), BT2020), **tags), COLORS)


def test_highlights_are_rolled_off_by_one_curve_for_the_whole_video(tmp_path):
    dim, bright = (ycbcr(pq(np.outer([0, 20, 150, 203, 400, last], [1, 1, 1])), BT2020) for last in (20, 1000))
    grays = shown(tmp_path, *[dim] * 4, bright, **PQ)[..., 1]
    assert (grays[:, :-1] == grays[0, :-1]).all() and (np.diff(grays[-1]) > 5).all()
    assert grays[-1, [1, -1]] == pytest.approx([255 * (20 / 203) ** (1 / 2.4), 255], abs=1)


def stored(path, images, prepare, codec="libx264", options=None):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 25, options or {}, pix_fmt="yuv420p")
        stream.height, stream.width = images[0].shape[:2]
        prepare(stream)
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(("turns", "mirrors"), list(itertools.product(range(4), [False, True])))
def test_all_eight_orientations_are_shown(tmp_path, turns, mirrors):
    plain = read(stored(tmp_path / "a.mp4", [picture(9)] * 2, lambda _: None)).frames
    expected = np.rot90(plain, turns, (1, 2))[:, :, :: -1 if mirrors else 1]
    path = stored(tmp_path / "b.mp4", [picture(9)] * 2, lambda stream: stream.set_display_rotation(90 * turns, mirrors))
    video = read(path, size=lambda size: size)
    np.testing.assert_array_equal(video.frames, expected)
    assert video.source_size == expected.shape[2:0:-1]


@pytest.mark.parametrize(
    ("name", "degrees", "size"), [("a.mp4", 0, (72, 32)), ("a.mp4", 90, (32, 72)), ("a.mkv", 0, (72, 32))]
)
def test_non_square_pixels_give_the_displayed_size(tmp_path, name, degrees, size):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(degrees)

    video = read(stored(tmp_path / name, [picture(9)], prepare), size=lambda size: size)
    assert video.source_size == size == video.frames.shape[2:0:-1]


def test_an_interlaced_video_shows_no_combs(tmp_path):
    images = np.zeros((6, 64, 128, 3), np.uint8)
    for number, field in itertools.product(range(6), range(2)):
        images[number, 1 - field :: 2, 16 * number + 8 * field :][:, :16] = 200
    options = {"flags": "+ildct+ilme", "x264-params": "bff=1", "crf": "5"}
    video = read(stored(tmp_path / "a.mp4", images, lambda _: None, options=options), size=(128, 64))
    assert video.source_frames.tolist() == list(range(6))
    first_fields = images[:, 1::2].repeat(2, 1).astype(int)
    assert np.abs(video.frames - first_fields).mean() < np.abs(images - first_fields).mean() / 4


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_title_in_shift_jis_is_no_obstacle(tmp_path, name):
    with av.open(str(write(tmp_path / f"plain_{name}"))) as plain, av.open(str(path := tmp_path / name), "w") as titled:
        stream = titled.add_stream_from_template(plain.streams.video[0])
        titled.metadata["title"] = stream.metadata["title"] = "TITLE!"
        for packet in filter(lambda packet: packet.size, plain.demux()):
            packet.stream = stream
            titled.mux(packet)
    path.write_bytes(path.read_bytes().replace(b"TITLE!", "動画集".encode("shift_jis")))
    np.testing.assert_array_equal(read(path).frames, read(tmp_path / f"plain_{name}").frames)


def test_a_webm_without_a_duration_is_measured(tmp_path):
    path = write(tmp_path / "a.webm", range(10), codec="libvpx", options={"live": "1"})
    with av.open(str(path)) as container:
        assert container.duration is None
    assert measure_video(path, 9) == pytest.approx((0.4, 10)) and read(path).source_size == SIZE
