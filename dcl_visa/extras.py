"""Imports the libraries that only an optional extra installs."""

import importlib
from typing import Any

from dcl_visa.errors import InputError


def require(name: str, extra: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f'{name} is not installed. In the project\'s folder, run make {extra}, or pip install ".[{extra}]".'
        ) from None
