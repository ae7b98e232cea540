"""Finds a pretrained model's files."""

import os

from dcl_visa.errors import InputError


def model_file(model: str, name: str) -> str:
    """The file `name` of a model, which is a folder or a name on the Hugging Face hub."""
    if os.path.isdir(model):
        return os.path.join(model, name)
    from huggingface_hub import hf_hub_download  # Slow to import.

    try:
        return hf_hub_download(model, name)
    except Exception as error:  # The client raises many types, and those of its HTTP library.
        raise InputError(
            f"{name} of {model} cannot be downloaded ({type(error).__name__}). "
            "Check the name and the network, or give a folder that holds the model."
        ) from None
