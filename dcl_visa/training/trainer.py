"""The one training loop."""

import contextlib
import dataclasses
import logging
import math
import signal
import threading
import zlib
from collections.abc import Iterator

import jax
import numpy as np
from etils import epath
from tqdm.auto import tqdm

from dcl_visa.errors import DivergenceError
from dcl_visa.io import files
from dcl_visa.training import hosts, input_pipeline, parallel
from dcl_visa.training.checkpoints import Checkpoints, Rows
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.step import STOP, Metrics, TrainState, TrainStep
from dcl_visa.training.task import Params, Source, Task
from dcl_visa.training.timing import StepTimer
from dcl_visa.training.workdir import absolute, write_on_lead
from dcl_visa.training.writers import MetricsCallback, MetricsWriter

_log = logging.getLogger(__name__)


def fit(
    task: Task,
    source: Source,
    schedule: Schedule,
    *,
    workdir: files.PathLike,
    stage: str,
    seed: int,
    params: Params | None = None,
    on_metrics: MetricsCallback | None = None,
) -> Params:
    """Trains one stage. The same call resumes from its latest checkpoint, and for a finished stage changes no file.

    Args:
        task: Makes the examples, the initial weights and the losses.
        source: The training records.
        schedule: The optimiser, and how long it runs.
        workdir: Where the checkpoints and logs go.
        stage: Names this stage in the workdir and in the log.
        seed: With `stage`, fixes the initial weights, the order of the records and every random draw.
        params: Weights to start from. `task.init` draws the modules that they lack.
        on_metrics: Called on the lead host with each row of metrics.jsonl, after any checkpoint of that step is saved.
            A resumed run logs the steps after its checkpoint again. An exception in it ends the run.

    Returns:
        The trained weights, as NumPy arrays.

    Raises:
        DivergenceError: A loss, a gradient or a weight is not finite. The last checkpoint is kept.
        SystemExit: A host got SIGTERM or SIGHUP. The current step is saved first.
    """
    schedule.check(stage)
    folder, train_step = absolute(workdir), TrainStep(task, schedule)
    stage_seed = zlib.crc32(f"{stage}:{seed}".encode())  # Stages that share a seed still draw different numbers.
    batches = input_pipeline.training_batches(source, task.example, batch_size=schedule.batch_size, seed=stage_seed)
    arguments = np.uint32(stage_seed), batches[0], params
    settings = {**dataclasses.asdict(schedule), "seed": seed, "examples": len(source)}

    with contextlib.ExitStack() as stack:
        stack.enter_context(hosts.explaining_lost_host())
        checkpoints = stack.enter_context(Checkpoints(folder, stage, settings))
        restored = checkpoints.restore(train_step.start.eval_shape(*arguments))
        saved, unlogged = restored or (jax.device_get(train_step.start(*arguments)), [])
        start = int(saved.step)
        if start == schedule.steps:
            return saved.params

        writer = stack.enter_context(MetricsWriter(folder, stage, start))
        timer = stack.enter_context(StepTimer(folder, stage, schedule.profile_steps))
        upcoming = stack.enter_context(input_pipeline.prefetch(batches, start, schedule.steps))
        bar = stack.enter_context(
            tqdm(None, stage, schedule.steps, initial=start, unit="step", mininterval=1, disable=not hosts.is_lead())
        )
        progress = _Progress(folder, stage, checkpoints, writer, saved, unlogged)
        state, signals = parallel.replicate(saved), list[int]()
        for step, batch in enumerate(timer.timed(upcoming), start + 1):
            state, metrics = train_step(state, batch, step - 1, bool(signals))
            if step == start + 1:  # While the step compiled, there was nothing to save.
                stack.enter_context(_deferring_signals(signals))
            saves, row = step % schedule.checkpoint_every == 0 or step == schedule.steps, None
            progress.add(step, metrics)
            if saves or step % schedule.log_every == 0:
                row = writer.write(step, means := progress.take_means())
                bar.set_postfix(loss=f"{means['loss']:.4g}", refresh=False)
            if saves or progress.stopping:
                progress.save(state)
            if row and on_metrics:
                on_metrics(row)
            if not signals:  # After a hang-up, the bar may have nowhere to go.
                bar.update()
            if progress.stopping:
                break
        write_on_lead(folder, timer.save)
    if number := max(hosts.gather(max(signals, default=0))):
        _log.warning('Saved step %d of the stage "%s". Run the same command to go on.', progress.saved.step, stage)
        raise SystemExit(128 + number)  # As a shell reports that signal.
    return progress.saved.params


@dataclasses.dataclass
class _Progress:
    """What the host knows of a run. It reads each step's metrics one step late, so that the devices never wait."""

    folder: epath.Path
    stage: str
    checkpoints: Checkpoints
    writer: MetricsWriter
    saved: TrainState
    unlogged: Rows
    stopping: bool = False  # Every host learns of it at the same step.
    _unread: tuple[int, Metrics] | None = None

    def add(self, step: int, metrics: Metrics) -> None:
        self._read()
        self._unread = step, metrics

    def take_means(self) -> dict[str, float]:
        self._read()
        rows, self.unlogged = self.unlogged, []
        return {name: float(np.mean([row[name] for row in rows], dtype=np.float32)) for name in ("loss", *rows[0])}

    def save(self, state: TrainState) -> None:
        def write() -> None:
            self.writer.flush()
            self.checkpoints.save(int(latest.step), latest, self.unlogged)

        self._read()
        latest = parallel.unreplicate(state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(latest)):
            raise self._divergence("The weights are", int(latest.step))
        write_on_lead(self.folder, write)
        self.saved = latest

    def _read(self) -> None:
        if self._unread:
            (step, metrics), self._unread = self._unread, None
            row = {name: float(value) for name, value in parallel.unreplicate(metrics).items()}
            if not math.isfinite(row["loss"] + row["gradient_norm"]):
                raise self._divergence("The loss or its gradient is", step)
            self.stopping |= row.pop(STOP) > 0
            self.unlogged.append(row)

    def _divergence(self, subject: str, step: int) -> DivergenceError:
        kept = f"The checkpoint of step {self.saved.step} is kept" if self.saved.step else "No checkpoint was saved"
        return DivergenceError(
            f'{subject} not finite at step {step} of the stage "{self.stage}". {kept}. '
            "Check the data, or lower the stage's learning_rate and train in a new workdir."
        )


@contextlib.contextmanager
def _deferring_signals(received: list[int]) -> Iterator[None]:
    """Notes a preemption or a hang-up in place of dying. Elsewhere they kill at once, which every write survives."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # Python gives signals to no other.
            for number in (signal.SIGTERM, signal.SIGHUP):
                if (previous := signal.getsignal(number)) != signal.SIG_IGN:  # As nohup leaves SIGHUP.
                    signal.signal(number, lambda number, _: received.append(number))
                    stack.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        yield
