"""Micro-batches, rematerialisation, bfloat16, and what a stage reports of its time."""

import dataclasses
import json
import threading
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toy_logs import assert_close_logs, interrupt, rows
from toy_task import RECORDS, SCHEDULE, ToyTask, train

from dcl_visa.errors import InputError
from dcl_visa.training import parallel, step
from dcl_visa.training.precision import in_bfloat16
from dcl_visa.training.step import TrainStep


@pytest.mark.parametrize("change", [{"micro_batches": 4}, {"rematerialize": True}])
def test_saving_memory_changes_results_only_by_rounding_and_may_begin_at_a_resumption(tmp_path, change):
    expected = train(tmp_path / "plain")
    interrupt(tmp_path / "changed", 12)
    params = train(tmp_path / "changed", schedule=dataclasses.replace(SCHEDULE, **change))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), params, expected)
    assert_close_logs(rows(tmp_path / "changed"), rows(tmp_path / "plain"))


def test_the_number_of_cores_changes_results_only_by_rounding(tmp_path, monkeypatch):
    results = []
    for cores, passes in ((1, 1), (6, 4)):
        monkeypatch.setattr(step, "cpu_count", lambda cores=cores: cores)
        assert TrainStep(ToyTask(), SCHEDULE).update.micro_batches == passes
        results.append(train(tmp_path / str(cores)))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *results)
    assert_close_logs(rows(tmp_path / "6"), rows(tmp_path / "1"))


@pytest.mark.parametrize("precision", [None, "highest"])
def test_threads_share_the_steps_unless_they_would_lose_the_caller_s_settings(tmp_path, monkeypatch, precision):
    shard, seen = parallel.shard, set()

    def noting(batch):
        seen.add((threading.current_thread() is threading.main_thread(), jax.config.jax_default_matmul_precision))
        return shard(batch)

    monkeypatch.setattr(step, "cpu_count", lambda: 2)
    monkeypatch.setattr(parallel, "shard", noting)
    with jax.default_matmul_precision(precision):
        train(tmp_path)
    assert seen == ({(True, "highest")} if precision else {(True, None), (False, None)})


@pytest.mark.parametrize(("name", "value"), [("micro_batches", 3), ("micro_batches", 0), ("precision", "float16")])
def test_a_setting_that_cannot_work_is_refused(name, value):
    with pytest.raises(InputError, match=f"{name}={value}"):
        dataclasses.replace(SCHEDULE, **{name: value}).check("toy")


def test_only_the_named_layers_compute_in_bfloat16():
    class Clock(nn.Module):
        @nn.compact
        def __call__(self, seconds):
            return [nn.Dense(1, kernel_init=nn.initializers.ones, name=name)(seconds)[0] for name in ("wide", "head")]

    seconds = jnp.array([301.3])
    params = Clock().init(jax.random.key(0), seconds)["params"]
    mixed = in_bfloat16(lambda params: Clock().apply({"params": params}, seconds), "^wide/")
    assert list(map(float, mixed(params))) == [302, pytest.approx(301.3)]
    assert {leaf.dtype.name for leaf in jax.tree.leaves(jax.grad(lambda weights: sum(mixed(weights)))(params))} == {
        "float32"
    }


def test_a_step_reuses_the_state_s_memory():
    step, batch = TrainStep(ToyTask(), SCHEDULE), parallel.stack(RECORDS[: SCHEDULE.batch_size])
    state, _ = step(parallel.replicate(step.start(np.uint32(0), batch, None)), batch, 0)
    step(state, batch, 1)
    assert state.params["layer"]["kernel"].is_deleted()


def test_timings_show_a_slow_input_and_a_late_compilation_and_a_trace_is_written(tmp_path):
    class Wasteful(ToyTask):
        calls = 0

        def example(self, record, rng):
            self.calls += 1
            if self.calls == 15 * SCHEDULE.batch_size:
                jax.jit(lambda: jnp.ones(3))()
                time.sleep(0.1)
            return super().example(record, rng)

    train(tmp_path, stage="plain")
    train(tmp_path, Wasteful(), stage="wasteful", schedule=dataclasses.replace(SCHEDULE, profile_steps=2))
    plain, wasteful = json.loads((tmp_path / "timings.json").read_text()).values()
    assert (plain["later_steps"], plain["later_compilations"], wasteful["later_compilations"]) == (20, 0, 1)
    assert 0 < wasteful["input_wait_share"] < 1
    assert [path.parts[-5] for path in tmp_path.rglob("*.xplane.pb")] == ["wasteful"]
