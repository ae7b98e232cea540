"""A training step, as two compiled programs: the gradient, and the update.

Neither holds the learning rate or the number of steps, so stages and sweeps that differ in those compile once.
Micro-batches are a loop on the host, since a CPU is ten times slower at a convolution's gradient inside a `scan`.
XLA cannot share small operations among a CPU's cores, so there threads divide each micro-batch.
"""

import concurrent.futures
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, Int, UInt32
from loky import cpu_count  # It obeys a container's quota.

from dcl_visa.training import hosts, parallel
from dcl_visa.training.precision import in_bfloat16
from dcl_visa.training.rematerialization import KEPT
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.task import Batch, Params, Task

Metrics = Mapping[str, Float[Array, ""]]
STOP = "stop"  # Among a step's metrics: above 0 if any host was asked to stop.
_MAX_THREADS = 8


class TrainState(struct.PyTreeNode):
    """All that a checkpoint holds. The names of its fields are stored."""

    step: Int[Array, ""]  # Also the data position: the index of the next batch.
    key_data: UInt32[Array, " 2"]
    params: Params
    optimizer_state: optax.OptState


@dataclasses.dataclass(frozen=True)
class Gradient:
    """One device's gradient and metrics, on one micro-batch."""

    task: Task
    precision: str
    rematerialize: bool

    def __call__(
        self, params: Params, key_data: UInt32[Array, " 2"], step: Int[Array, ""], rows: Int[Array, " B"], batch: Batch
    ) -> tuple[Params, Metrics]:
        # A key belongs to an example's row in the whole batch, whichever device or pass it falls to.
        step_key = jax.random.fold_in(jax.random.wrap_key_data(key_data), step)
        keys = jax.vmap(jax.random.fold_in, (None, 0))(step_key, rows)
        losses = self.task.losses
        if self.precision == "bfloat16":
            losses = in_bfloat16(losses, self.task.wide_layers)

        def objective(params: Params) -> tuple[Float[Array, ""], Metrics]:
            means = {name: jnp.mean(values, dtype=jnp.float32) for name, values in losses(params, batch, keys).items()}
            return means["loss"], means

        if self.rematerialize:
            objective = jax.checkpoint(objective, policy=jax.checkpoint_policies.save_only_these_names(KEPT))
        return jax.grad(objective, has_aux=True)(params)


@dataclasses.dataclass(frozen=True)
class Update:
    """Averages the gradients over devices and micro-batches, and applies them."""

    optimizer: str
    weight_decay: float
    clip_norm: float
    micro_batches: int

    def __call__(
        self, state: TrainState, sums: tuple[Params, Metrics], rate: Float[Array, ""], stop: Bool[Array, ""]
    ) -> tuple[TrainState, Metrics]:
        gradients, metrics = parallel.mean(optax.tree.scale(1 / self.micro_batches, sums))
        updates, optimizer_state = self.transformation().update(gradients, state.optimizer_state, state.params)
        params = optax.tree.add_scale(state.params, rate, updates)
        metrics |= {"gradient_norm": optax.tree.norm(gradients), "learning_rate": rate, STOP: parallel.mean(1.0 * stop)}
        return state.replace(step=state.step + 1, params=params, optimizer_state=optimizer_state), metrics

    def transformation(self) -> optax.GradientTransformation:
        """At a learning rate of 1."""
        if self.optimizer == "muon":
            # Updates of AdamW's usual size, so that one learning rate serves both.
            update = optax.contrib.muon(
                1.0, weight_decay=self.weight_decay, consistent_rms=0.2, muon_weight_dimension_numbers=_kernel_axes
            )
        else:
            matrices = functools.partial(jax.tree.map, lambda weights: weights.ndim > 1)
            update = optax.adamw(1.0, weight_decay=self.weight_decay, mask=matrices)
        return optax.chain(optax.clip_by_global_norm(self.clip_norm), update)


