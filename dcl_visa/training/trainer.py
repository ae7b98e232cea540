"""The one training loop."""

import contextlib
import dataclasses
import logging
import math
import threading
import zlib

import jax
import numpy as np
from etils import epath
from tqdm.auto import tqdm

from dcl_visa.errors import DivergenceError
from dcl_visa.io import buckets, files
from dcl_visa.training import hosts, input_pipeline, parallel
from dcl_visa.training.checkpoints import Checkpoints
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.step import STOP, Metrics, TrainState, TrainStep
from dcl_visa.training.task import Params, Source, Task
from dcl_visa.training.termination import TERMINATED, deferring_sigterm
from dcl_visa.training.timing import Stopwatch
from dcl_visa.training.workdir import CHECKPOINTS, absolute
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
    """Trains from `params`, and returns the weights in NumPy. `task.init` draws the modules that `params` lacks.

    The same call resumes from the stage's latest checkpoint. For a finished stage it changes no file.
    On SIGTERM it saves, and raises SystemExit.
    """
    schedule.check(stage)
    folder, train_step = absolute(workdir), TrainStep(task, schedule)
    stage_seed = zlib.crc32(f"{stage}:{seed}".encode())  # Stages that share a seed still draw different numbers.
    batches = input_pipeline.training_batches(source, task.example, batch_size=schedule.batch_size, seed=stage_seed)
    arguments = np.uint32(stage_seed), batches[0], params
    settings = {**dataclasses.asdict(schedule), "seed": seed, "examples": len(source)}

    with contextlib.ExitStack() as stack:
        stack.enter_context(hosts.noticing_loss())
        checkpoints = stack.enter_context(Checkpoints(folder / CHECKPOINTS / stage, settings))
        restored = checkpoints.restore(train_step.start.eval_shape(*arguments))
        saved, unlogged = restored or (jax.device_get(train_step.start(*arguments)), [])
        start = int(saved.step)
        if start == schedule.steps:
            return saved.params

        writer = stack.enter_context(MetricsWriter(folder, stage, start, on_metrics))
        stopwatch = stack.enter_context(Stopwatch(folder, stage, schedule.profile_steps))
        upcoming = stack.enter_context(input_pipeline.prefetch(batches, start, schedule.steps))
        progress = stack.enter_context(
            tqdm(
                desc=stage, initial=start, total=schedule.steps, unit="step", mininterval=1, disable=not hosts.is_lead()
            )
        )
        record = _Record(folder, stage, checkpoints, saved, unlogged)
        state, asked_to_stop = parallel.replicate(saved), threading.Event()
        for step, batch in enumerate(stopwatch.watch(upcoming), start + 1):
            state, metrics = train_step(state, batch, step - 1, asked_to_stop.is_set())
            if step == start + 1:  # While the step compiled, there was nothing to save.
                stack.enter_context(deferring_sigterm(asked_to_stop))
            saves = step % schedule.checkpoint_every == 0 or step == schedule.steps
            record.follow(step, metrics)
            if saves or step % schedule.log_every == 0:
                means = record.take_means()
                writer.write(step, means)
                progress.set_postfix(loss=f"{means['loss']:.4g}", refresh=False)
            if saves or record.stopping:
                record.save(state)
            progress.update()
            if record.stopping:
                break
        hosts.on_lead(stopwatch.save)
    hosts.on_lead(lambda: buckets.publish(folder))  # TensorBoard's file is whole only now.
    if any(hosts.gather(asked_to_stop.is_set())):
        _log.warning('Saved step %d of the stage "%s". Run the same command to go on.', record.saved.step, stage)
        raise SystemExit(TERMINATED)
    return record.saved.params


@dataclasses.dataclass
class _Record:
    """What the host knows of a run. It reads each step's metrics one step late, so that the devices never wait."""

    folder: epath.Path
    stage: str
    checkpoints: Checkpoints
    saved: TrainState
    unlogged: list[dict[str, float]]  # Each step's metrics since the last row of the log.
    stopping: bool = False  # Every host learns of it at the same step.
    _unread: tuple[int, Metrics] | None = None

    def follow(self, step: int, metrics: Metrics) -> None:
        self._read()
        self._unread = step, metrics

    def take_means(self) -> dict[str, float]:
        self._read()
        rows, self.unlogged = self.unlogged, []
        return {name: float(np.mean([row[name] for row in rows], dtype=np.float32)) for name in ("loss", *rows[0])}

    def save(self, state: TrainState) -> None:
        self._read()
        latest = parallel.unreplicate(state)
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(latest)):
            raise self._divergence("The weights are", int(latest.step))
        self.checkpoints.save(int(latest.step), latest, self.unlogged)
        hosts.on_lead(lambda: buckets.publish(self.folder))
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
