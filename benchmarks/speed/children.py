"""Runs the commands in new processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# A child's peak starts from its parent's size, so a small process stands between.
_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float  # Of the largest process.


def run(command: list[object], folder: Path, **environment: str) -> Cost:
    """Runs a program of this environment. What it prints goes to the folder's log.txt."""
    name, *arguments = map(str, command)
    program = [sys.executable, "-c", _PEAK, str(Path(sys.executable).with_name(name)), *arguments]
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with (folder / "log.txt").open("w") as log:
        start = time.perf_counter()
        child = subprocess.run(program, stdout=subprocess.PIPE, stderr=log, env=inherited | environment)
    if child.returncode:
        sys.exit(f"{name} failed:\n{(folder / 'log.txt').read_text()[-2000:]}")
    return Cost(time.perf_counter() - start, int(child.stdout) / 2**20)
