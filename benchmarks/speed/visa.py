"""One training step of VISA at the benchmarks' size."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import visa_jax
from dcl_visa.runtime import run_threads_side_by_side
from dcl_visa.training import parallel
from dcl_visa.training.step import TrainStep

from .examples import visa_stage
from .measuring import UNIT_OPERATIONS, Figure, ratio, unit


def figures() -> Iterator[Figure]:
    run_threads_side_by_side()
    stage = visa_stage(visa_jax.load_config("visa_charades_cg:paper"))
    size = stage.schedule.batch_size
    step, batch = TrainStep(stage.task, stage.schedule), stage.batch(size)
    first = step.start(np.uint32(0), batch, None)
    # Useful is what the gradient needs. The update and the values that are only logged cost time, and earn nothing.
    gradient = jax.jit(lambda *arguments: step.gradient(*arguments)[0])
    lowered = gradient.trace(first.params, first.key_data, first.step, np.arange(size), batch).lower()
    analysis: Any = lowered.cost_analysis() or lowered.compile().cost_analysis()
    state = parallel.replicate(first)

    def advance() -> Any:
        nonlocal state
        state, metrics = step(state, batch, 0)
        return metrics

    units, taken = ratio(advance, unit, 3)
    share = 100 * analysis["flops"] / (units * UNIT_OPERATIONS) / parallel.device_count()
    detail = f"{taken:.1f} s for {analysis['flops'] / 1e9:.0f} GFLOP"
    yield Figure("A VISA step", share, "% of U's rate", 40, detail, at_least=True)
