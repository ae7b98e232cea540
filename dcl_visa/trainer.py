"""The one training loop."""

import dataclasses
import functools
import math
import zlib
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float, Int, UInt32
from tqdm.auto import tqdm

from dcl_visa import files, input_pipeline, parallel
from dcl_visa.checkpoints import Checkpoints
from dcl_visa.errors import DivergenceError, InputError
from dcl_visa.task import Batch, Params, Source, Task
from dcl_visa.workdir import CHECKPOINTS, absolute
from dcl_visa.writers import MetricsWriter

Metrics = Mapping[str, Float[Array, ""]]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """An optimiser, with a linear warm-up and then a cosine decay to zero or a constant rate."""

    steps: int
    batch_size: int  # Over all devices.
    learning_rate: float
    warmup_fraction: float = 0.05
    cosine_decay: bool = True
    weight_decay: float = 0.0  # Of matrices and kernels, not of biases or scales.
    clip_norm: float = 1.0  # Of the whole gradient.
    optimizer: str = "adamw"  # Or "muon", which orthogonalises the kernels' updates and leaves the rest to AdamW.
    log_every: int = 50
    checkpoint_every: int = 500

    def check(self, stage: str) -> None:
        """Refuses a schedule that cannot run on this machine. Call it for every stage before the first starts."""
        devices = parallel.device_count()
        counts = ("steps", "batch_size", "log_every", "checkpoint_every")
        rules = [
            *((name, isinstance(n := getattr(self, name), int) and n > 0, "a whole number above 0") for name in counts),
            ("batch_size", self.batch_size % devices == 0, f"a multiple of the {devices} devices"),
            ("learning_rate", 0 < self.learning_rate < math.inf, "above 0"),
            ("warmup_fraction", 0 <= self.warmup_fraction < 1, "at least 0 and below 1, to end before the run does"),
            ("weight_decay", 0 <= self.weight_decay < math.inf, "at least 0"),
            ("optimizer", self.optimizer in ("adamw", "muon"), "adamw or muon"),
            ("clip_norm", self.clip_norm > 0, "above 0"),
        ]
        for name, holds, remedy in rules:
            if not holds:
                raise InputError(f'The stage "{stage}" cannot run with {name}={getattr(self, name)}. Make it {remedy}.')

    def rate(self, step: Int[Array, ""]) -> Float[Array, ""]:
        warmup = int(self.warmup_fraction * self.steps)
        first = self.learning_rate / (warmup + 1)  # Above 0, so that no step is wasted.
        last = 0.0 if self.cosine_decay else self.learning_rate
        return jnp.asarray(
            optax.warmup_cosine_decay_schedule(first, self.learning_rate, warmup, self.steps, last)(step)
        )

    def transformation(self) -> optax.GradientTransformation:
        if self.optimizer == "muon":
            # Updates of AdamW's usual size, so that one learning rate serves both.
            update = optax.contrib.muon(
                self.rate,
                weight_decay=self.weight_decay,
                consistent_rms=0.2,
                muon_weight_dimension_numbers=_kernel_axes,
            )
        else:
            matrices = functools.partial(jax.tree.map, lambda weights: weights.ndim > 1)
            update = optax.adamw(self.rate, weight_decay=self.weight_decay, mask=matrices)
        return optax.chain(optax.clip_by_global_norm(self.clip_norm), update)


def _kernel_axes(params: Params) -> Params:
    """The input and output axes of each dense or convolutional kernel that is not a narrow head."""

    def axes(path: tuple[object, ...], weights: Array) -> optax.contrib.MuonDimensionNumbers | None:
        if jax.tree_util.keystr(path[-1:], simple=True) != "kernel" or weights.shape[-1] < 8:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(weights.ndim - 1)), weights.ndim - 1)

    return jax.tree.map_with_path(axes, params)


class TrainState(struct.PyTreeNode):
    step: Int[Array, ""]  # Also the data position: the index of the next batch.
    key_data: UInt32[Array, " 2"]
    params: Params
    optimizer_state: optax.OptState


