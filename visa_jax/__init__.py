"""VISA, for temporal grounding. The names here are its public interface; all else is internal.

Each is imported when first used, so that `visa-jax score` need not wait for JAX, nor a predictor for TFDS.
"""

from typing import TYPE_CHECKING

from dcl_visa.errors import InputError
from dcl_visa.lazy import lazy_names

if TYPE_CHECKING:
    from dcl_visa.config import load_config
    from dcl_visa.reports.page import Report
    from visa_jax.evaluation import evaluate
    from visa_jax.predictor import EncodedVideo, Model, load
    from visa_jax.scoring import score
    from visa_jax.training import train

__all__ = ["EncodedVideo", "InputError", "Model", "Report", "evaluate", "load", "load_config", "score", "train"]

_HOMES = {
    "EncodedVideo": "visa_jax.predictor",
    "Model": "visa_jax.predictor",
    "Report": "dcl_visa.reports.page",
    "evaluate": "visa_jax.evaluation",
    "load": "visa_jax.predictor",
    "load_config": "dcl_visa.config",
    "score": "visa_jax.scoring",
    "train": "visa_jax.training",
}
__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
