"""A fixed-camera model refuses a video that is unlike its training videos, in every command, unless it is forced."""

import itertools
import json
import shutil

import pytest
from foreign_videos import clip, discs, noise, slide, street
from PIL import ImageDraw, ImageEnhance
from video_files import frames_of, write_video

import dcl_jax
from dcl_jax.scene import LIMITS
from dcl_visa.data_prep import cli as data_cli
from dcl_visa.io import files
from dcl_visa.io.versions import FIXED_CAMERA

UNLIKE = "is unlike the videos that the"


@pytest.fixture(scope="module")
def model():
    return dcl_jax.load(FIXED_CAMERA)


@pytest.fixture(scope="module")
def familiar(world):
    return list(frames_of(next(world.rglob("video_15000.mp4")), 2, 2.15))


@pytest.fixture
def folder(tmp_path, familiar):
    """Two videos to refuse and one to accept, with a question about each."""
    root = tmp_path / "videos"
    clip(root / "a.mp4", street), clip(root / "b.mp4", discs), write_video(root / "c.mp4", familiar)
    rows = [f"{name}.mp4,Are there any collisions?,no" for name in "abc"]
    (root / "train.csv").write_text("\n".join(["video,question,answer", *rows]))
    return root


def names_both(message):
    return all(f"{name}.mp4 {UNLIKE}" in message for name in "ab") and "c.mp4" not in message


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (street, "the detector does not recognise its objects"),
        (slide, "the detector does not recognise its objects"),
        (discs, "its background has other colours"),
        (noise, "it has edges that belong to no detected object"),
    ],
)
def test_a_foreign_video_is_refused_with_its_cause_and_the_way_on(model, tmp_path, picture, cause):
    with pytest.raises(dcl_jax.InputError, match=rf"foreign\.mp4 {UNLIKE}.*{cause}.*Train.*--force"):
        model.describe(clip(tmp_path / "foreign.mp4", picture))


def test_copies_of_a_familiar_video_are_accepted_unless_they_lose_colour_or_shape(model, familiar, tmp_path):
    for edit in (
        lambda image: ImageEnhance.Brightness(image).enhance(1.15),
        lambda image: ImageEnhance.Brightness(image).enhance(0.85),
        lambda image: image.resize((256, 144)),
        lambda image: image.resize((224, 224)),
    ):
        assert model.screen(write_video(tmp_path / "copy.mp4", map(edit, familiar), crf=32), 25) is None
    with pytest.raises(dcl_jax.InputError, match="black and white"):
        model.encode(write_video(tmp_path / "gray.mp4", (image.convert("L").convert("RGB") for image in familiar)))
    with pytest.raises(dcl_jax.InputError, match="so narrow"):
        model.encode(write_video(tmp_path / "square.mp4", (image.crop((80, 0, 400, 320)) for image in familiar)))


def test_the_commands_refuse_and_a_forced_result_says_so(run, model, folder, tmp_path):
    video, report, question = folder / "a.mp4", tmp_path / "page.html", "How many objects are there?"
    for arguments in (["describe", video], ["ask", video, question], ["ground", video, "The red cube"]):
        status, out, message = run(*arguments, "--json")
        assert (status, out) == (2, "") and UNLIKE in message
    assert UNLIKE in json.loads(run("describe", video, "--force", "--json")[1])["forced"]
    assert UNLIKE in json.loads(run("ask", video, question, "--force", "--json", "--report", report)[1])["forced"]
    assert "This result was forced" in report.read_text()
    assert "forced" not in model.describe(model.encode(folder / "c.mp4", force=True))


@pytest.mark.slow
def test_force_answers_even_where_too_many_objects_are_seen(model, tmp_path):
    image = discs(0)
    for place in itertools.product(range(40, 480, 50), range(40, 320, 60)):
        ImageDraw.Draw(image).circle(place, 15, "blue")
    description = model.describe(model.encode(write_video(tmp_path / "discs.mp4", [image] * 4), force=True))
    assert len(description["objects"]) == LIMITS.objects and "likeliest were kept" in description["forced"]


def test_evaluate_names_them_all_before_it_encodes_any(model, folder, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(dcl_jax.InputError, match="--skip-bad") as refusal:
        patch.delattr(dcl_jax.Model, "encode")
        dcl_jax.evaluate(model, folder / "train.csv", videos=folder)
    assert names_both(str(refusal.value))
    results = dcl_jax.evaluate(model, folder / "train.csv", videos=folder, skip_bad=True)
    assert (results["videos"], results["skipped_videos"], results["questions"]["descriptive"]["questions"]) == (3, 2, 3)


def test_an_index_leaves_them_out_only_when_told_to(model, folder, tmp_path):
    with pytest.raises(dcl_jax.InputError, match="--skip-bad") as refusal:
        model.index(folder, index=tmp_path / "index")
    assert names_both(str(refusal.value))
    assert model.index(folder, index=tmp_path / "index", skip_bad=True).paths == [folder / "c.mp4"]


@pytest.mark.slow
def test_evaluating_expressions_counts_a_refused_video_as_missed(model, world, tmp_path):
    (tmp_path / "labels").mkdir()
    for index in (15000, 15001):
        shutil.copy(next(world.rglob(f"annotation_{index}.json")), tmp_path / "labels")
    shutil.copy(next(world.rglob("video_15000.mp4")), tmp_path)
    clip(tmp_path / "video_15001.mp4", street)
    assert data_cli.main(["expressions", str(tmp_path / "labels"), "--out", str(tmp_path / "asked.json")]) == 0
    with pytest.raises(dcl_jax.InputError, match=rf"video_15001\.mp4 {UNLIKE}.*--skip-bad"):
        dcl_jax.evaluate_expressions(model, tmp_path / "asked.json", videos=tmp_path)
    results = dcl_jax.evaluate_expressions(model, tmp_path / "asked.json", videos=tmp_path, skip_bad=True)
    assert (results["videos"], results["skipped_videos"]) == (2, 1)


@pytest.mark.slow
def test_check_and_training_with_a_fixed_detector_name_them_all(run, folder, tmp_path, capsys):
    config = ["--config=dcl_videos", f"--config.data.root={folder}", f"--config.data.cache={tmp_path}/cache"]
    config += ["--config.data.videos.validation=0", f"--config.start.model={FIXED_CAMERA}"]
    assert data_cli.main(["check", *config, "--json"]) == 2
    assert names_both(" ".join(json.loads(capsys.readouterr().out)["problems"]))
    assert data_cli.main(["check", *config, "--config.data.skip_bad"]) == 0
    status, _, message = run("train", *config, f"--workdir={tmp_path}/run")
    assert status == 2 and names_both(message) and "give boxes or proposals" in message


@pytest.mark.slow
def test_a_model_of_release_0_1_with_the_packaged_detector_refuses_the_same(model, tmp_path):
    model.save(tmp_path)
    manifest = files.read_json(tmp_path / "model.json")
    manifest["metadata"]["domains"] = [{name: row[:64] for name, row in vars(model.domains[0]).items()}]
    files.write_json(tmp_path / "model.json", manifest)
    assert dcl_jax.load(tmp_path).domains == model.domains
