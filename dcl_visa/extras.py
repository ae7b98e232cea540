"""Imports the libraries that only an optional extra installs."""

import importlib
import importlib.metadata
import shlex
import sys
from typing import Any

from dcl_visa.errors import InputError


def require(name: str, extra: str) -> Any:
    """Imports the module `name`, or says how to install the `extra` that brings it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"This needs the extra '{extra}' ({error}). In a checkout, run make {extra}. Anywhere, run: "
            f"{python_command('pip', 'install', *_requirements(extra))}"
        ) from None


def python_command(*words: str) -> str:
    """A `python -m` command for this very environment, whether or not it is activated."""
    return shlex.join([sys.executable, "-m", *words])


def _requirements(extra: str) -> list[str]:
    """The extra's requirements. They are named one by one, since no package index has this project."""
    entries = (entry.partition(";") for entry in importlib.metadata.requires("dcl-visa") or ())
    return [requirement.strip() for requirement, _, marker in entries if f'"{extra}"' in marker]