class TrainStep:
    """Advances a replicated state by this host's share of a batch. The old state's memory is reused."""

    def __init__(self, task: Task, schedule: Schedule) -> None:
        self.gradient = Gradient(task, schedule.precision, schedule.rematerialize)
        self._threads = _thread_count(schedule)
        self._map: Callable[..., Iterator[Any]] | None = None
        passes = schedule.micro_batches * self._threads
        self.update = Update(schedule.optimizer, schedule.weight_decay, schedule.clip_norm, passes)
        self._schedule = schedule
        self._gradient, self._update = _compiled(self.gradient, False), _compiled(self.update, True)
        self._add = parallel.across_hosts(optax.tree.add, donate_first=True)
        self.start = _jit_for_one_call(self._initial_state)

    def _initial_state(self, seed: UInt32[Array, ""], batch: Batch, params: Params | None) -> TrainState:
        """The task draws the modules that `params` lacks."""
        init_key, train_key = jax.random.split(jax.random.key(seed))
        params = {**self.gradient.task.init(init_key, batch), **(params or {})}
        optimizer_state = self.update.transformation().init(params)
        return TrainState(jnp.int32(0), jax.random.key_data(train_key), params, optimizer_state)

    def __call__(self, state: TrainState, batch: Batch, step: int, stop: bool = False) -> tuple[TrainState, Metrics]:
        """`step` equals `state.step`, and saves waiting for the devices. `stop` asks every host to stop."""
        rows = np.array(hosts.share(range(self._schedule.batch_size)), np.int32)

        def gradient(part: Any) -> tuple[Params, Metrics]:
            return self._gradient(state.params, state.key_data, state.step, *parallel.shard(part))

        # The first step compiles, which every thread would do again.
        each, self._map = self._map or map, self._map or _threaded_map(self._threads)
        parts = each(gradient, _micro_batches((rows, batch), self.update.micro_batches))
        rates, stops = (np.full(parallel.local_device_count(), value) for value in (self.learning_rates[step], stop))
        return self._update(state, functools.reduce(self._add, parts), rates, stops)

    @functools.cached_property
    def learning_rates(self) -> Float[np.ndarray, " steps"]:
        """Every step's rate, computed at once so that no step waits for one. float64, where it is sure to work."""
        with jax.enable_x64(parallel.on_cpu()):
            rates = _jit_for_one_call(self._schedule.learning_rates())(np.arange(self._schedule.steps))
            return np.asarray(rates, np.float32)


def _thread_count(schedule: Schedule) -> int:
    """The largest power of two that divides a micro-batch, and that the cores allow. Several devices need only one."""
    if not parallel.on_cpu() or parallel.device_count() > 1:
        return 1
    most = 2 ** int(math.log2(min(cpu_count(), _MAX_THREADS)))
    return math.gcd(schedule.batch_size // schedule.micro_batches, most)


def _threaded_map(threads: int) -> Callable[..., Iterator[Any]]:
    """Plain `map` inside a block such as `with jax.enable_x64()`, whose setting no other thread would see."""
    pool = concurrent.futures.ThreadPoolExecutor(threads)
    return pool.map if threads > 1 and pool.submit(lambda: jax.config.values).result() == jax.config.values else map


def _jit_for_one_call(function: Callable[..., Any]) -> Any:
    """On a CPU, optimising it would take longer than it saves."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0} if parallel.on_cpu() else None)


@functools.lru_cache(maxsize=2)  # The last stage's two programs.
def _compiled(function: Callable[..., Any], donate_first: bool) -> Callable[..., Any]:
    return parallel.across_hosts(function, donate_first=donate_first)


def _micro_batches(batch: Any, count: int) -> list[Any]:
    leaves, structure = jax.tree.flatten(batch)
    parts = zip(*(np.split(leaf, count) for leaf in leaves), strict=True)
    return [jax.tree.unflatten(structure, part) for part in parts]


def _kernel_axes(params: Params) -> Params:
    """The input and output axes of each dense or convolutional kernel that is not a narrow head."""

    def axes(path: tuple[object, ...], weights: Array) -> optax.contrib.MuonDimensionNumbers | None:
        if jax.tree_util.keystr(path[-1:], simple=True) != "kernel" or weights.shape[-1] < 8:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(weights.ndim - 1)), weights.ndim - 1)

    return jax.tree.map_with_path(axes, params)
