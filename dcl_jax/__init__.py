"""The Dynamic Concept Learner. The names here are its public interface; all else is internal.

Each is imported when first used, so that `dcl-jax --help` need not wait for JAX, nor a predictor for TFDS.
"""

from typing import TYPE_CHECKING

from dcl_visa.errors import InputError
from dcl_visa.lazy import lazy_names

if TYPE_CHECKING:
    from dcl_jax.encoded import EncodedVideo
    from dcl_jax.evaluation.expressions import evaluate_expressions
    from dcl_jax.evaluation.questions import evaluate
    from dcl_jax.predictor import Model, load
    from dcl_jax.search.index import VideoIndex
    from dcl_jax.training.stages import train
    from dcl_visa.config import load_config
    from dcl_visa.reports.page import Report

__all__ = [
    "EncodedVideo",
    "InputError",
    "Model",
    "Report",
    "VideoIndex",
    "evaluate",
    "evaluate_expressions",
    "load",
    "load_config",
    "train",
]

_HOMES = {
    "EncodedVideo": "dcl_jax.encoded",
    "Model": "dcl_jax.predictor",
    "Report": "dcl_visa.reports.page",
    "VideoIndex": "dcl_jax.search.index",
    "evaluate": "dcl_jax.evaluation.questions",
    "evaluate_expressions": "dcl_jax.evaluation.expressions",
    "load": "dcl_jax.predictor",
    "load_config": "dcl_visa.config",
    "train": "dcl_jax.training.stages",
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
