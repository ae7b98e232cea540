"""Official CLEVRER has videos of 104 frames, whose annotations and proposals run longer."""

import shutil

import pytest
from etils import epath
from video_files import frames_of, write_video

import dcl_jax
from dcl_jax.evaluation.perception import COLLISION_TOLERANCE
from dcl_jax.training.data import load_splits
from dcl_jax.training.plan import Plan
from dcl_jax.training.run import Run
from dcl_jax.training.stage1_concepts import link_tracks
from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.io import files

pytestmark = pytest.mark.slow
LENGTH = 104


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    generate(root := tmp_path_factory.mktemp("short"), {"train": 1, "test": 1}, seed=5)
    for video in list(root.rglob("*.mp4")):
        write_video(video, list(frames_of(video))[:LENGTH], crf=12)
    return root


def config_of(name, root, cache, use_proposals):
    config = dcl_jax.load_config(name)
    config.data.update(
        root=str(root), cache=str(cache), use_proposals=use_proposals, videos={"train": 1, "validation": 0, "test": 1}
    )
    return config


def collision_frames(root, index):
    annotation = files.read_json(next(root.rglob(f"annotation_{index:05d}.json")))
    assert len(annotation["motion_trajectory"]) > LENGTH
    return {hit["frame_id"] for hit in annotation["collision"] if hit["frame_id"] < LENGTH}


@pytest.mark.parametrize("use_proposals", [False, True])
def test_the_check_passes_and_the_oracle_gets_each_collision_at_its_frame(root, tmp_path, use_proposals):
    plan = Plan.of(config_of("dcl_videos:oracle", root, tmp_path, use_proposals))
    splits, findings = load_splits(plan)
    findings.report(skip=False)
    run = Run(plan, splits["train"], epath.Path(tmp_path), plan.initial_params(), None)
    labels = link_tracks(run, by_attributes=True)[0]["collision_labels"]
    assert max(expected := collision_frames(root, 0)) * (1 - LENGTH / 128) > COLLISION_TOLERANCE
    assert set(labels.nonzero()[2].tolist()) == expected


@pytest.mark.parametrize("use_proposals", [False, True])
def test_evaluate_matches_the_objects_and_collisions(model, root, use_proposals):
    questions, proposals = next(root.rglob("test.json")), root if use_proposals else None
    counts = dcl_jax.evaluate(model, questions, videos=root, annotations=root, proposals=proposals)["concepts"][
        "counts"
    ]
    assert counts["objects_right"] == counts["objects"]
    assert counts["collisions_matched"] == counts["collisions"] == len(collision_frames(root, 15000)) > 0


@pytest.mark.long
@pytest.mark.parametrize("use_proposals", [False, True])
def test_every_stage_trains(root, tmp_path, use_proposals):
    config = config_of("dcl_small:smoke,oracle,clevrer", root, tmp_path / "cache", use_proposals)
    results = dcl_jax.train(config, tmp_path / "run")["test"]
    assert results["skipped_videos"] == 0 and results["concepts"]["counts"]["videos"] == 1


@pytest.mark.long
def test_every_stage_trains_on_a_video_with_a_cut(root, tmp_path, caplog):
    shutil.copytree(root, looped := tmp_path / "looped")
    video = next(looped.rglob("video_00000.mp4"))
    write_video(video, 2 * list(frames_of(video))[:60], crf=12)
    results = dcl_jax.train(config_of("dcl_small:smoke,clevrer", looped, tmp_path / "cache", False), tmp_path / "run")
    assert results["test"]["skipped_videos"] == 0 and "video_00000.mp4 has several shots" in caplog.text
