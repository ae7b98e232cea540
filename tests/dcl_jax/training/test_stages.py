"""The whole chain, from no data to an answer, on the smoke config."""

import json
import shutil
import signal

import numpy as np
import pytest
from processes import appears, assert_same_run, hosts_running, logs, make_train, output_of, stop
from snapshots import snapshot

import dcl_jax
from dcl_jax.dynamics.propnet.rollouts import ScenePredictor
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_visa.io import export

pytestmark = pytest.mark.slow
STAGES = "parser detector concepts refined_concepts box_dynamics patch_dynamics all_questions physics".split()


def overrides(folder):
    return [f"--config.data.root={folder}/world", f"--config.data.cache={folder}/cache"]


def config_of(folder, variant="smoke", *more):
    return dcl_jax.load_config(f"dcl_small:{variant}", [*overrides(folder), *more])


def train(folder, *settings, on_metrics=None):
    return dcl_jax.train(config_of(folder, *settings), folder / "run", on_metrics=on_metrics)


def logged_rows(folder):
    return [json.loads(line) for line in (folder / "run" / "metrics.jsonl").read_text().splitlines()]


def weights(folder, part):
    leaves = export.named_leaves(export.load_model(folder / "run", kind="dcl").params[part])
    return np.concatenate([leaf.ravel() for leaf in leaves.values()])


@pytest.fixture(scope="module")
def reported_rows():
    return []


@pytest.fixture(scope="module")
def trained(tmp_path_factory, reported_rows):
    folder = tmp_path_factory.mktemp("smoke")
    train(folder, on_metrics=reported_rows.append)
    return folder


def copy_with_scrambled_labels(trained, folder):
    """Makes every object label, collision label and hidden fact of the training videos false."""
    shutil.copytree(trained / "world", folder / "world")

    def scramble(value):
        if "color" in value:
            value.update(color="red", material="metal", shape="cube")
        return value | {key: [] for key in ("collision", "removals", "future_collision") if key in value}

    for prefix in ("annotation", "proposal", "truth"):
        for path in (folder / "world").rglob(f"{prefix}_0*.json"):
            path.write_text(json.dumps(json.loads(path.read_text(), object_hook=scramble)))


def test_a_workdir_holds_the_run_and_a_finished_one_is_left_alone(trained):
    rows = logged_rows(trained)
    assert list(dict.fromkeys(row["stage"] for row in rows)) == STAGES
    for stage in STAGES[:2]:
        losses = [row["loss"] for row in rows if row["stage"] == stage]
        assert losses[-1] < losses[0] / 2
    before = snapshot(trained)
    results = train(trained)["test"]
    assert snapshot(trained) == before
    assert results["videos"] == 2 and len(results["tracking"]) == 5 and "descriptive" in results["question_only"]
    assert dcl_jax.load(trained / "run").describe(next(trained.rglob("video_15000.mp4")))["objects"]


def test_the_callback_gets_each_logged_row_once(trained, reported_rows):
    train(trained, on_metrics=reported_rows.append)  # It is finished, and logs no more.
    assert reported_rows == logged_rows(trained) and {row["stage"] for row in reported_rows} == set(STAGES)


def test_neither_labels_nor_an_interruption_change_the_weights(trained, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    copy_with_scrambled_labels(trained, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(VideoEncoder, "attributes", interrupt)  # First used between the stages 1 and 2.
        train(tmp_path)

    moved = next(tmp_path.rglob("annotation_00000.json")).rename(tmp_path / "aside")
    with pytest.raises(dcl_jax.InputError, match="have changed"):
        train(tmp_path)
    moved.rename(tmp_path / "world" / "annotation_00000.json")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ScenePredictor, "__call__", interrupt)  # First used between the stages 3 and 4.
        train(tmp_path)
    train(tmp_path)
    for part in ("parser", "detector", "concepts", "propnet", "physics"):
        np.testing.assert_array_equal(weights(tmp_path, part), weights(trained, part))


@pytest.mark.long
def test_labels_do_reach_the_oracle(trained, tmp_path):
    """With the paper's features and given proposals, so that those run too."""
    shutil.copytree(trained / "world", tmp_path / "true" / "world")
    copy_with_scrambled_labels(trained, tmp_path / "false")
    settings = "smoke,paper,oracle", "--config.data.use_proposals=True"
    for folder in (tmp_path / "true", tmp_path / "false"):
        # The detector alone does not depend on the settings.
        shutil.copytree(trained / "run/checkpoints/detector", folder / "run/checkpoints/detector")
        (folder / "run" / "config.json").write_text(config_of(folder, *settings).to_json())
        train(folder, *settings)
    assert not np.allclose(weights(tmp_path / "true", "concepts"), weights(tmp_path / "false", "concepts"))


@pytest.mark.long
def test_two_hosts_of_four_devices_follow_one_and_score_each_video_once(trained, tmp_path, monkeypatch):
    shutil.copytree(trained / "world", tmp_path / "world")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "4")
    command = make_train("dcl_small:smoke", tmp_path / "run", *overrides(tmp_path), "--json")
    with hosts_running([command] * 2, tmp_path / "homes") as children:
        first, second = (output_of(child)["test"] for child in children)
    expected = json.loads((trained / "run" / "results.json").read_text())["test"]
    assert first == second and (first["videos"], first["skipped_videos"]) == (2, 0)
    assert first["concepts"]["counts"]["objects"] == expected["concepts"]["counts"]["objects"]

    def first_losses(folder):
        rows = logged_rows(folder)
        return [next(row["loss"] for row in rows if row["stage"] == stage) for stage in STAGES[:2]]

    assert first_losses(tmp_path) == pytest.approx(first_losses(trained), rel=1e-2)


@pytest.mark.long
def test_make_goes_on_after_a_kill_in_every_stage_and_in_a_cache(trained, tmp_path):
    shutil.copytree(trained / "world", tmp_path / "world")
    command = make_train("dcl_small:smoke", run := tmp_path / "run", *overrides(tmp_path))
    for number, stage in enumerate(STAGES):
        if stage == "concepts":
            assert stop(command, appears(tmp_path, "cache/detections/*/*"), signal.SIGKILL) == -signal.SIGKILL
        if number % 2:
            assert stop(command, logs(run, stage), signal.SIGTERM) == -signal.SIGTERM
        else:  # As a save begins.
            assert stop(command, appears(run, f"checkpoints/{stage}/*"), signal.SIGKILL) == -signal.SIGKILL
    train(tmp_path)
    assert_same_run(run, trained / "run")


def test_a_model_accepts_videos_like_those_that_its_detector_learned_from(trained):
    model = dcl_jax.load(trained / "run")
    assert [model.screen(video, 25) for video in (trained / "world").rglob("*.mp4")] == [None] * 6
