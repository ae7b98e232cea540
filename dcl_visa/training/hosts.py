"""What the hosts of one run tell each other. Every host must make the same calls, in the same order.

The first host is the lead, which alone touches the workdir. On a single host, all of this only runs the work.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from dcl_visa.errors import InputError
from dcl_visa.io.problems import ProblemsError

Item = TypeVar("Item")
_TIMEOUT_MS = 7 * 24 * 3600 * 1000  # A host may prepare data for hours. A dead one is found by its heartbeat.
_rounds = itertools.count()


def count() -> int:
    return jax.process_count()


def index() -> int:
    """As the devices count the hosts, which is what Orbax and broadcasts go by. A pod numbers its workers otherwise."""
    return jax.process_index()


def is_lead() -> bool:
    return index() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This host's slice of the items. Earlier hosts get the spare ones."""
    start, stop = (-(-len(items) * host // count()) for host in (index(), index() + 1))
    return items[start:stop]


def gather(value: Any) -> list[Any]:
    """Waits for all hosts, however long they take, and gives each one's JSON value in the hosts' order."""
    if count() == 1:
        return [value]
    import orbax.checkpoint as ocp  # Slow to import, and a model that only answers never gets here.

    text = json.dumps(value).encode()
    with explaining_lost_host():
        # A collective gives up on a late host within minutes, so the hosts first meet at a barrier that does not.
        ocp.multihost.get_barrier_sync_fn()(key=f"dcl-visa/{next(_rounds)}", timeout_ms=_TIMEOUT_MS)
        longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
        padded = text.ljust(2 ** max(longest.bit_length(), 12))  # Each new size is compiled.
        return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))]


def together(work: Callable[[], Any]) -> list[Any]:
    """Each host's JSON result. Bad input on one host is raised on all, so that none is left waiting."""
    if count() == 1:
        return [work()]
    try:
        outcome = {"result": work()}
    except InputError as error:
        outcome = {"error": str(error)}
    outcomes = gather(outcome)
    if errors := [outcome["error"] for outcome in outcomes if "error" in outcome]:
        raise ProblemsError(errors[:1])
    return [outcome["result"] for outcome in outcomes]


def on_lead(work: Callable[[], Any]) -> Any:
    """The lead does the work, and every host gets its JSON result."""
    return together(lambda: work() if is_lead() else None)[0]


def lead_first(work: Callable[[], Item]) -> Item:
    """Every host does the work, but the others wait for the lead, and so find what it has cached."""
    done: list[Item] = []
    on_lead(lambda: done.append(work()))
    together(lambda: None if done else done.append(work()))
    return done[0]


@contextlib.contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """On CPUs, Gloo prints a line for each new group of several hosts' devices, which would spoil a JSON result."""
    with contextlib.ExitStack() as stack:
        if count() > 1:
            stack.callback(os.close, output := os.dup(1))
            stack.callback(os.dup2, output, 1)
            os.dup2(2, 1)
        yield


@contextlib.contextmanager
def explaining_lost_host() -> Iterator[None]:
    """Explains a barrier, or a CPU's collective, that fails. Otherwise JAX ends the process at a missed heartbeat."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not any(word in str(error).lower() for word in ("gloo", "coordination")):
            raise
        raise SystemExit("error: Another host has gone. Run the same command again on every host.") from None
