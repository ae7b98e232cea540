"""Scenarios 4, 5, 6 and 15 on VISA's training: kills, two hosts, a bucket. Also Apache Beam."""

import json
import shutil
import signal

import pytest
from etils import epath
from processes import appears, assert_same_run, distance, hosts_running, logs, make_train, output_of, stop
from snapshots import snapshot
from toy_logs import assert_close_logs, rows

import visa_jax
from dcl_visa.data_prep.builders import sharded
from dcl_visa.errors import InputError

pytestmark = pytest.mark.slow
CONFIG = "visa_small:smoke"


def overrides(data, *more):
    return [f"--config.data.root={data}/world", f"--config.data.cache={data}/cache", *more]


def train(data, workdir, *more):
    return visa_jax.train(visa_jax.load_config(CONFIG, overrides(data, *more)), workdir)


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    train(folder, folder / "run")
    return folder


@pytest.mark.long
def test_data_cache_and_workdir_may_lie_in_a_bucket(alone, bucket, tmp_path):
    results = train("gs://lab/data", "gs://lab/run")
    assert "train.json" in bucket.read("gs://lab/data/world") and bucket.read("gs://lab/data/cache/tfds/shards")
    assert_same_run(epath.Path("gs://lab/run"), alone / "run")
    shutil.rmtree(tmp_path / "home")
    assert train("gs://lab/data", "gs://lab/run") == results
    assert visa_jax.load("gs://lab/run").config == visa_jax.load(alone / "run").config


@pytest.mark.long
def test_make_goes_on_after_kills_and_refuses_a_second_writer_and_edited_labels(alone, tmp_path):
    shutil.copytree(alone / "world", tmp_path / "world")
    command = make_train(CONFIG, run := tmp_path / "run", *overrides(tmp_path))

    def logged_and_locked():
        if has_logged := logs(run, "grounding")():
            with pytest.raises(InputError, match="Another run is writing"):
                train(tmp_path, run)
        return has_logged

    assert stop(command, logged_and_locked, signal.SIGTERM) == -signal.SIGTERM  # make reports the signal that it got.
    assert appears(run, "checkpoints/grounding/[123]?")()

    labels = tmp_path / "world" / "train.json"
    text, edited = labels.read_text(), json.loads(labels.read_text())
    next(iter(edited.values()))["timestamps"][0] = [0, 1]
    labels.write_text(json.dumps(edited))
    with pytest.raises(InputError, match="have changed"):
        train(tmp_path, run)
    labels.write_text(text)
    with pytest.raises(InputError, match=r"stages\.grounding\.learning_rate was"):
        train(tmp_path, run, "--config.stages.grounding.learning_rate=0.5")

    train(tmp_path, run)
    assert_same_run(run, alone / "run")


@pytest.mark.long
def test_two_hosts_of_four_devices_equal_one_and_their_model_travels(alone, tmp_path, monkeypatch):
    shutil.copytree(alone / "world", tmp_path / "world")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "4")
    command = make_train(CONFIG, tmp_path / "run", *overrides(tmp_path, "--json"))
    with hosts_running([command] * 2, tmp_path / "homes") as children:
        first, second = map(output_of, children)
    results, expected = (json.loads((folder / "run" / "results.json").read_text()) for folder in (tmp_path, alone))
    assert first == second == results
    for split, scores in expected.items():
        assert (results[split]["count"], results[split]["miou"]) == pytest.approx(
            (scores["count"], scores["miou"]), abs=0.5
        )
    # The first ten steps agree to the last digits. Later ones amplify the rounding.
    assert_close_logs(rows(tmp_path / "run")[:1], rows(alone / "run")[:1])
    assert distance(tmp_path / "run", alone / "run", "visa") < 0.02

    moved = (tmp_path / "run" / "model").rename(tmp_path / "moved")
    for name in ("world", "cache", "run"):
        shutil.rmtree(tmp_path / name)
    for path in (*moved.iterdir(), moved):
        path.chmod(0o555)
    before, world = snapshot(moved), alone / "world"
    model = visa_jax.load(moved, roles=world / "roles.jsonl")
    sources = {"features": world / "features", "detections": world / "detections.jsonl"}
    scores = visa_jax.evaluate(model, world / "test_trivial.json", **sources)
    assert scores["miou"] == pytest.approx(results["test_trivial"]["miou"]) and snapshot(moved) == before


def test_beam_prepares_the_records_of_the_local_path(tmp_path, monkeypatch):
    from visa_jax.training import check

    monkeypatch.setattr(sharded, "SHARD_SIZE", 5)
    monkeypatch.setattr(sharded, "in_processes", lambda function, jobs, _: [function(*job) for job in jobs])
    pipelines, on_beam = [], sharded.on_beam
    monkeypatch.setattr(sharded, "on_beam", lambda *arguments: pipelines.append(on_beam(*arguments)))

    def shards(name, beam):
        settings = f"--config.data.cache={tmp_path / name}", f"--config.data.beam={beam}"
        check(visa_jax.load_config(CONFIG, overrides(tmp_path, *settings))).report(skip=False)
        return {path.name: path.read_bytes() for path in (tmp_path / name).glob("tfds/shards/*/*")}

    local = shards("local", "")
    assert len(local) > 3 and not pipelines
    assert shards("beam", "--direct_num_workers=2") == local and len(pipelines) == 1
    for flags in ("two workers", "--runner=Absent"):
        with pytest.raises(InputError, match=r"config\.data\.beam"):
            shards(flags, flags)
