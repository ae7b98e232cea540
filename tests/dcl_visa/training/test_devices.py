"""The device count changes no result. Other counts run in a child process, with this file as its script."""

import dataclasses
import os
import pathlib
import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import struct
from processes import SUPPORT
from toy_logs import assert_close_logs, interrupt, rows
from toy_task import SCHEDULE, train

from dcl_visa.errors import InputError
from dcl_visa.io import export
from dcl_visa.training import parallel
from dcl_visa.training.inference import BatchRunner, predict_all


class Item(struct.PyTreeNode):
    number: np.ndarray
    values: np.ndarray


def check_each_example_is_scored_once():
    traces = []

    def function(params, batch):
        traces.append(batch)
        return {"item": batch, "score": batch.values @ params["weights"] / batch.values.sum(axis=1)}

    params = {"weights": np.array([1, 2, 3], np.float32)}
    values = np.random.default_rng(0).uniform(1, 2, (703, 3)).astype(np.float32)
    items = [Item(np.int32(number), row) for number, row in enumerate(values)]
    expected = values @ params["weights"] / values.sum(axis=1)
    for count in (0, 1, 13, 703):  # With 1, each device but the first gets only padding.
        results = predict_all(function, params, items[:count], batch_size=4)
        assert [int(result["item"].number) for result in results] == list(range(count))
        np.testing.assert_allclose([result["score"] for result in results], expected[:count], rtol=1e-5)
    assert len(traces) == 1
    (alone,) = BatchRunner(function, params, batch_size=1)(items[702:])
    np.testing.assert_allclose(alone["score"], results[702]["score"], rtol=1e-5)


def test_each_example_is_scored_once_on_one_device():
    check_each_example_is_scored_once()


@pytest.mark.parametrize("count", [8, pytest.param(2, marks=pytest.mark.slow)])
def test_several_devices_equal_one(count, tmp_path):
    interrupt(tmp_path / "from_one", 12)
    settings = {"XLA_FLAGS": f"--xla_force_host_platform_device_count={count}", "PYTHONPATH": str(SUPPORT)}
    subprocess.run([sys.executable, __file__, str(count), tmp_path], env=os.environ | settings, check=True)

    expected = train(tmp_path / "one")
    for name in ("several", "from_one"):
        for params in (export.load_model(tmp_path / name, kind="toy").params, train(tmp_path / name)):
            jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), params, expected)
        assert_close_logs(rows(tmp_path / name), rows(tmp_path / "one"))


def test_an_absent_device_is_refused():
    script = "from dcl_visa import cli; from dcl_visa.training import parallel; "
    script += "raise SystemExit(cli.run_command(parallel.device_count))"
    environment = os.environ | {"JAX_PLATFORMS": "absent"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.returncode == 2 and "JAX_PLATFORMS" in result.stderr and "Traceback" not in result.stderr


def on_several_devices(count, folder):
    assert parallel.device_count() == count
    check_each_example_is_scored_once()
    with pytest.raises(InputError, match=f"batch_size={count + 1}. Make it a multiple of the {count} devices"):
        dataclasses.replace(SCHEDULE, batch_size=count + 1).check("toy")
    for name in ("several", "from_one"):
        export.save_model(folder / name / "model", kind="toy", config={}, metadata={}, params=train(folder / name))


if __name__ == "__main__":
    on_several_devices(int(sys.argv[1]), pathlib.Path(sys.argv[2]))
