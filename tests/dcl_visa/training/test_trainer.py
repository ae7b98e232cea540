import dataclasses
import logging
import pathlib
import shutil
import struct

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from snapshots import snapshot
from tensorboardX.proto import event_pb2
from toy_logs import interrupt, rows, saved_steps
from toy_task import RECORDS, SCHEDULE, SLOPE, ToyTask, train

from dcl_visa.errors import DivergenceError, InputError
from dcl_visa.training.step import TrainStep


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("finished")
    return workdir, train(workdir)


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("interrupted")
    interrupt(workdir, 20)
    return workdir


def test_it_learns_and_compiles_its_step_once(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    schedule = dataclasses.replace(SCHEDULE, steps=120, log_every=40, checkpoint_every=500)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        params = train("runs/relative:smoke", schedule=schedule)
    assert isinstance(params["layer"]["kernel"], np.ndarray)
    np.testing.assert_allclose(params["layer"]["kernel"], SLOPE, atol=0.05)
    assert sum("Finished XLA compilation" in message for message in caplog.messages) <= 5  # With start, rates and sum.
    logged = rows(pathlib.Path("runs/relative:smoke"))
    assert [(row["stage"], row["step"]) for row in logged] == [("toy", 40), ("toy", 80), ("toy", 120)]
    assert set(logged[0]) == {"stage", "step", "loss", "noise", "gradient_norm", "learning_rate"}


def test_resumed_equals_uninterrupted(finished, interrupted, tmp_path):
    workdir = shutil.copytree(interrupted, tmp_path / "moved")
    assert saved_steps(workdir) == ["10"] and rows(workdir)[-1]["step"] == 20
    # What a kill during a write leaves behind.
    with (workdir / "metrics.jsonl").open("a") as file:
        file.write('{"stage": "toy", "st')
    (workdir / "checkpoints/toy/20.orbax-checkpoint-tmp/state").mkdir(parents=True)

    jax.tree.map(np.testing.assert_array_equal, train(workdir), finished[1])
    assert rows(workdir) == rows(finished[0])


def test_a_finished_stage_returns_its_weights_and_changes_no_file(finished):
    workdir, params = finished
    before = snapshot(workdir)
    jax.tree.map(np.testing.assert_array_equal, train(workdir), params)
    assert snapshot(workdir) == before


def test_a_later_stage_starts_from_given_weights_and_keeps_the_log(finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "run")
    start = jax.tree.map(jnp.asarray, finished[1])
    params = train(workdir, stage="next", params=start, schedule=dataclasses.replace(SCHEDULE, learning_rate=1e-5))
    np.testing.assert_allclose(params["layer"]["kernel"], start["layer"]["kernel"], atol=1e-3)
    assert [row for row in rows(workdir) if row["stage"] == "toy"] == rows(finished[0])
    assert rows(workdir)[-1]["stage"] == "next"


def test_tensorboard_holds_the_logged_losses(finished):
    (path,) = (finished[0] / "tensorboard" / "toy").iterdir()
    data, losses = path.read_bytes(), []
    while data:  # Each record: its length, a checksum, the event, a checksum.
        (length,) = struct.unpack("<Q", data[:8])
        event = event_pb2.Event.FromString(data[12 : 12 + length])
        losses += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "toy/loss"]
        data = data[16 + length :]
    assert losses == [(row["step"], row["loss"]) for row in rows(finished[0])]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": ToyTask(width=2)}, r"params/layer/kernel is \(3, 1\) there, and should be \(3, 2\)"),
        ({"schedule": dataclasses.replace(SCHEDULE, steps=30)}, "steps was 22 and is now 30"),
        ({"source": RECORDS[:-1]}, "examples was 21 and is now 20"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"source": []}, "no training examples"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused(interrupted, change, message):
    before = snapshot(interrupted)
    with pytest.raises(InputError, match=message):
        train(interrupted, **change)
    assert snapshot(interrupted) == before


def test_a_damaged_checkpoint_is_refused(interrupted, tmp_path):
    workdir = shutil.copytree(interrupted, tmp_path / "run")
    (workdir / "checkpoints/toy/10/state/params/layer/kernel/c/0/0").write_bytes(b"")
    with pytest.raises(InputError, match="toy/10 is damaged"):
        train(workdir)


