"""Child processes: hosts on loopback, and runs that are killed when a file appears."""

import contextlib
import json
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import sys
import time
from importlib import resources

import jax
import numpy as np

from dcl_visa.io import export

SUPPORT = pathlib.Path(__file__).parent
ROOT = SUPPORT.parents[1]
TIMEOUT = 900  # Seconds, after which a child counts as hung.


def toy_command(workdir, cache, pause=0.0):
    return [sys.executable, SUPPORT / "toy_run.py", workdir, cache, str(pause)]


def add_spacy_model(site):
    """spaCy's own download may be out of reach, so another environment gets the model from this one."""
    for path in resources.files("en_core_web_sm").parent.glob("en_core_web_sm*"):
        shutil.copytree(path, site / path.name, dirs_exist_ok=True)


def make_train(config, workdir, *overrides):
    """With the environment that runs the tests, which is taken as installed."""
    settings = f"VENV={sys.prefix}", f"CONFIG={config}", f"WORKDIR={workdir}", f"ARGS={' '.join(overrides)}"
    return ["make", "--silent", "-C", ROOT, f"--old-file={sys.prefix}/.installed", "train", *settings]


@contextlib.contextmanager
def started(command, **environment):
    child = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, start_new_session=True)
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.communicate()


@contextlib.contextmanager
def hosts_running(commands, homes):
    """Each host has a separate user's cache under `homes`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    shared |= {"DCL_VISA_HOSTS": str(len(commands)), "DCL_VISA_HOST_TIMEOUT": "20"}
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(started(command, **shared, DCL_VISA_HOST=str(host), XDG_CACHE_HOME=f"{homes}/{host}"))
            for host, command in enumerate(commands)
        ]


def output_of(child):
    output = child.communicate(timeout=TIMEOUT)[0]
    assert child.returncode == 0
    return json.loads(output)


def wait_until(happened, child):
    deadline = time.monotonic() + TIMEOUT
    while not happened():
        assert child.poll() is None and time.monotonic() < deadline, "The run ended or hung before the moment came."
        time.sleep(0.002)


def appears(folder, pattern):
    def happened():
        with contextlib.suppress(OSError):  # A folder may be renamed under the search.
            return any(folder.glob(pattern))

    return happened


def logs(workdir, stage):
    path = workdir / "metrics.jsonl"
    return lambda: path.exists() and f'"{stage}"' in path.read_text()


def stop(command, happened, signal_number):
    """SIGTERM goes to the first process alone, which must pass it on. Gives the exit status."""
    with started(command) as child:
        wait_until(happened, child)
        (os.kill if signal_number == signal.SIGTERM else os.killpg)(child.pid, signal_number)
        child.communicate(timeout=TIMEOUT)
    return child.returncode


def distance(workdir, other, kind, part=None):
    """Between two runs' weights, as a share of their length."""
    one, two = (
        np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params[part] if part else params)])
        for params in (export.load_model(folder, kind=kind).params for folder in (workdir, other))
    )
    return np.linalg.norm(one - two) / np.linalg.norm(two)


def assert_same_run(workdir, unbroken):
    """The manifest names the weights by their checksum."""
    for name in ("metrics.jsonl", "model/model.json", "results.json"):
        assert (workdir / name).read_text() == (unbroken / name).read_text(), name
