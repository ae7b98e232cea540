"""Runs a model over examples on all of this host's devices, so that each example counts once."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
from jaxtyping import PyTree
from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.training import parallel
from dcl_visa.training.task import Params, Source

BatchFunction: TypeAlias = Callable[[Params, Any], PyTree]  # Each array, in and out, leads with the batch axis.


class BatchRunner:
    """Holds weights on the devices, and `function` compiled for them. `batch_size` is for one device."""

    def __init__(self, function: BatchFunction, params: Params, batch_size: int) -> None:
        if batch_size < 1:
            raise InputError(f"Evaluation cannot run with batch_size={batch_size}. Make it a whole number above 0.")
        self._size = batch_size * parallel.local_device_count()
        self._function = _compiled(function)
        self._params = parallel.replicate(params)

    def __call__(self, examples: Source, description: str | None = None) -> list[PyTree]:
        """One NumPy tree for each example, in order. With a description, shows a progress bar."""
        results: list[PyTree] = []
        running = None
        with tqdm(desc=description, total=len(examples), disable=description is None, mininterval=1) as progress:
            for start in range(0, len(examples), self._size):
                batch = [examples[index] for index in range(start, min(start + self._size, len(examples)))]
                # A real example is safe padding for any function, which zeros are not.
                padded = parallel.stack(batch + batch[-1:] * (self._size - len(batch)))
                if running:  # Read only now, so that the devices worked while this batch was loaded.
                    results += _unpadded(*running)
                running = self._function(self._params, parallel.shard(padded)), len(batch)
                progress.update(len(batch))
            return results + _unpadded(*running) if running else []


def predict_all(
    function: BatchFunction, params: Params, examples: Source, batch_size: int, description: str | None = None
) -> list[PyTree]:
    """Runs a model over examples.

    Args:
        function: Takes the weights and a batch. The same function object is compiled once for each shape.
        params: The weights.
        examples: Trees of arrays, all of the same shapes.
        batch_size: For one device.
        description: The label of a progress bar, if one is wanted.

    Returns:
        The result for each example, in order, as a tree of NumPy arrays.
    """
    return BatchRunner(function, params, batch_size)(examples, description)


@functools.lru_cache(maxsize=16)
def _compiled(function: BatchFunction) -> Callable[..., PyTree]:
    return parallel.across_devices(function)


def _unpadded(outputs: PyTree, count: int) -> list[PyTree]:
    batch = parallel.unshard(outputs)
    return [jax.tree.map(operator.itemgetter(index), batch) for index in range(count)]
