"""One report names every problem of a data set, before any training."""

import json
import re
import shutil
import wave

import numpy as np
import pytest
from PIL import Image
from video_files import write_video
from video_samples import write
from workbook_samples import write_workbook

import dcl_jax
import visa_jax
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_visa.data_prep import cli
from dcl_visa.data_prep.builders import sharded
from dcl_visa.data_prep.builders.clevrer import Clevrer
from dcl_visa.io.problems import Problems

BAD = {
    "empty": "empty.mp4 is empty",
    "cut": "cut.mp4 is not a video, or is cut short",
    "sound": "sound.mp4 has no video track",
    "missing": "nothing for the video missing",
    "twice": "The video twice appears 2 times",
}
BAD_FEATURES = {
    "nan": "nan.npy: some of its numbers are not finite",
    "wide": "The features of wide have width 9, not 8",
}


@pytest.fixture
def root(tmp_path):
    """Twenty clips, seven of them bad in one way each."""
    names = [*BAD, *BAD_FEATURES, *(f"good {number}" for number in range(13))]
    for folder in ("features", "again"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    root, whole = tmp_path / "data", write(tmp_path / "whole.mp4").read_bytes()
    for name in names:
        (root / f"{name}.mp4").write_bytes({"empty": b"", "cut": whole[:2000]}.get(name, whole))
        np.save(root / "features" / name, np.full((5, 8 + (name == "wide")), np.nan if name == "nan" else 1))
    with wave.open(str(root / "sound.mp4"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    (root / "missing.mp4").rename(root / "again" / "twice.mov")
    (root / "train.csv").write_text("video,start,end,sentence\n" + "".join(f"{name},0,1,A dog.\n" for name in names))
    (root / "test.csv").write_text("video,start,end,sentence\ngood 0,0,1.7,A dog.\n")
    return root


def options(root, *more):
    return [f"--config.data.root={root}", f"--config.data.cache={root.parent}/cache", *more]


def check(capsys, config, root, *more):
    status = cli.main(["check", f"--config={config}", "--json", *options(root, *more)])
    out, log = capsys.readouterr()
    report = json.loads(out)
    assert all(problem in log for problem in report["problems"])
    return status, report


def assert_names(problems, expected):
    assert len(problems) == len(expected) and all(any(text in problem for problem in problems) for text in expected)


def test_visa_names_every_bad_clip_and_trains_on_none(root, capsys):
    features = "--config.data.options.features=features"
    status, report = check(capsys, "visa_videos", root, features)
    assert status == 2 and report["splits"]["train"] == {"videos": 20, "queries": 20}
    assert_names(report["problems"], [*BAD.values(), *BAD_FEATURES.values()])
    notes = "test: 1 query is about a training video", "test: 1 label is outside the video"
    assert_names(report["notes"], [f"{note}: {root}/test.csv, line 2." for note in notes])
    assert f"Add it, or correct the name. See {root}/train.csv, line 5." in "".join(report["problems"])
    assert check(capsys, "visa_videos", root, features, "--config.data.skip_bad")[0] == 0
    with pytest.raises(visa_jax.InputError, match="There are 7 problems"):
        visa_jax.train(visa_jax.load_config("visa_videos", options(root, features)), root.parent / "run")
    assert not (root.parent / "run").exists()


def test_bad_rows_join_the_report_and_cannot_be_skipped(root, capsys):
    (root / "test.csv").write_text("video,start,end,sentence\ngood 0,x,1,A dog.\ngood 1,0:01:00,0:01:30,A dog.\n")
    (root / "old.zip").write_text("junk")
    with (root / "train.csv").open("a") as table:
        table.write("good 2,,,A cat.\n")
    status, report = check(capsys, "visa_videos", root, "--config.data.skip_bad")
    assert status == 2
    others = "test.csv, line 2", "line 3: The query good 1#0 is labelled 60 to 90 seconds", "old.zip cannot be unpacked"
    assert_names(report["problems"], [*BAD.values(), *others])
    assert f"train: 1 query has no moment: {root}/train.csv, line 22." in report["notes"]


def test_a_config_finds_a_workbook_and_shares_its_shards_with_the_csv(root, capsys, monkeypatch):
    more = "--config.data.splits.test=", "--config.data.skip_bad"
    (root / "train.csv").write_text("video,start,end,sentence\ngood 0,0,1.7,A dog.\n")
    check(capsys, "visa_videos", root, *more)
    (root / "train.csv").unlink()
    write_workbook(root / "train.xlsx", [[], ["video", "start", "end", "sentence"], ["good 0", 0, 1.7, "A dog."]])
    monkeypatch.setattr(sharded, "_write", None)
    notes = check(capsys, "visa_videos", root, *more)[1]["notes"]
    assert notes == [f"train: 1 label is outside the video: {root}/train.xlsx, sheet 'Sheet 1', row 3."]


def test_dcl_finds_a_workbook_and_prefers_the_csv_beside_it(root):
    def answers():
        limits = {"vocabulary": clevrer_vocabulary(), "max_seconds": 9, "folder_fps": 25, "problems": Problems()}
        builder = Clevrer(root=str(root), prepared=str(root.parent / "cache"), videos={"train": -1}, **limits)
        return [question.answer for video in builder.questions["train"] for question in video.questions]

    (root / "train.csv").unlink()
    write_workbook(root / "train.xlsx", [["video", "question", "answer"], ["good 0", "How many cubes?", 2]])
    assert answers() == ["2"]
    (root / "train.csv").write_text("video,question,answer\ngood 0,How many cubes?,3")
    assert answers() == ["3"]


def test_when_no_id_matches_one_message_says_so(root, capsys):
    shutil.rmtree(root / "features")
    (root / "features").mkdir()
    np.save(root / "features" / "0001.npy", np.ones((5, 8)))
    _, report = check(
        capsys, "visa_videos", root, "--config.data.options.features=features", "--config.data.splits.test="
    )
    assert_names(report["problems"], ["nothing for any of the 20 videos, such as empty: it has such as 0001"])


def test_dcl_names_every_bad_clip_and_each_question_that_it_cannot_read(root, capsys):
    rows = re.sub(",0,1,A dog.", ",How many collisions happen?,0", (root / "train.csv").read_text()).splitlines()[1:]
    (root / "train.csv").write_text("\n".join(["video,question,answer", *rows, "good 1,Who won the match?,"]))
    floor = write_video(root.parent / "floor.mp4", [Image.new("RGB", (48, 32), "gray")] * 3).read_bytes()
    for path in [*root.glob("good *.mp4"), root / "nan.mp4"]:  # The clip "wide" stays noise.
        path.write_bytes(floor)
    status, report = check(capsys, "dcl_videos", root, "--config.data.videos.validation=0")
    assert status == 2
    assert_names(report["problems"], [*BAD.values(), "wide.mp4 cannot be read"])
    assert_names(
        report["notes"],
        [f"{root}/train.csv, line 22: The question 'Who won", f"1 answer is missing: {root}/train.csv, line 22."],
    )
    _, report = check(capsys, "dcl_small:clevrer", root, "--config.supervision.programs=given")
    needs = [
        "0 question files named validation.json",
        "no boxes or proposals for the train split",
        "No training question has a",
    ]
    assert_names(report["problems"], [*BAD.values(), *needs])


@pytest.mark.parametrize(
    "name",
    ["dcl_clevrer", "dcl_videos", "visa_charades_cg", "visa_charades_clip", "visa_activitynet_cg", "visa_videos"],
)
def test_each_config_for_a_users_files_has_a_smoke_variant_that_needs_none(name):
    assert "generated" in dcl_jax.load_config(f"{name}:smoke").data.builder
    assert "generated" not in dcl_jax.load_config(name).data.builder
