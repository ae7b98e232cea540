"""The generated world as files, and the builder that reads CLEVRER's layout."""

import json
import re
import shutil

import numpy as np
import pytest
from official_layouts import clevrer_downloads
from snapshots import snapshot

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.proposals import encode_mask, parse_proposals
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_visa.data_prep.builders import sharded
from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.data_prep.worlds.clevrer.render import render
from dcl_visa.data_prep.worlds.clevrer.simulation import Body
from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.io.problems import gathering
from dcl_visa.io.video import measure_video
from dcl_visa.training.input_pipeline import load_builder, prepared_source

VIDEOS = {"train": 1, "test": 1}
BUILDER = "dcl_visa.data_prep.builders.clevrer:Clevrer"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("world")
    generate(root, VIDEOS, seed=3)
    return root


def builder_of(root, prepared, videos=VIDEOS):
    settings = {"vocabulary": clevrer_vocabulary(), "max_seconds": 9, "folder_fps": 25}
    with gathering() as problems:
        return load_builder(
            BUILDER, root=str(root), prepared=str(prepared), videos=videos, problems=problems, **settings
        )


def records(root, prepared, split="train", videos=VIDEOS):
    return prepared_source(builder_of(root, prepared, videos), split)


def test_the_camera_is_clevrers():
    matrix = np.array([[-207.846, 525, -120, 1200], [123.936, 0, -534.663, 800], [-0.866, 0, -0.5, 5]])
    point = np.array([1.0, -0.7, 0.2])
    *pixel, depth = matrix @ [*point, 1]
    np.testing.assert_allclose(Camera().project(point), np.array(pixel) / depth, atol=0.01)
    np.testing.assert_allclose(Camera().lift(Camera().project(point), 0.2), point)


def test_objects_are_drawn_in_place_with_the_nearer_in_front():
    bodies = [Body("red", "rubber", "sphere"), Body("blue", "metal", "cube"), Body("green", "rubber", "cylinder")]
    positions = np.array([[[0.0, 0.0], [-0.45, 0.0], [9.0, 9.0]]])
    ((frame, owners),) = render(bodies, positions, np.zeros((1, 3)), np.random.default_rng(0), Camera())
    rows, columns = np.nonzero(owners == 1)
    center = np.array([0, 0, 0.2])
    np.testing.assert_allclose([columns.mean() + 0.5, rows.mean() + 0.5], Camera().project(center), atol=0.5)
    assert len(rows) == pytest.approx(np.pi * (0.2 * 525 / Camera().depth(center)) ** 2, rel=0.05)
    assert frame[owners == 1].mean(0).argmax() == 0 and frame[owners == 2].mean(0).argmax() == 2
    assert set(np.unique(owners)) == {0, 1, 2}


def test_the_files_lie_where_clevrer_has_them(world):
    for name in (
        "videos/train/video_00000-01000/video_00000.mp4",
        "videos/test/video_15000-16000/video_15000.mp4",
        "annotations/train/annotation_00000-01000/annotation_00000.json",
        "derender_proposals/proposal_15000.json",
        "questions/test.json",
    ):
        assert (world / name).is_file()


def test_a_record_agrees_with_its_annotation(world, tmp_path):
    (record,) = records(world, tmp_path)
    (found,) = builder_of(world, tmp_path).files["train"]
    assert measure_video(found.video, 9) == pytest.approx((5.12, 128))
    assert json.loads(record["questions"])["video_filename"] == "video_00000.mp4"
    frames = files.read_json(found.annotation)["motion_trajectory"]
    centers = Camera().project(np.array([[body["location"] for body in frame["objects"]] for frame in frames]))
    found = box_centers(record["proposals"][..., :4]) * Camera().size
    distances = np.linalg.norm(found[:, :, None] - centers[:, None], axis=-1).min(-1)
    assert np.median(distances[record["proposals"][..., 4] > 0]) < 2


def test_a_video_depends_on_its_seed_and_number_alone(world, tmp_path):
    generate(tmp_path, {"test": 1}, seed=3)
    written = list(tmp_path.rglob("*_15000.*"))
    assert len(written) == 5
    assert all(path.read_bytes() == (world / path.relative_to(tmp_path)).read_bytes() for path in written)


def test_generating_again_changes_nothing_and_other_folders_are_refused(world):
    before = snapshot(world)
    generate(world, VIDEOS, seed=3)
    with pytest.raises(InputError, match="another world"):
        generate(world, VIDEOS, seed=4)
    with pytest.raises(InputError, match="not empty"):
        generate(world / "videos", VIDEOS, seed=3)
    assert snapshot(world) == before


def test_an_edit_remakes_only_its_shard_and_a_missing_video_is_named(world, tmp_path):
    root, prepared = shutil.copytree(world, tmp_path / "world"), tmp_path / "prepared"
    assert not json.loads(records(root, prepared, "test")[0]["problems"])
    before = snapshot(prepared / "shards")
    shutil.rmtree(root / "videos" / "test")
    assert "nothing for the video video_15000.mp4" in records(root, prepared, "test")[0]["problems"].decode()
    after = snapshot(prepared / "shards")
    assert len(after) == len(before) + 1 and before.items() <= after.items()


