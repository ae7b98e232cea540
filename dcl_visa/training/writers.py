"""A stage's metrics, as JSON lines and for TensorBoard."""

import json
import math
import shutil
from collections.abc import Callable, Mapping
from typing import Any, Self

import tensorboardX
from etils import epath

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.training import hosts, workdir

MetricsCallback = Callable[[dict[str, Any]], object]  # Takes a row of metrics.jsonl.


class MetricsWriter:
    """Only the lead host writes. A bucket cannot append, so it gets the logs whole, at each `flush`."""

    def __init__(self, folder: epath.Path, stage: str, resumed_step: int) -> None:
        """Forgets what `stage` logged after `resumed_step`, since those steps are about to run again."""
        self._path, self._stage, self._appends = folder / workdir.METRICS, stage, not buckets.is_url(folder)
        self._events = buckets.local(folder / workdir.TENSORBOARD / stage)
        workdir.write_on_lead(folder, lambda: self._start(resumed_step))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if hosts.is_lead():
            self._tensorboard.close()
            if not error_type:  # The last events, and any trace, are on the disk only now.
                buckets.send_missing(self._events)

    def write(self, step: int, metrics: Mapping[str, float]) -> dict[str, Any] | None:
        """Gives the row that it logged."""
        if not hosts.is_lead():
            return None
        values = {name: value if math.isfinite(value) else None for name, value in metrics.items()}  # JSON has no NaN.
        row = {"stage": self._stage, "step": step, **values}
        self._lines.append(f"{json.dumps(row)}\n".encode())
        if self._appends:
            with self._path.open("ab") as file:
                file.write(self._lines[-1])
        for name, value in values.items():
            if value is not None:
                self._tensorboard.add_scalar(f"{self._stage}/{name}", value, step)
        return row

    def flush(self) -> None:
        """The lead calls it before each checkpoint, so that a resumed run has all earlier rows."""
        self._tensorboard.flush()
        if not self._appends:
            self._path.write_bytes(b"".join(self._lines))
            buckets.send_missing(self._events)

    def _start(self, resumed_step: int) -> None:
        stored = self._path.read_bytes() if self._path.exists() else b""
        *lines, _ = stored.split(b"\n")  # A kill can leave the last line unfinished.
        try:
            rows = [(line + b"\n", json.loads(line)) for line in lines if line.strip()]
            self._lines = [line for line, row in rows if row["stage"] != self._stage or row["step"] <= resumed_step]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._path} has a line that is not a row of metrics. Delete that line.") from None
        if (kept := b"".join(self._lines)) != stored:
            files.write_bytes(self._path, kept)
        if not self._appends:  # The copy may be left from a run that has since been deleted.
            shutil.rmtree(self._events, ignore_errors=True)
        self._tensorboard = tensorboardX.SummaryWriter(self._events, purge_step=resumed_step + 1, flush_secs=1)
