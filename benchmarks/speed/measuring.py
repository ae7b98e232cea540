"""Times work against a reference. The two take turns, so that a busy machine slows both alike."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

SIDE = 512
UNIT_OPERATIONS = 2 * SIDE**3
Work = Callable[[], Any]


class Figure(NamedTuple):
    work: str
    value: float
    unit: str
    target: float
    detail: str = ""
    at_least: bool = False  # Otherwise the target is an upper limit.

    def row(self) -> tuple[str, str, str, bool, str]:
        """The work, what was measured, the target, whether it holds, and the detail."""
        sign, holds = (">=", self.value >= self.target) if self.at_least else ("<=", self.value <= self.target)
        return self.work, f"{self.value:.3g} {self.unit}", f"{sign} {self.target}", holds, self.detail


def seconds(work: Work) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def unit() -> float:
    """U: the seconds of one jitted 512x512 float32 product."""
    return statistics.median(seconds(_product()) for _ in range(15))


def ratio(work: Work, reference: Callable[[], float], turns: int) -> tuple[float, float]:
    """The median ratio and the median seconds, after a first turn that compiles."""
    seconds(work), reference()
    pairs = [(seconds(work), reference()) for _ in range(turns)]
    return statistics.median(taken / base for taken, base in pairs), statistics.median(taken for taken, _ in pairs)


@functools.cache
def _product() -> Work:
    matrix = jax.device_put(np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32))
    return functools.partial(jax.jit(jax.numpy.matmul), matrix, matrix)
