"""Imports the libraries that only the language side needs."""

import importlib
from typing import Any

from dcl_visa.errors import InputError


def require(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f'{name} is not installed. Run make language, or pip install "dcl-visa[language]".') from None