def test_the_zips_their_contents_and_both_together_are_one_data_set(world, tmp_path):
    clevrer_downloads(root := tmp_path / "zips", VIDEOS, world, seed=3)
    zipped = builder_of(root, tmp_path / "zipped")
    expected = prepared_source(zipped, "train")[0]
    assert expected["proposals"].any() and "video_train.zip" in str(zipped.files["train"][0].video)
    for archive in list(root.rglob("*.zip")):
        shutil.unpack_archive(archive, root / "somewhere" / "else")
    for _ in ("with the zips", "without them"):
        unpacked = builder_of(root, tmp_path / "unpacked")
        assert unpacked.identity == zipped.identity and ".zip" not in str(unpacked.files)
        np.testing.assert_equal(prepared_source(unpacked, "train")[0], expected)
        for archive in list(root.rglob("*.zip")):
            archive.unlink()


@pytest.mark.slow
def test_preparing_goes_on_after_an_interruption_and_in_other_processes(world, tmp_path, monkeypatch):
    def write_one(function, jobs, description):
        function(*jobs[0])
        raise KeyboardInterrupt

    (entry,) = files.read_json(world / "questions" / "train.json")
    root = shutil.copytree(world, tmp_path / "world")
    files.write_json(root / "questions" / "train.json", [entry | {"scene_index": index} for index in range(5)])
    expected = list(records(root, tmp_path / "whole", videos={"train": -1}))
    monkeypatch.setattr(sharded, "SHARD_SIZE", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sharded, "in_processes", write_one)
        records(root, tmp_path / "broken", videos={"train": -1})
    before = {path: state for path, state in snapshot(tmp_path / "broken" / "shards").items() if state}
    np.testing.assert_equal(list(records(root, tmp_path / "broken", videos={"train": -1})), expected)
    assert sum(path.name != "format.json" for path in before) == 1
    assert before.items() <= snapshot(tmp_path / "broken" / "shards").items()


def test_each_finished_shard_reaches_the_bucket_and_is_reused_on_another_machine(world, tmp_path, bucket, monkeypatch):
    def one_at_a_time(function, jobs, description):
        waiting.append(len(jobs))
        for job in jobs:
            function(*job)
            if len(waiting) == 1:
                raise KeyboardInterrupt

    (entry,), waiting = files.read_json(world / "questions" / "train.json"), []
    root, prepared = shutil.copytree(world, tmp_path / "world"), buckets.local("gs://lab/cache")
    files.write_json(root / "questions" / "train.json", [entry | {"scene_index": index} for index in range(3)])
    monkeypatch.setattr(sharded, "SHARD_SIZE", 1)
    monkeypatch.setattr(sharded, "in_processes", one_at_a_time)
    with pytest.raises(KeyboardInterrupt):
        records(root, prepared, videos={"train": -1})
    shutil.rmtree(tmp_path / "home")
    assert len(records(root, prepared, videos={"train": -1})) == 3 and waiting == [3, 2]
    assert len(bucket.read("gs://lab/cache/shards/clevrer")) == 4  # With the format's mark.


def test_the_builder_reads_real_files(real_data, tmp_path):
    root = tmp_path / "clevrer"
    root.mkdir()
    for name in ("videos", "annotations"):
        (root / name).symlink_to(real_data / "clevrer" / name)
    entry = {"scene_index": 1000, "video_filename": "video_01000.mp4", "questions": []}
    (root / "train.json").write_text(json.dumps([entry]))
    (record,) = records(root, tmp_path / "prepared", videos={"train": -1})
    (found,) = builder_of(root, tmp_path / "prepared", {"train": -1}).files["train"]
    assert (found.video.name, found.annotation.name) == ("video_01000.mp4", "annotation_01000.json")
    assert not record["proposals"].any() and not json.loads(record["problems"])


def test_no_attribute_of_a_proposal_enters_a_record(world, tmp_path):
    root = shutil.copytree(world, tmp_path / "world")
    path = root / "derender_proposals" / "proposal_00000.json"
    path.write_text(re.sub(r'"(color|material|shape)": "\w+"', r'"\1": "other"', path.read_text()))
    np.testing.assert_equal(records(root, tmp_path / "one")[0], records(world, tmp_path / "other")[0])


def proposals_of(*masks):
    return {"frames": [{"frame_index": 0, "objects": [{"mask": mask, "score": 0.95} for mask in masks]}]}


def test_a_mask_gives_its_box():
    mask = np.zeros((20, 40), bool)
    mask[5:15, 4:8] = True
    np.testing.assert_allclose(parse_proposals(proposals_of(encode_mask(mask)), "x"), [[[0.1, 0.25, 0.2, 0.75, 0.95]]])
    assert not parse_proposals(proposals_of(), "x").any()


@pytest.mark.parametrize(
    "mask", [{"size": [20], "counts": "1"}, {"size": [0, 4], "counts": "1"}, {"size": [2, 2], "counts": "999"}, {}]
)
def test_a_damaged_mask_is_named(mask):
    with pytest.raises(InputError, match="proposals, frame 0"):
        parse_proposals(proposals_of(mask), "proposals")
