"""Bars, fades, repeated frames and cuts are found in drawn videos, with no model."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from video_files import dissolved, filtered, title_card, write_video

from dcl_jax.data.picture import WHOLE, open_picture
from dcl_jax.perception.cuts import find_dissolves
from dcl_visa.errors import InputError

SIZE, LENGTH = (240, 160), 40
FLOOR = np.linspace(-8, 8, SIZE[1])[:, None, None] + np.linspace(-4, 4, SIZE[0])[:, None]  # Nearly flat, as CLEVRER's.
ONE = [("firebrick", 50, 50, 0), ("navy", 30, 110, 2)]  # Each disc's colour, start, and speed to the right.
OTHER = [("gold", 170, 60, 0), ("teal", 200, 120, -1.5)]


def clip(discs=ONE, floor=(128, 128, 128), shading=1):
    frames = [Image.fromarray((shading * FLOOR + floor).astype(np.uint8)) for _ in range(LENGTH)]
    for number, frame in enumerate(frames):
        for color, x, y, speed in discs:
            ImageDraw.Draw(frame).circle((x + speed * number, y), 12, color)
    return frames


@pytest.fixture
def opened(tmp_path):
    def open_frames(frames, rate=25, max_seconds=60):
        path = write_video(tmp_path / "video.mp4", frames, rate)
        return open_picture(path, fps=25, size=SIZE, max_seconds=max_seconds, folder_fps=25)

    return open_frames


def error(picture, frames):
    """The largest mean difference of a frame from the clean one, in gray levels."""
    return abs(picture.read().frames.astype(float) - np.stack(frames)).mean((1, 2, 3)).max()


def with_sky():
    frames = clip()
    for frame in frames:
        frame.paste("skyblue", (0, 0, SIZE[0], 30))
    return frames


def with_block():
    frames = clip([], shading=0)
    for frame in frames:
        frame.paste("firebrick", (100, 20, 140, 140))
    return frames


@pytest.mark.parametrize(
    "frames",
    [
        clip,
        lambda: clip(shading=0),
        lambda: clip(ONE[:1]),
        lambda: clip([*ONE, ("gold", -900, 70, 45)]),
        lambda: clip([("gold", -40, 70, 3)]),
        with_sky,
        with_block,
    ],
    ids=["moving", "flat floor", "still", "fast object", "empty at first", "plain sky", "tall block"],
)
def test_a_clean_video_is_left_as_it_is(opened, frames):
    picture = opened(frames())
    edits = picture.edits
    assert (picture.regions == WHOLE).all() and edits.shots.tolist() == [[0, LENGTH]]
    assert (edits.opacity == 1).all() and edits.shown.all() and edits.times.tolist() == list(range(LENGTH))


@pytest.mark.parametrize(
    ("filters", "box"),
    [
        ("pad=300:160:30:0", (30, 0, 270, 160)),
        ("pad=240:220:0:30:gray", (0, 30, 240, 190)),
        ("pad=240:200:0:0:green", (0, 0, 240, 160)),
        ("pad=242:160:2:0:white", (2, 0, 242, 160)),
        ("pad=244:164:2:2:white,pad=640:360:100:120:blue", (102, 122, 342, 282)),
        ("scale=228:152,pad=240:160:6:4", (6, 4, 234, 156)),
        ("drawbox=t=1:c=black", (1, 1, 239, 159)),
    ],
)
def test_bars_are_cropped(opened, filters, box):
    picture = opened(filtered(clip(), filters))
    np.testing.assert_allclose(picture.regions * np.tile(picture.source_size, 2), [box] * LENGTH, atol=1.01)
    assert (picture.regions != WHOLE).any() and error(picture, clip()) < 3


def test_joined_clips_may_have_different_bars(opened):
    picture = opened(clip() + filtered(clip(OTHER), "scale=192:128,pad=240:160:24:16"))
    np.testing.assert_allclose(picture.regions, np.repeat([[0, 0, 1, 1], [0.1, 0.1, 0.9, 0.9]], LENGTH, 0))
    assert len(picture.edits.shots) == 2 and error(picture, clip() + clip(OTHER)) < 3


@pytest.mark.parametrize("color", ["black", "white", "gray", "red"])
def test_a_leader_and_a_trailer_are_left_out(opened, color):
    picture = opened(filtered(clip(), f"tpad=start=5:stop=50:color={color}"))
    assert picture.read().source_frames.tolist() == list(range(5, 5 + LENGTH))


@pytest.mark.parametrize("color", ["black", "navy", "#808080"])
def test_a_title_longer_than_the_clip_is_left_out_and_does_not_hide_its_bars(opened, color):
    picture = opened([title_card((300, 160), color)] * 60 + filtered(clip(), "pad=300:160:30:0"))
    assert picture.edits.shots.tolist() == [[60, 60 + LENGTH]] and (picture.regions[60:] == (0.1, 0, 0.9, 1)).all()


@pytest.mark.parametrize("color", ["black", "white", "blue"])
def test_a_fade_is_undone(opened, color):
    picture = opened(filtered(clip(), f"fade=in:0:12:color={color},fade=out:30:8:color={color}"))
    ((start, stop),) = picture.edits.shots.tolist()
    assert start <= 3 and stop >= 36 and error(picture, clip()[start:stop]) < 8


def test_a_dissolve_from_a_title_is_undone(opened):
    picture = opened(dissolved([title_card(SIZE)] * 30, clip(), 10))
    ((start, stop),) = picture.edits.shots.tolist()
    assert start <= 23 and stop == 20 + LENGTH and error(picture, clip()[start - 20 :]) < 8


@pytest.mark.parametrize(
    "second", [lambda: clip(OTHER), clip, lambda: clip(OTHER, (60, 140, 70))], ids=["one floor", "loop", "two floors"]
)
def test_a_cut_is_found(opened, second):
    assert opened(clip() + second()).edits.shots.tolist() == [[0, LENGTH], [LENGTH, 2 * LENGTH]]


def test_a_dissolve_between_clips_is_one_cut(opened):
    (_, stop), (start, _) = opened(dissolved(clip(), clip(OTHER), 16)).edits.shots.tolist()
    assert LENGTH - 16 < stop <= LENGTH - 8 <= start < LENGTH


def test_one_black_frame_is_no_cut(opened):
    frames = clip()
    frames[20] = Image.new("RGB", SIZE)
    edits = opened(frames).edits
    assert edits.shots.tolist() == [[0, LENGTH]] and np.flatnonzero(~edits.shown).tolist() == [20]


@pytest.mark.parametrize(("repeats", "rate"), [(1, 5), (5, 25)])
def test_a_frame_and_its_repeats_show_one_moment(opened, repeats, rate):
    edits = opened([frame for frame in clip()[::5] for _ in range(repeats)], rate).edits
    assert len(edits.shots) == 1 and np.diff(np.unique(edits.times))[1:-1].tolist() == [5] * 5


def test_a_blank_video_has_no_shot(opened):
    assert opened([Image.new("RGB", SIZE)] * 10).edits.is_blank


def test_a_long_video_gives_samples_but_not_its_frames(opened):
    picture = opened(clip(), max_seconds=1)
    assert len(picture.samples(16)) == 2
    with pytest.raises(InputError, match="longer than the limit"):
        picture.read()


@pytest.mark.parametrize(("rows", "found"), [(4, []), (16, [(10, 26)])])
def test_a_dissolve_needs_more_pixels_that_change_evenly_than_a_sliding_shadow_has(rows, found):
    thumbnails = np.full((40, 64, 96, 3), 130, np.uint8)
    thumbnails[:, 20 : 20 + rows, 40:45] = np.interp(np.arange(40), [10, 26], [130, 34])[:, None, None, None]
    assert find_dissolves(thumbnails, np.ones(40, bool)) == found
