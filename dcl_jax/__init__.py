"""The Dynamic Concept Learner. The names here are its public interface; all else is internal.

Each is imported when first used, so that `dcl-jax --help` need not wait for JAX, nor a predictor for TFDS.
"""

from typing import TYPE_CHECKING

from dcl_visa.errors import InputError
from dcl_visa.lazy import lazy_names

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
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
