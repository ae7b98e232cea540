"""Finds a pretrained model's files, and reads its tokenizer."""

import json
import logging
import os
from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.extras import require

_WORTH_SAYING = 10**6  # Bytes.
_log = logging.getLogger(__name__)


def model_file(model: str, name: str, flag: str = "") -> str:
    """The file `name` of a model, which is a folder or a name on the Hugging Face hub. `flag` is how to give one."""
    if os.path.isdir(model):
        return os.path.join(model, name)
    if model.startswith((".", "/", "~")):  # No name on the hub does.
        raise InputError(f"{model} is no folder. Check the path of the model.")
    import huggingface_hub as hub  # Slow to import.

    try:
        if isinstance(kept := hub.try_to_load_from_cache(model, name), str):
            return kept
        if (size := hub.get_hf_file_metadata(hub.hf_hub_url(model, name)).size or 0) > _WORTH_SAYING:
            place = hub.constants.HF_HUB_CACHE
            _log.warning("Downloading %s of %s (%.0f MB) into %s. This happens once.", name, model, size / 1e6, place)
        return hub.hf_hub_download(model, name)
    except Exception as error:  # The client raises many types, and those of its HTTP library.
        raise InputError(
            f"{name} of {model} cannot be downloaded ({type(error).__name__}). Check the name and the network. "
            f"Or copy the model's files into a folder, and give {flag or 'that'} in place of its name."
        ) from None


def load_tokenizer(content: bytes, model: str) -> Any:
    """From a tokenizer.json. It neither pads nor cuts."""
    tokenizers = require("tokenizers", "language")
    try:
        settings = json.loads(content) | {"truncation": None, "padding": None}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
    except Exception as error:  # The library raises a bare Exception.
        raise InputError(f"The tokenizer of {model} cannot be read ({error}). Download it again.") from None
    # Version 1 of tokenizers needs this step, and transformers needs an earlier version.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
