"""Where a stage's time goes: to its first steps, to waiting for input, and to any later compilation."""

import time
from collections.abc import Iterable, Iterator
from typing import Any, Self

import jax
from etils import epath

from dcl_visa.io import buckets, files
from dcl_visa.training import hosts, workdir
from dcl_visa.training.task import Batch

FIRST_STEPS = 2  # These compile, and fill the prefetch buffer.
_COMPILATION = "/jax/core/compile/backend_compile_duration"  # Also sent for a program from the persistent cache.


class StepTimer:
    """Times one stage, and traces the `profile_steps` after the first ones."""

    def __init__(self, folder: epath.Path, stage: str, profile_steps: int) -> None:
        self._folder, self._stage = folder, stage
        self._profile_steps = profile_steps * hosts.is_lead()
        self._steps, self._late_compilations, self._waited, self._tracing = 0, 0, 0.0, False
        self._began = self._warm = self._ended = time.perf_counter()

    def __enter__(self) -> Self:
        jax.monitoring.register_event_duration_secs_listener(self._count_compilation)
        return self

    def __exit__(self, *exception: object) -> None:
        jax.monitoring.unregister_event_duration_listener(self._count_compilation)
        self._trace(False)

    def timed(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """A device may still be busy while the host waits, so the wait is an upper bound."""
        for batch in batches:
            if self._steps >= FIRST_STEPS:
                self._waited += time.perf_counter() - self._ended
            self._trace(0 <= self._steps - FIRST_STEPS < self._profile_steps)
            yield batch
            self._steps, self._ended = self._steps + 1, time.perf_counter()
            if self._steps <= FIRST_STEPS:
                self._warm = self._ended

    def save(self) -> None:
        """Adds the stage to the workdir's timings. After a resumption, they cover the steps since."""
        path, seconds = self._folder / workdir.TIMINGS, self._ended - self._warm
        timings = {
            "first_steps_seconds": self._warm - self._began,
            "later_steps": max(self._steps - FIRST_STEPS, 0),
            "later_seconds": seconds,
            "input_wait_share": self._waited / seconds if seconds else 0.0,
            "later_compilations": self._late_compilations,
        }
        files.write_json(path, (files.read_json(path) if path.exists() else {}) | {self._stage: timings})

    def _count_compilation(self, event: str, duration_secs: float, **_: Any) -> None:
        self._late_compilations += event == _COMPILATION and self._steps >= FIRST_STEPS

    def _trace(self, wanted: bool) -> None:
        if wanted and not self._tracing:
            jax.profiler.start_trace(buckets.local(self._folder / workdir.TENSORBOARD / self._stage))
        elif self._tracing and not wanted:
            jax.profiler.stop_trace()
        self._tracing = wanted
