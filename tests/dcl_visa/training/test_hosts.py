"""Scenario 15: several hosts, as real processes on loopback."""

import json
import signal
import sys

import jax
import numpy as np
import pytest
from processes import hosts_running, output_of, toy_command, wait_until
from toy_logs import assert_close_logs, rows
from toy_run import HELD_OUT, STAGES, run
from toy_task import RECORDS, SCHEDULE

from dcl_visa.errors import InputError
from dcl_visa.io import export
from dcl_visa.training import hosts, parallel

RUN = "gs://models/toy run"


@pytest.mark.parametrize(("items", "count"), [(13, 2), (1, 4), (0, 2), (703, 8)])
def test_the_shares_hold_each_item_once(monkeypatch, items, count):
    shares = []
    monkeypatch.setattr(hosts, "count", lambda: count)
    for host in range(count):
        monkeypatch.setattr(hosts, "index", lambda host=host: host)
        shares.append(hosts.share(range(items)))
    assert [item for share in shares for item in share] == list(range(items))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.parametrize(
    "settings", [{}, {"DCL_VISA_HOSTS": "2", "DCL_VISA_HOST": "2"}, {"DCL_VISA_HOSTS": "two", "DCL_VISA_HOST": "0"}]
)
def test_hosts_that_are_named_wrongly_are_refused(monkeypatch, settings):
    for name, value in ({"JAX_COORDINATOR_ADDRESS": "127.0.0.1:1"} | settings).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="DCL_VISA_HOST"):
        parallel.join_hosts()


@pytest.mark.parametrize("address", ["", "127.0.0.1:1"], ids=["pod", "named"])
def test_a_network_error_in_finding_the_hosts_is_a_message(monkeypatch, address):
    def unreachable(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr(jax.distributed, "initialize", unreachable)  # noqa: TID251
    monkeypatch.setattr(parallel, "expected_accelerator", lambda: "tpu")
    for name, value in {"JAX_COORDINATOR_ADDRESS": address, "DCL_VISA_HOSTS": "2", "DCL_VISA_HOST": "1"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=r"hosts .*\(no route\)\. Check the"):
        parallel.join_hosts()


def test_a_cpu_run_looks_for_no_cluster(monkeypatch):
    monkeypatch.setattr(jax.distributed, "initialize", pytest.fail)  # noqa: TID251
    parallel.join_hosts()
    assert hosts.count() == 1


@pytest.mark.slow
def test_two_hosts_survive_a_death_and_a_preemption_and_equal_one(tmp_path, bucket, capfd):
    def two_hosts(homes, pause):
        return hosts_running([toy_command(RUN, "gs://models/cache", pause)] * 2, tmp_path / homes)

    def stored(step):
        return lambda: f"{RUN}/checkpoints/{step}/commit_success.txt" in bucket.objects

    with two_hosts("a", 0.04) as (lead, other):
        wait_until(stored("first/10"), lead)
        other.kill()
        assert lead.wait(timeout=90) != 0
    assert len(bucket.read("gs://models/cache")) == len(RECORDS)

    with two_hosts("b", 0.04) as (lead, other):  # New machines, which have only the bucket.
        wait_until(stored("second/10"), lead)
        other.send_signal(signal.SIGTERM)
        assert [lead.wait(timeout=90), other.wait(timeout=90)] == [143, 143]
    (step,) = {int(name.split("/")[0]) for name in bucket.read(f"{RUN}/checkpoints/second")}
    assert 10 < step < SCHEDULE.steps

    with two_hosts("c", 0) as children:
        first, second = (output_of(child) for child in children)
    assert first == second and first["computed"] == 0
    assert first["read"] == (len(STAGES) + SCHEDULE.steps - step) * SCHEDULE.batch_size // 2
    assert [len(part) for part in first["predictions"]] == [7, 6]
    assert first["callbacks"][0] > 0 == first["callbacks"][1]
    assert not list((tmp_path / "c" / "1").rglob(".lock"))

    (alone,) = run(tmp_path / "alone", tmp_path / "cache")["predictions"]
    assert len(alone) == HELD_OUT and first["predictions"][0] | first["predictions"][1] == pytest.approx(
        alone, abs=1e-4
    )
    weights = (export.load_model(place, kind="toy").params for place in (RUN, tmp_path / "alone"))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), *weights)
    log = [json.loads(line) for line in bucket.read(RUN)["metrics.jsonl"].splitlines()]
    assert_close_logs(log, rows(tmp_path / "alone"))
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.slow
def test_two_hosts_share_a_cache_s_work_and_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")  # A step then joins another group than the first collective's.
    command = toy_command(tmp_path / "run", tmp_path / "cache")
    with hosts_running([command] * 2, tmp_path / "homes") as children:
        assert [output_of(child)["computed"] for child in children] == [11, 10]
    (tmp_path / "run" / "config.json").write_text("{}")
    with hosts_running([command] * 2, tmp_path / "homes") as children:
        assert [child.wait(timeout=120) for child in children] == [2, 2]


@pytest.mark.slow
def test_a_host_waits_for_the_lead_longer_than_a_first_collective_would(tmp_path):
    script = """
import json, time
from dcl_visa.training import hosts, parallel
parallel.join_hosts()
with hosts.stdout_to_stderr():
    values = [hosts.on_lead(lambda: time.sleep(40) or "late"), hosts.gather("é" * 5000 * hosts.index())]
print(json.dumps(values))
"""
    with hosts_running([[sys.executable, "-c", script]] * 2, tmp_path) as children:
        assert [output_of(child) for child in children] == [["late", ["", "é" * 5000]]] * 2


def test_the_lead_is_the_devices_first_host_whatever_its_worker_number(monkeypatch):
    monkeypatch.setenv("DCL_VISA_HOST", "2")
    assert jax.process_index() == 0 and hosts.is_lead()
