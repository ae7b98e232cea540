"""Data parallelism: the only file that calls pmap. Arrays given to a parallel function lead with a device axis."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, PyTree

from dcl_visa.errors import InputError

_AXIS = "devices"


def device_count() -> int:
    try:
        return jax.local_device_count()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"JAX cannot use the device asked for ({cause}). Check JAX_PLATFORMS.") from None


def across_devices(function: Callable[..., Any], *, donate_first: bool = False) -> Callable[..., Any]:
    """Compiles `function` to run on every device. A donated argument's memory is reused for the result."""
    return jax.pmap(function, axis_name=_AXIS, donate_argnums=(0,) if donate_first else ())


def mean(tree: PyTree) -> PyTree:
    """Inside a parallel function: the mean over the devices."""
    return jax.lax.pmean(tree, _AXIS)


def device_index() -> Int[Array, ""]:
    """Inside a parallel function: which part of the batch this device holds."""
    return jax.lax.axis_index(_AXIS)


def replicate(tree: PyTree) -> PyTree:
    """A copy on each device, laid out as a parallel function's results are: any other layout compiles twice."""
    devices = jax.local_devices()
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), (_AXIS,)), jax.sharding.PartitionSpec(_AXIS))
    return jax.device_put(stack([tree] * len(devices)), sharding)


def unreplicate(tree: PyTree) -> PyTree:
    """The first device's copy, in NumPy."""
    return jax.tree.map(lambda array: np.array(array.addressable_data(0)).reshape(array.shape[1:]), tree)


def stack(examples: Sequence[PyTree]) -> PyTree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *examples)


def shard(batch: PyTree) -> PyTree:
    """Splits the batch axis into (device, example)."""
    devices = device_count()
    return jax.tree.map(lambda array: array.reshape(devices, len(array) // devices, *array.shape[1:]), batch)


def unshard(batch: PyTree) -> PyTree:
    """Joins (device, example) into one batch axis, in NumPy."""
    return jax.tree.map(np.concatenate, jax.device_get(batch))
