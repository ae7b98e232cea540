"""Runs a command or a function in a new process, which alone holds the accelerator meanwhile."""

import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from unittest import mock

from dcl_visa.runtime import configure_runtime

Result = TypeVar("Result")

# A child's peak starts from its parent's size, so a small process stands between.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss, usage.ru_utime + usage.ru_stime)"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # Of the largest process.
    cores: float  # That were busy, on average.


def run(command: list[object], folder: Path, **environment: str) -> Cost:
    """Runs a program of this environment in the folder. What it prints goes to log.txt there."""
    name, *arguments = map(str, command)
    program = [sys.executable, "-c", _PEAK, str(Path(sys.executable).with_name(name)), *arguments]
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with (folder / "log.txt").open("w") as log:
        start = time.perf_counter()
        child = subprocess.run(program, stdout=subprocess.PIPE, stderr=log, cwd=folder, env=inherited | environment)
    if child.returncode:
        sys.exit(f"{name} failed:\n{(folder / 'log.txt').read_text()[-2000:]}")
    seconds, (peak, busy) = time.perf_counter() - start, map(float, child.stdout.split())
    return Cost(seconds, peak / 2**20, busy / seconds)


def call(function: Callable[..., Result], *arguments: Any, environment: Mapping[str, str] | None = None) -> Result:
    """The process has `environment` from its start, and is set up as a command's is."""
    context = multiprocessing.get_context("spawn")
    with (
        mock.patch.dict(os.environ, environment or {}),
        concurrent.futures.ProcessPoolExecutor(1, context, initializer=configure_runtime) as pool,
    ):
        return pool.submit(function, *arguments).result()