class NanLoss(ToyTask):
    def losses(self, params, batch, keys):
        return {"loss": super().losses(params, batch, keys)["loss"] + jnp.nan}


class NanGradient(ToyTask):
    def losses(self, params, batch, keys):
        return {"loss": super().losses(params, batch, keys)["loss"] + jnp.sqrt(0 * params["layer"]["bias"])}


@pytest.mark.parametrize("task", [NanLoss(), NanGradient()])
def test_a_non_finite_step_stops_the_run_and_keeps_the_checkpoint(interrupted, tmp_path, task):
    workdir = shutil.copytree(interrupted, tmp_path / "run")
    before = snapshot(workdir / "checkpoints")
    with pytest.raises(DivergenceError, match=r'not finite at step 11 of the stage "toy"\. The checkpoint of step 10'):
        train(workdir, task)
    assert snapshot(workdir / "checkpoints") == before
    assert rows(workdir)[-1]["step"] == 10


def test_non_finite_weights_are_never_saved(tmp_path):
    with pytest.raises(DivergenceError, match="weights are not finite at step 1 "):
        train(tmp_path, schedule=dataclasses.replace(SCHEDULE, steps=1, learning_rate=1e38, weight_decay=1e38))
    assert saved_steps(tmp_path) == []


def test_an_error_in_a_later_example_reaches_the_caller(tmp_path):
    class Fails(ToyTask):
        calls = 0

        def example(self, record, rng):
            self.calls += 1
            if self.calls > SCHEDULE.batch_size:
                raise InputError("Mend the record.")
            return super().example(record, rng)

    with pytest.raises(InputError) as caught:
        train(tmp_path, Fails())
    assert str(caught.value) == "Mend the record."


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("steps", 0),
        ("steps", 2.5),
        ("batch_size", -8),
        ("learning_rate", float("nan")),
        ("warmup_fraction", 1.5),
        ("weight_decay", -1),
        ("clip_norm", 0),
        ("clip_norm", float("nan")),
        ("optimizer", "sgd"),
        ("profile_steps", -1),
        ("log_every", 0),
        ("checkpoint_every", 0),
    ],
)
def test_a_bad_schedule_is_refused_before_any_file_is_made(tmp_path, name, value):
    with pytest.raises(InputError, match=f'"toy" cannot run with {name}={value}'):
        train(tmp_path, schedule=dataclasses.replace(SCHEDULE, **{name: value}))
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("steps", "warmup", "decays"), [(1000, 100, True), (1000, 100, False), (7, 0, True), (1, 0, True)]
)
def test_the_rate_rises_in_a_line_and_then_follows_a_cosine_or_stays(steps, warmup, decays):
    schedule = dataclasses.replace(SCHEDULE, steps=steps, warmup_fraction=warmup / steps, cosine_decay=decays)
    rising = np.arange(1, warmup + 1) / (warmup + 1)
    later = (1 + np.cos(np.pi * decays * np.arange(steps - warmup) / (steps - warmup))) / 2
    expected = np.float32(SCHEDULE.learning_rate * np.concatenate([rising, later]))
    np.testing.assert_array_equal(TrainStep(ToyTask(), schedule).learning_rates, expected, strict=True)


def test_the_callback_gets_each_new_row_of_the_log_once(interrupted, tmp_path):
    whole, resumed = [], []
    for _ in range(2):  # The second call finds the stage finished.
        train(tmp_path / "whole", on_metrics=whole.append)
    assert whole == rows(tmp_path / "whole")
    train(shutil.copytree(interrupted, tmp_path / "resumed"), on_metrics=resumed.append)
    assert resumed == [row for row in whole if row["step"] > 10]


@pytest.mark.parametrize("fails_at", [10, 12])
def test_a_callback_that_fails_loses_no_checkpoint(finished, tmp_path, fails_at):
    def report(row):
        if row["step"] == fails_at:
            raise ConnectionError("The tracker is down.")

    with pytest.raises(ConnectionError, match="tracker is down"):
        train(tmp_path, on_metrics=report)
    assert saved_steps(tmp_path) == ["10"]
    jax.tree.map(np.testing.assert_array_equal, train(tmp_path), finished[1])
    assert rows(tmp_path) == rows(finished[0])
