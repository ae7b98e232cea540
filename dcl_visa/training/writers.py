"""A stage's metrics, as JSON lines and for TensorBoard."""

import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import tensorboardX
from etils import epath

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.training import hosts, workdir

MetricsCallback = Callable[[dict[str, Any]], object]  # Takes a row of metrics.jsonl.


class MetricsWriter:
    """On any host but the lead, it writes nothing."""

    def __init__(self, folder: epath.Path, stage: str, resumed_step: int, on_metrics: MetricsCallback | None) -> None:
        """Forgets what `stage` logged after `resumed_step`, since those steps are about to run again."""
        self._path = folder / workdir.METRICS
        self._stage, self._on_metrics = stage, on_metrics
        hosts.on_lead(lambda: self._drop_rows_after(resumed_step) if self._path.exists() else None)
        if hosts.is_lead():
            events = os.fspath(folder / workdir.TENSORBOARD / stage)
            self._tensorboard = tensorboardX.SummaryWriter(events, purge_step=resumed_step + 1, flush_secs=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if hosts.is_lead():
            self._tensorboard.close()

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        if not hosts.is_lead():
            return
        values = {name: value if math.isfinite(value) else None for name, value in metrics.items()}  # JSON has no NaN.
        row = {"stage": self._stage, "step": step, **values}
        with self._path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        for name, value in values.items():
            if value is not None:
                self._tensorboard.add_scalar(f"{self._stage}/{name}", value, step)
        self._tensorboard.flush()
        if self._on_metrics:
            self._on_metrics(row)

    def _drop_rows_after(self, step: int) -> None:
        *lines, torn = self._path.read_bytes().split(b"\n")  # A kill can leave the last line unfinished.
        try:
            rows = [(line, json.loads(line)) for line in lines if line.strip()]
            kept = [line for line, row in rows if row["stage"] != self._stage or row["step"] <= step]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._path} has a line that is not a row of metrics. Delete that line.") from None
        if torn or kept != lines:
            files.write_bytes(self._path, b"".join(line + b"\n" for line in kept))
