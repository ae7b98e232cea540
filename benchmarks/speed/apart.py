"""Runs a function in a process of its own, which alone holds the accelerator meanwhile."""

import concurrent.futures
import multiprocessing
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Result = TypeVar("Result")


def apart(function: Callable[..., Result], *arguments: Any, environment: Mapping[str, str] | None = None) -> Result:
    """The process has `environment` from its start."""
    before = os.environ.copy()
    os.environ.update(environment or {})
    try:
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()
    finally:
        os.environ.clear()
        os.environ.update(before)
