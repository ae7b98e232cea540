"""An edited video gives its original's scene, in the saved file's own frames and pixels."""

import functools

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageFilter
from robustness import edit_agreement, edits
from video_files import filtered, frames_of, title_card, write_video

from dcl_jax import InputError
from dcl_jax.perception.bars import find_bars
from dcl_jax.reports.printing import format_description

LEADER, LEFT, LENGTH = 7, 44, 60


@pytest.fixture(scope="module")
def clips(world):
    return [list(frames_of(path))[:LENGTH] for path in sorted(world.rglob("video_*.mp4"))[:2]]


@pytest.fixture(scope="module")
def clean(model, clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return [model.encode(write_video(folder / f"{number}.mp4", clip, crf=10)) for number, clip in enumerate(clips)]


@pytest.fixture(scope="module")
def edited(model, clips, tmp_path_factory):
    """Both clips between side bars, after a title card."""
    frames = [title_card((570, 320))] * LEADER + filtered(clips[0] + clips[1], f"pad=570:320:{LEFT}:0:white")
    return model.encode(write_video(tmp_path_factory.mktemp("edited") / "edited.mp4", frames, crf=10))


def test_tracks_are_in_the_files_frames_and_pixels_and_keep_to_their_shot(model, clean, edited):
    found = model.describe(edited, tracks=True)
    assert found["cuts"] == [LEADER + LENGTH] and f"frame {LEADER + LENGTH}: a cut" in format_description(found)
    originals = [
        (item, LEADER + number * LENGTH)
        for number, video in enumerate(clean)
        for item in model.describe(video, tracks=True)["objects"]
    ]
    assert len(found["objects"]) == len(originals) > 4
    for original, delay in originals:
        middle = original["track"][len(original["track"]) // 2]
        (track,) = (
            item["track"]
            for item in found["objects"]
            for row in item["track"]
            if row["frame_id"] == middle["frame_id"] + delay
            and np.allclose(row["box"], np.add(middle["box"], [LEFT, 0, LEFT, 0]), atol=4)
            and np.allclose(row["center"], np.add(middle["center"], [LEFT, 0]), atol=4)
        )
        assert delay <= track[0]["frame_id"] and track[-1]["frame_id"] < delay + LENGTH
    for kind in ("entries", "exits", "collisions"):
        expected = [
            event["frame_id"] + LEADER + number * LENGTH
            for number, video in enumerate(clean)
            for event in model.describe(video)[kind]
        ]
        np.testing.assert_allclose([event["frame_id"] for event in found[kind]], expected, atol=3)


def test_the_dynamics_keep_shots_apart_and_predict_from_the_last(model, clean, edited):
    scene, first, count = model.predicted_scene(edited), len(clean[0].object_ids), len(edited.object_ids)
    assert scene.counterfactual[:, :first, first:].max() <= -20
    np.testing.assert_array_equal(
        scene.counterfactual[first, :first, :first], edited.scene.counterfactual[first, :first, :first]
    )
    future = scene.events.frames >= 2 * LENGTH
    assert future.any() and scene.events.objects[future].min() >= first
    rollout = model.dynamics.rollout(edited.scene, "", None, None, edited.shots)
    assert not rollout.visible[:first, LENGTH:].any() and not rollout.visible[first:, :LENGTH].any()
    assert rollout.predicted[first:count, 2 * LENGTH :].all()


def test_an_overlay_is_the_whole_file_with_boxes_where_the_objects_are(model, edited, tmp_path):
    model.overlay(edited, tmp_path / "overlay.mp4")
    drawn, saved = (list(frames_of(path)) for path in (tmp_path / "overlay.mp4", edited.name))
    assert len(drawn) == len(saved) and np.mean(ImageChops.difference(drawn[0], saved[0])) < 2
    row = edited.track(0)[0]
    left, top, _, bottom = np.round(row["box"]).astype(int)
    change = np.asarray(ImageChops.difference(drawn[row["frame_id"]], saved[row["frame_id"]]))
    assert change[top:bottom, left : left + 2].mean() > 15


@pytest.mark.parametrize(("size", "corner"), [((570, 320), (45, 0)), ((480, 854), (0, 267)), ((1440, 960), (480, 320))])
def test_the_picture_is_found_in_a_blurred_fill_and_on_a_wide_canvas(clips, size, corner):
    frame = clips[0][0]
    enlarged = frame.resize(size)
    canvas = Image.new("RGB", size) if all(corner) else enlarged.filter(ImageFilter.GaussianBlur(20))
    canvas.paste(frame, corner)
    assert find_bars(np.asarray(canvas), 1.5).tolist() == [*corner, corner[0] + 480, corner[1] + 320]
    assert find_bars(np.asarray(enlarged), 1.5).tolist() == [0, 0, *size]


def test_a_blank_video_has_no_objects(model, tmp_path):
    path = write_video(tmp_path / "black.mp4", [Image.new("RGB", (480, 320))] * 5)
    assert model.describe(path)["objects"] == []


def test_an_animated_title_is_left_out(model, clips, clean, tmp_path):
    waves = (128 + 100 * np.sin(np.arange(480) / 60)[:, None] * [1, -1, 0.5]).astype(np.uint8)
    titles = [Image.fromarray(np.tile(waves, (320, 1, 1))) for _ in range(30)]
    for number, title in enumerate(titles):
        title.paste("white", (10 * number, 140, 10 * number + 120, 180))
    video = model.encode(write_video(tmp_path / "titled.mp4", titles + clips[0], crf=10))
    assert video.source_frames[0] == 30 and sorted(map(str, video.objects)) == sorted(map(str, clean[0].objects))
    assert model.describe(video)["left_out"] == [[0, 29]]
    with pytest.raises(InputError, match="cannot be read"):  # It is no title if it is most of the video.
        model.encode(write_video(tmp_path / "foreign.mp4", titles + titles[::-1] + clips[0][:20], crf=10))


@pytest.mark.slow
def test_each_edit_of_a_real_video_gives_its_scene(model, real_data, tmp_path):
    videos, describe = real_data / "clevrer" / "videos", functools.cache(model.describe)
    for edited in edits(videos / "video_00001.mp4", videos / "video_00000.mp4", tmp_path):
        assert all((marks := edit_agreement(describe, edited)).values()), (edited.name, marks)
