"""Imports an ImageNet ResNet from safetensors, with the names that timm and torchvision give its weights."""

import os
import re

import numpy as np
import safetensors.numpy
from flax import traverse_util

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.hub import model_file
from dcl_visa.training.task import Params

_EPSILON = 1e-5  # PyTorch's, in batch normalisation.


def import_resnet(source: str, expected: Params) -> Params:
    """Reads pretrained weights for `perception.resnet.ResNet`.

    Args:
        source: A safetensors file, a folder with `model.safetensors`, or a name on the Hugging Face hub.
        expected: The module's parameters, of which only the names and shapes are read.

    Returns:
        The parameters, with each batch normalisation folded into a scale and a bias.
    """
    is_file = os.path.isfile(source) or source.endswith(".safetensors")
    with files.reading(source if is_file else model_file(source, "model.safetensors")) as file:
        try:
            stored = safetensors.numpy.load(file.read())
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{source} is no safetensors file of floats ({error}). Convert the weights.") from None
    stored = {
        re.sub(r"^((module|model|backbone)\.)+", "", name): array.astype(np.float32) for name, array in stored.items()
    }
    params = {}
    for (layer, part), wanted in traverse_util.flatten_dict(expected).items():
        name = layer.replace("_", ".")
        try:
            params[layer, part] = _converted(stored, name, part)
        except (KeyError, ValueError):
            raise _misfit(source, f"it has no usable {name}") from None
        if params[layer, part].shape != wanted.shape or not np.isfinite(params[layer, part]).all():
            raise _misfit(source, f"its {name} has another shape, or is not finite")
    stages = tuple({layer.partition("_")[0] + "." for layer in expected if layer.startswith("layer")})
    for name in stored:
        if name.startswith(stages) and name.rpartition(".")[0].replace(".", "_") not in expected:
            raise _misfit(source, f"it is deeper, with {name}")
    return traverse_util.unflatten_dict(params)


def _converted(stored: dict[str, np.ndarray], layer: str, part: str) -> np.ndarray:
    """Batch normalisation, with its statistics held, is a scale and a bias."""
    if part == "kernel":
        return stored[f"{layer}.weight"].transpose(2, 3, 1, 0)
    scale = stored[f"{layer}.weight"] / np.sqrt(stored[f"{layer}.running_var"] + _EPSILON)
    return scale if part == "scale" else stored[f"{layer}.bias"] - scale * stored[f"{layer}.running_mean"]


def _misfit(source: str, cause: str) -> InputError:
    return InputError(f"{source} does not fit the config's backbone: {cause}. Give timm's weights for that ResNet.")
