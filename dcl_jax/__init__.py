"""The Dynamic Concept Learner. The names here are its public interface; all else is internal.

Each is imported when first used, so that `dcl-jax --help` need not wait for JAX, nor a predictor for TFDS.
"""

import importlib
from typing import TYPE_CHECKING, Any

from dcl_visa.errors import InputError
from dcl_visa.runtime import configure_runtime

if TYPE_CHECKING:
    from dcl_jax.evaluation import evaluate
    from dcl_jax.predictor import EncodedVideo, Model, load
    from dcl_jax.training.stages import train
    from dcl_visa.config import load_config

__all__ = ["EncodedVideo", "InputError", "Model", "evaluate", "load", "load_config", "train"]

_HOMES = {
    "EncodedVideo": "dcl_jax.predictor",
    "Model": "dcl_jax.predictor",
    "evaluate": "dcl_jax.evaluation",
    "load": "dcl_jax.predictor",
    "load_config": "dcl_visa.config",
    "train": "dcl_jax.training.stages",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    configure_runtime()
    return getattr(importlib.import_module(_HOMES[name]), name)
