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
from jax._src import distributed

from dcl_visa.errors import InputError
from dcl_visa.io.problems import ProblemsError

Item = TypeVar("Item")
_PATIENCE_MS = 7 * 24 * 3600 * 1000  # A host may prepare data for hours. A dead one is found by its heartbeat.
_rounds = itertools.count()


def count() -> int:
    return distributed.global_state.num_processes


def index() -> int:
    """As the devices count the hosts, which is what Orbax and broadcasts go by. A pod numbers its workers otherwise."""
    return jax.process_index() if count() > 1 else 0


def is_lead() -> bool:
    return index() == 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This host's stretch of the items. Earlier hosts get the spare ones."""
    start, stop = (-(-len(items) * host // count()) for host in (index(), index() + 1))
    return items[start:stop]


def gather(value: Any) -> list[Any]:
    """Each host's JSON value, in the hosts' order."""
    if count() == 1:
        return [value]
    # JAX's public gather is a collective on the devices, which gives up after minutes.
    client: Any = distributed.global_state.client
    prefix = f"dcl-visa/{next(_rounds)}"
    client.key_value_set(f"{prefix}/{index()}", json.dumps(value))
    return [json.loads(client.blocking_key_value_get(f"{prefix}/{host}", _PATIENCE_MS)) for host in range(count())]


def together(work: Callable[[], Any]) -> list[Any]:
    """Each host's JSON result. Bad input on one host is raised on all, so that none is left waiting."""
    if count() == 1:
        return [work()]
    try:
        outcome = {"result": work()}
    except InputError as error:
        outcome = {"error": str(error)}
    outcomes = gather(outcome)
    if errors := [own["error"] for own in outcomes if "error" in own]:
        raise ProblemsError(errors[:1])
    return [own["result"] for own in outcomes]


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
def greetings_in_log() -> Iterator[None]:
    """On CPUs, each new group of several hosts' devices prints a greeting, which would spoil a JSON result."""
    with contextlib.ExitStack() as stack:
        if count() > 1:
            stack.callback(os.close, output := os.dup(1))
            stack.callback(os.dup2, output, 1)
            os.dup2(2, 1)
        yield


@contextlib.contextmanager
def noticing_loss() -> Iterator[None]:
    """Explains a collective that fails on a CPU. Elsewhere, JAX ends the process once a heartbeat is missed."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "gloo" not in str(error).lower():
            raise
        raise SystemExit("error: Another host has gone. Run the same command again on every host.") from None
