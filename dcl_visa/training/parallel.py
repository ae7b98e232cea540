"""Data parallelism: the only file that calls pmap or starts jax.distributed.

Arrays given to a parallel function lead with an axis of this host's devices.
"""

import contextlib
import logging
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree

from dcl_visa.errors import InputError
from dcl_visa.runtime import expected_accelerator
from dcl_visa.training import hosts

_AXIS = "devices"
_log = logging.getLogger(__name__)


def join_hosts() -> None:
    """Connects the hosts of a TPU pod, or those that the environment names. Call it before JAX computes anything."""
    if jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    if address := os.environ.get("JAX_COORDINATOR_ADDRESS"):
        count, index = _setting("DCL_VISA_HOSTS"), _setting("DCL_VISA_HOST")
        if index >= count or not address.rpartition(":")[2].isdecimal():
            raise InputError("DCL_VISA_HOST must be below DCL_VISA_HOSTS, and JAX_COORDINATOR_ADDRESS be NAME:PORT.")
        if expected_accelerator() == "gpu":  # GPUs tune a program together, and would await a host that has it.
            jax.config.update("jax_enable_compilation_cache", False)
        timeout = _setting("DCL_VISA_HOST_TIMEOUT", "100")
        try:
            jax.distributed.initialize(
                address,
                count,
                index,
                cluster_detection_method="deactivate",
                heartbeat_timeout_seconds=timeout,
                shutdown_timeout_seconds=timeout,
            )
        except (RuntimeError, OSError) as error:
            remedy = "Check the address, and train first thing in a process."
            raise InputError(f"The hosts cannot meet at {address} ({error}). {remedy}") from None
    elif expected_accelerator() == "tpu":
        # Colab has no cluster to find, and a notebook may have used JAX already. Both mean a single host.
        try:
            with contextlib.suppress(ValueError, RuntimeError):
                jax.distributed.initialize()
        except OSError as error:  # JAX asks the cloud's metadata server, through `requests`.
            raise InputError(
                f"JAX cannot find out which hosts this TPU has ({error}). Check the network and any proxy, or name "
                "the hosts with JAX_COORDINATOR_ADDRESS, DCL_VISA_HOSTS and DCL_VISA_HOST."
            ) from None
    is_even = device_count() == hosts.count() * local_device_count()
    is_joined = hosts.count() == count if address else hosts.count() == 1 or jax.distributed.is_initialized()
    if not (is_even and is_joined):
        raise InputError("The hosts are not all connected, or differ in their devices. Train first thing in a process.")


def device_count() -> int:
    """Over all hosts."""
    return len(_devices())


def local_device_count() -> int:
    return sum(device.process_index == jax.process_index() for device in _devices())


def on_cpu() -> bool:
    return _devices()[0].platform == "cpu"


def describe_devices() -> str:
    return f"{device_count()} x {_devices()[0].device_kind} on {hosts.count()} host{'s' * (hosts.count() > 1)}"


def across_hosts(function: Callable[..., Any], *, donate_first: bool = False) -> Callable[..., Any]:
    """Compiles `function` to run on every host's devices. A donated argument's memory is reused for the result."""
    return jax.pmap(function, axis_name=_AXIS, donate_argnums=(0,) if donate_first else ())


def across_devices(function: Callable[..., Any], devices: Sequence[Any] | None = None) -> Any:
    """Compiles `function` for `devices`, by default this host's, which then needs no other host to run it."""
    return jax.pmap(function, axis_name=_AXIS, devices=devices or jax.local_devices())


def from_lead(tree: PyTree) -> PyTree:
    """The lead's arrays, in NumPy. The other hosts give any of the same shapes."""
    return jax.device_get(multihost_utils.broadcast_one_to_all(tree)) if hosts.count() > 1 else tree


def mean(tree: PyTree) -> PyTree:
    """Inside a parallel function: the mean over the devices."""
    return jax.lax.pmean(tree, _AXIS)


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
    devices = local_device_count()
    return jax.tree.map(lambda array: array.reshape(devices, len(array) // devices, *array.shape[1:]), batch)


def unshard(batch: PyTree) -> PyTree:
    """Joins (device, example) into one batch axis, in NumPy."""
    return jax.tree.map(np.concatenate, jax.device_get(batch))


def _devices() -> list[Any]:
    try:
        devices = jax.devices()
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"JAX cannot use the device asked for ({cause}). Check JAX_PLATFORMS.") from None
    if devices[0].platform == "cpu" and (kind := expected_accelerator()):
        remedy = "Free it, check its driver, or set JAX_PLATFORMS=cpu to do without."
        raise InputError(f"This machine has a {kind.upper()} that JAX cannot use. {remedy}")
    return devices


def _setting(name: str, default: str = "") -> int:
    if not (text := os.environ.get(name, default)).isdecimal():
        raise InputError(f"JAX_COORDINATOR_ADDRESS is set, so {name} must be a whole number, and is {text!r}. Set it.")
    return int(text)
