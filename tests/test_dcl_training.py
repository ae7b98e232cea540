"""The whole chain, from no data to an answer, on the smoke config."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from snapshots import snapshot

import dcl_jax
from dcl_visa import export

pytestmark = pytest.mark.slow
STAGES = ["parser", "detector", "concepts", "refined_concepts"]


def overrides(folder):
    return [f"--config.data.root={folder}/world", f"--config.data.cache={folder}/cache"]


def train(folder, variant="smoke", *more):
    return dcl_jax.train(dcl_jax.load_config(f"dcl_small:{variant}", [*overrides(folder), *more]), folder / "run")


def weights(folder, part):
    leaves = export.named_leaves(export.load_model(folder / "run", kind="dcl").params[part])
    return np.concatenate([leaf.ravel() for leaf in leaves.values()])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    train(folder)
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
    rows = [json.loads(line) for line in (trained / "run" / "metrics.jsonl").read_text().splitlines()]
    assert list(dict.fromkeys(row["stage"] for row in rows)) == STAGES
    for stage in STAGES[:2]:
        losses = [row["loss"] for row in rows if row["stage"] == stage]
        assert losses[-1] < losses[0] / 2
    before = snapshot(trained)
    results = train(trained)["test"]
    assert snapshot(trained) == before
    assert results["videos"] == 2 and len(results["tracking"]) == 5 and "descriptive" in results["question_only"]
    assert dcl_jax.load(trained / "run").describe(next(trained.rglob("video_15000.mp4")))["objects"]


def test_no_label_reaches_the_weights(trained, tmp_path):
    copy_with_scrambled_labels(trained, tmp_path)
    train(tmp_path)
    for part in ("parser", "detector", "concepts"):
        np.testing.assert_array_equal(weights(tmp_path, part), weights(trained, part))


def test_labels_do_reach_the_oracle(trained, tmp_path):
    """With the paper's features, given proposals and an unfinished workdir, so that those run too."""
    shutil.copytree(trained / "world", tmp_path / "true" / "world")
    copy_with_scrambled_labels(trained, tmp_path / "false")
    for name in ("true", "false"):
        train(tmp_path / name, "smoke,paper,oracle", "--config.data.use_proposals=True")
    assert not np.allclose(weights(tmp_path / "true", "concepts"), weights(tmp_path / "false", "concepts"))


def test_changed_data_is_refused_in_an_unfinished_workdir(trained, tmp_path):
    shutil.copytree(trained / "world", tmp_path / "world")
    (tmp_path / "run").mkdir()
    config = dcl_jax.load_config("dcl_small:smoke", overrides(tmp_path))
    (tmp_path / "run" / "config.json").write_text(config.to_json())
    shutil.copy(trained / "run" / "data.json", tmp_path / "run")
    next(tmp_path.rglob("annotation_00000.json")).unlink()
    with pytest.raises(dcl_jax.InputError, match="have changed"):
        train(tmp_path)


def test_the_command_runs_on_eight_devices(trained, tmp_path):
    shutil.copytree(trained / "world", tmp_path / "world")
    command = [os.path.join(os.path.dirname(sys.executable), "dcl-jax"), "train", "--config=dcl_small:smoke", "--json"]
    environment = os.environ | {"XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
    arguments = [*command, f"--workdir={tmp_path}/run", *overrides(tmp_path)]
    output = subprocess.run(arguments, env=environment, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(output)["test"]["videos"] == 2

    def first_losses(folder):
        rows = [json.loads(line) for line in (folder / "run" / "metrics.jsonl").read_text().splitlines()]
        return [next(row["loss"] for row in rows if row["stage"] == stage) for stage in STAGES[:2]]

    assert first_losses(tmp_path) == pytest.approx(first_losses(trained), rel=1e-2)
