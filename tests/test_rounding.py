"""Hosts change the real models' weights by rounding alone: in float64, the difference goes. Run with -s to see it."""

import sys

import numpy as np
import pytest
from processes import SUPPORT, hosts_running, output_of, started

from dcl_visa.io.cache import read_arrays

pytestmark = [pytest.mark.slow, pytest.mark.long]


def weights(folder):
    """Each stage's, as one vector."""
    stages = {path.name: read_arrays(path) for path in (folder / "run" / "float64").iterdir()}
    assert {leaf.dtype for leaves in stages.values() for leaf in leaves.values()} == {np.dtype(np.float64)}
    return {
        stage: np.concatenate([leaves[name].ravel() for name in sorted(leaves)]) for stage, leaves in stages.items()
    }


@pytest.mark.parametrize("config", ["visa_small:smoke", "dcl_small:smoke"])
def test_in_float64_two_hosts_of_two_devices_end_at_one_device_s_weights(tmp_path, monkeypatch, config):
    script = [sys.executable, SUPPORT / "float64_run.py", config, tmp_path / "world"]
    with started([*script, tmp_path / "one"]) as child:
        output_of(child)
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    with hosts_running([[*script, tmp_path / "two"]] * 2, tmp_path / "homes") as children:
        for child in children:
            output_of(child)
    one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
    distances = {stage: float(np.linalg.norm(one[stage] - two[stage]) / np.linalg.norm(one[stage])) for stage in one}
    print(distances)
    assert one.keys() == two.keys() and max(distances.values()) < 1e-6