def fit(
    task: Task,
    source: Source,
    schedule: Schedule,
    *,
    workdir: files.PathLike,
    stage: str,
    seed: int,
    params: Params | None = None,
) -> Params:
    """Trains from `params`, and returns the weights in NumPy. `task.init` draws the modules that `params` lacks.

    The same call resumes from the stage's latest checkpoint. For a finished stage it changes no file.
    """
    schedule.check(stage)
    folder = absolute(workdir)
    stage_seed = zlib.crc32(f"{stage}:{seed}".encode())  # Stages that share a seed still draw different numbers.
    batches = input_pipeline.training_batches(source, task.example, batch_size=schedule.batch_size, seed=stage_seed)
    initial_state = jax.jit(functools.partial(_initial_state, task, schedule))
    arguments = (np.uint32(stage_seed), batches[0], params)
    settings = {**dataclasses.asdict(schedule), "seed": seed, "examples": len(source)}

    with Checkpoints(folder / CHECKPOINTS / stage, settings) as checkpoints:
        saved = checkpoints.restore(initial_state.eval_shape(*arguments))
        if saved is None:
            saved = jax.device_get(initial_state(*arguments))
        start = int(saved.step)
        if start == schedule.steps:
            return saved.params

        train_step = parallel.across_devices(functools.partial(_train_step, task, schedule), donate_first=True)
        state = parallel.replicate(saved)
        unread: list[Metrics] = []  # Left on the devices between logs, so that the loop does not wait for them.
        with (
            MetricsWriter(folder, stage, start) as writer,
            input_pipeline.prefetch(batches, start, schedule.steps) as upcoming,
            tqdm(desc=stage, initial=start, total=schedule.steps, unit="step", mininterval=1) as progress,
        ):
            for step, batch in enumerate(upcoming, start + 1):
                state, metrics = train_step(state, parallel.shard(batch))
                unread.append(metrics)
                saves = step % schedule.checkpoint_every == 0 or step == schedule.steps
                # Each checkpoint has its row, so that a resumed run's rows average the same steps.
                if saves or step % schedule.log_every == 0:
                    history = parallel.stack(parallel.unreplicate(unread))
                    finite = np.isfinite(history["loss"]) & np.isfinite(history["gradient_norm"])
                    if not finite.all():
                        first = step - len(unread) + 1 + int(finite.argmin())
                        raise _divergence("The loss or its gradient is", stage, first, int(saved.step))
                    means = {name: float(history[name].mean()) for name in ("loss", *history)}
                    writer.write(step, means)
                    progress.set_postfix(loss=f"{means['loss']:.4g}", refresh=False)
                    unread.clear()
                if saves:
                    latest = parallel.unreplicate(state)
                    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(latest)):
                        raise _divergence("The weights are", stage, step, int(saved.step))
                    checkpoints.save(step, saved := latest)
                progress.update()
    return saved.params


def _initial_state(
    task: Task, schedule: Schedule, seed: UInt32[Array, ""], batch: Batch, params: Params | None
) -> TrainState:
    init_key, train_key = jax.random.split(jax.random.key(seed))
    params = {**task.init(init_key, batch), **(params or {})}
    return TrainState(jnp.int32(0), jax.random.key_data(train_key), params, schedule.transformation().init(params))


def _train_step(task: Task, schedule: Schedule, state: TrainState, batch: Batch) -> tuple[TrainState, Metrics]:
    # Keys are drawn for the whole batch, so an example's key does not depend on the device that holds it.
    step_key = jax.random.fold_in(jax.random.wrap_key_data(state.key_data), state.step)
    device_batch_size = len(jax.tree.leaves(batch)[0])
    keys = jax.random.split(step_key, schedule.batch_size).reshape(-1, device_batch_size)[parallel.device_index()]

    def objective(params: Params) -> tuple[Float[Array, ""], Metrics]:
        means = {name: jnp.mean(values) for name, values in task.losses(params, batch, keys).items()}
        return means["loss"], means

    gradients, metrics = parallel.mean(jax.grad(objective, has_aux=True)(state.params))
    updates, optimizer_state = schedule.transformation().update(gradients, state.optimizer_state, state.params)
    metrics |= {"gradient_norm": optax.tree.norm(gradients), "learning_rate": schedule.rate(state.step)}
    params = optax.apply_updates(state.params, updates)
    return state.replace(step=state.step + 1, params=params, optimizer_state=optimizer_state), metrics


def _divergence(subject: str, stage: str, step: int, saved_step: int) -> DivergenceError:
    kept = f"The checkpoint of step {saved_step} is kept" if saved_step else "No checkpoint was saved"
    return DivergenceError(
        f'{subject} not finite at step {step} of the stage "{stage}". {kept}. '
        "Check the data, or lower the stage's learning_rate and train in a new workdir."
    )
