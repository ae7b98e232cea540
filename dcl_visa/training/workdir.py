"""The folder of one training run: one config, and one writer at a time."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import filelock
from etils import epath
from ml_collections import ConfigDict

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files, versions
from dcl_visa.io.export import CONFIG
from dcl_visa.training import hosts

METRICS = "metrics.jsonl"
RESULTS = "results.json"  # Written last: a workdir that has it is finished.
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
DATA = "data.json"
TIMINGS = "timings.json"
_LOCK = ".lock"
_BEFORE_WORK = (DATA, versions.MARKER, CONFIG)
_FREE_SETTINGS = ("micro_batches", "rematerialize", "profile_steps", "beam")  # At most rounding depends on them.


def absolute(path: files.PathLike) -> epath.Path:
    """For a workdir in a bucket, its local copy."""
    return epath.Path(os.path.abspath(os.path.expanduser(buckets.local(path))))


def run_once(path: files.PathLike, config: ConfigDict, work: Callable[[epath.Path], Any]) -> dict[str, Any]:
    """Gives a workdir's results. If it has none yet, `work` makes them in its absolute path, on every host."""
    buckets.check_apart(path, *(config.data[name] for name in ("root", "cache") if "data" in config))
    with hosts.greetings_in_log(), open_workdir(path, config) as folder:
        if not hosts.on_lead((folder / RESULTS).exists):
            results = work(folder)
            hosts.on_lead(lambda: files.write_json(folder / RESULTS, results))
            hosts.on_lead(lambda: buckets.publish(folder))
        return hosts.on_lead(lambda: files.read_json(folder / RESULTS))


@contextlib.contextmanager
def open_workdir(path: files.PathLike, config: ConfigDict) -> Iterator[epath.Path]:
    """Starts or resumes a run. A finished workdir is left untouched. A host with another config is refused."""
    folder, settings = absolute(path), json.loads(json.dumps(config.to_dict()))
    lead_settings, *others = hosts.gather(settings)
    for other in others:
        check_same_settings(lead_settings, other, "The first host", free=())
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(_owning(folder, settings)))
        yield folder


@contextlib.contextmanager
def _owning(folder: epath.Path, settings: dict[str, Any]) -> Iterator[None]:
    if not buckets.is_copy(folder):
        _check(folder, settings)
        if (folder / RESULTS).exists():
            yield
            return
    existed = folder.exists()
    with _lock(folder):
        buckets.mirror(folder)
        _check(folder, settings)  # Another run may have come and gone since the first check.
        if not (folder / RESULTS).exists():
            buckets.take_over(folder)
        is_new = not (folder / CONFIG).exists()
        if is_new:
            files.write_json(folder / CONFIG, settings)
        if not (folder / RESULTS).exists():
            versions.mark_folder("workdir", folder)
        try:
            yield
        except InputError:
            # If no work was done, a mended config is welcome here.
            if is_new and _contents(folder) <= set(_BEFORE_WORK):
                for name in _BEFORE_WORK:
                    (folder / name).unlink(missing_ok=True)
                if not existed:
                    folder.rmtree()
            raise


def check_same_data(folder: epath.Path, identity: str, root: str) -> None:
    """Notes the data set that a workdir is started on, and refuses any other."""

    def check() -> None:
        if not (folder / DATA).exists():
            files.write_json(folder / DATA, identity)
        elif files.read_json(folder / DATA) != identity:
            raise InputError(f"The files in {root} have changed since {folder} was started. Use a new workdir.")

    if len(set(hosts.gather(identity))) > 1:
        raise InputError(f"The hosts see different files in {root}. Give each the same, or keep them in a bucket.")
    hosts.on_lead(check)


def check_same_settings(stored: Any, settings: Any, where: object, free: tuple[str, ...] = _FREE_SETTINGS) -> None:
    """Refuses JSON settings that differ from the stored ones, naming each field."""
    old, new = _fields(stored), _fields(settings)
    changes = [
        f"{name} was {old.get(name, 'absent')} and is now {new.get(name, 'absent')}"
        for name in new | old
        if old.get(name) != new.get(name) and name.rpartition(".")[2] not in free
    ]
    if changes:
        listed = "; ".join(changes[:5]) + (f"; and {len(changes) - 5} more" if len(changes) > 5 else "")
        raise InputError(f"{where} was started with other settings: {listed}. Restore them, or use a new workdir.")


def _fields(value: Any, path: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {name: leaf for key, child in value.items() for name, leaf in _fields(child, (*path, key)).items()}


def _contents(folder: epath.Path) -> set[str]:
    names = {path.name for path in folder.iterdir()}
    return {name for name in names if name not in (_LOCK, buckets.WRITER) and not name.endswith(files.PARTIAL_SUFFIX)}


def _check(folder: epath.Path, settings: dict[str, Any]) -> None:
    if (folder / CONFIG).exists():
        versions.check_folder("workdir", folder)
        check_same_settings(versions.migrate_config(files.read_json(folder / CONFIG)), settings, folder)
    elif folder.exists() and (not folder.is_dir() or _contents(folder)):
        raise InputError(f"{folder} is in use and is not a workdir: it has no {CONFIG}. Give a new or empty folder.")


@contextlib.contextmanager
def _lock(folder: epath.Path) -> Iterator[None]:
    """The system frees the lock when its process dies."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or use another workdir.") from None
        except OSError as error:
            raise files.unwritable(folder, error) from None
        yield
