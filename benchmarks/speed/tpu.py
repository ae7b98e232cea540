"""Compiles every training step of the paper-size configs for TPUs, with no TPU: `make tpu-check [ARGS=...]`.

Every figure is an estimate. Overrides such as --config.stages.concepts.rematerialize apply to each of --configs.
"""

import argparse
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies
from tabulate import tabulate

from dcl_visa.cli import run_command
from dcl_visa.config import load_config
from dcl_visa.errors import InputError
from dcl_visa.training import parallel
from dcl_visa.training.step import TrainStep

from . import children
from .examples import Stage, stages_of

CONFIGS = ("dcl_clevrer", "visa_charades_cg", "visa_activitynet_cg")
HOST_CHIPS = 4
UTILISATION = 0.4  # Of the peak rate.
HEADROOM = 0.9  # Of the memory.
LINK = 45e9  # Bytes a second, one way over one link between chips.


class Chip(NamedTuple):
    grid: str
    accelerator: str
    memory: float  # Bytes, and then the peak operations a second, as Google publishes them.
    peak: float


CHIPS = {"v5e": Chip("2x2", "v5litepod-4", 16 * 2**30, 197e12), "v4": Chip("2x2x1", "v4-8", 32 * 2**30, 275e12)}


class Footprint(NamedTuple):
    """Of one step, on one chip."""

    stage: str
    examples: int  # In one pass.
    passes: int
    weights: int  # In bytes, as are the next two.
    fixed: int  # The weights, the optimiser and the gradient.
    variable: int  # The batch and its activations.
    operations: float  # Of one pass. XLA counts a loop's body once.


def footprint(stage: Stage, devices: Sequence[Any]) -> Footprint:
    schedule, step = stage.schedule, TrainStep(stage.task, stage.schedule)
    examples = schedule.batch_size // len(devices) // schedule.micro_batches
    batch = stage.batch(examples)
    state = step.start.eval_shape(np.uint32(0), batch, jax.eval_shape(stage.draw, jax.random.key(0)))

    def compiled(function: Any, *arguments: Any) -> Any:
        shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((len(devices), *leaf.shape), leaf.dtype), arguments)
        return parallel.across_devices(function, devices).lower(*shapes).compile()

    arguments = state.params, state.key_data, state.step, np.arange(examples, dtype=np.int32), batch
    lowered = jax.export.export(jax.jit(step.gradient), platforms=["tpu"])(*arguments)
    gradient = compiled(step.gradient, *arguments)
    compiled(
        step.update, state, jax.tree.unflatten(lowered.out_tree, lowered.out_avals), np.float32(0), np.bool_(False)
    )
    weights = _bytes(state.params)
    fixed = _bytes(state) + weights * min(schedule.micro_batches, 2)
    variable = _bytes(batch) + gradient.memory_analysis().temp_size_in_bytes
    operations = gradient.cost_analysis()["flops"]
    return Footprint(stage.name, examples, schedule.micro_batches, weights, fixed, variable, operations)


def estimates(step: Footprint, chip: Chip) -> tuple[int, float, float]:
    """The examples that fit a chip in one pass, a step's seconds, and the share of them that is not communication.

    A ring passes a gradient twice, however long it is. So that share holds for any number of such chips.
    """
    fitting = int((HEADROOM * chip.memory - step.fixed) / step.variable * step.examples)
    computing, passing = step.passes * step.operations / (UTILISATION * chip.peak), 2 * step.weights / LINK
    return max(fitting, 0), computing + passing, computing / (computing + passing)


def _footprints(chip: str | None, name: str, overrides: Sequence[str]) -> list[Footprint | str]:
    devices = topologies.get_topology_desc(f"{chip}:{CHIPS[chip].grid}", "tpu").devices if chip else jax.devices()
    found: list[Footprint | str] = []
    for stage in stages_of(load_config(name, overrides)):
        try:
            found.append(footprint(stage, devices))
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            found.append(f"{name}: {stage.name} does not fit a {chip}. Raise its micro_batches, or set rematerialize.")
    return found


def _environment(chip: str | None) -> dict[str, str]:
    """These tell libtpu all that it would otherwise ask a cloud's metadata service."""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "0", "TPU_SKIP_MDS_QUERY": "1"}
    if chip is None:  # The program is never run, and LLVM's work changes no buffer.
        return settings | {"JAX_NUM_CPU_DEVICES": str(HOST_CHIPS), "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    return settings | {
        "TPU_ACCELERATOR_TYPE": CHIPS[chip].accelerator,
        "TPU_TOPOLOGY": CHIPS[chip].grid,
        "TPU_WORKER_HOSTNAMES": "localhost",
        "TPU_WORKER_ID": "0",
        "TPU_CHIPS_PER_HOST_BOUNDS": "2,2,1",
        "TPU_HOST_BOUNDS": "1,1,1",
    }


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def main() -> None:
    parser = argparse.ArgumentParser("make tpu-check", description=__doc__, allow_abbrev=False)
    parser.add_argument("--chips", nargs="+", choices=list(CHIPS), default=list(CHIPS))
    parser.add_argument("--configs", nargs="+", default=CONFIGS, metavar="NAME")
    parser.add_argument("--stand-in", action="store_true", help="lower for a TPU, and count with the CPU's compiler")
    args, overrides = parser.parse_known_args()
    if not args.stand_in and not importlib.util.find_spec("libtpu"):
        raise InputError("libtpu is not installed. Run make tpu-check, or give --stand-in.")
    rows, refusals = [], []
    for name in args.configs:
        for compiler in [None] if args.stand_in else args.chips:
            for step in children.call(_footprints, compiler, name, overrides, environment=_environment(compiler)):
                if isinstance(step, str):
                    refusals.append(step)
                    continue
                for chip in [compiler] if compiler else args.chips:
                    fitting, seconds, efficiency = estimates(step, CHIPS[chip])
                    sizes = step.examples, (step.fixed + step.variable) / 2**30, step.passes * step.operations / 1e9
                    rows.append([name, step.stage, chip, *sizes, fitting, 1000 * seconds, 100 * efficiency])
    print(f"Estimates for a host of {HOST_CHIPS} chips, from the {'CPU' if args.stand_in else 'TPU'}'s compiler.")
    headers = ["config", "stage", "chip", "batch a chip", "GB", "GFLOP", "most a chip", "ms a step", "% scaling"]
    print(tabulate(rows, headers, "github", floatfmt=".2f"))
    if refusals:
        raise InputError(" ".join(refusals))


if __name__ == "__main__":
    sys.exit(run_command(main))
