"""Lets a package offer names without importing their modules until they are used."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

from dcl_visa.runtime import configure_runtime


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Gives the package's `__getattr__`. `homes` has each name's module."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        configure_runtime()
        return getattr(importlib.import_module(homes[name]), name)

    return find
