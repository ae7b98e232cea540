"""Interrupts a run of the toy task, and reads its workdir."""

import json

import pytest
from toy_task import train

from dcl_visa.training import writers


def rows(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def assert_close_logs(log, expected):
    for row, other in zip(log, expected, strict=True):
        assert row.pop("stage") == other.pop("stage") and row == pytest.approx(other, rel=1e-4, abs=1e-6)


def saved_steps(workdir):
    return [path.name for path in (workdir / "checkpoints" / "toy").iterdir()]


def interrupt(workdir, step):
    """Trains until just after `step` is logged, which is before any checkpoint of that step is saved."""
    write = writers.MetricsWriter.write

    def write_and_stop(self, logged, metrics):
        write(self, logged, metrics)
        if logged == step:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writers.MetricsWriter, "write", write_and_stop)
        train(workdir)
