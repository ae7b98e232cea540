"""Mixed precision. The stored weights and the optimiser stay in float32, as do times, boxes and scores."""

import re
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from dcl_visa.training.task import Params


def in_bfloat16(function: Callable[..., Any], layers: str) -> Callable[..., Any]:
    """`function` takes the weights first. `layers` is a pattern that finds names such as "encoder/Dense_0/kernel"."""

    def cast(path: tuple[object, ...], weights: Array) -> Array:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return weights.astype(jnp.bfloat16) if re.search(layers, name) else weights

    def mixed(params: Params, *arguments: Any) -> Any:
        with nn.intercept_methods(_in_kernel_type):
            return function(jax.tree.map_with_path(cast, params), *arguments)

    return mixed


def _in_kernel_type(call: Callable[..., Any], args: Any, kwargs: Any, context: nn.module.InterceptorContext) -> Any:
    """Flax would promote a bfloat16 kernel to its float32 input."""
    layer = context.module
    if context.method_name == "__call__" and layer.has_variable("params", "kernel"):
        args = args[0].astype(layer.get_variable("params", "kernel").dtype), *args[1:]
    return call(*args, **kwargs)
