"""The folder of one training run, on a disk or in a bucket: one config, and one writer at a time."""

import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import fsspec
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
_WRITER = ".writer"  # In a bucket, names the run that may write. That run keeps its name beside its lock.
_BEFORE_WORK = (DATA, versions.MARKER, CONFIG)
# At most rounding depends on these.
_FREE_SETTINGS = ("micro_batches", "rematerialize", "profile_steps", "beam", "compile_quickly")


def run_once(path: files.PathLike, config: ConfigDict, work: Callable[[epath.Path], Any]) -> dict[str, Any]:
    """Gives a workdir's results, and first makes them if it has none yet.

    Args:
        path: The workdir: a local folder, or one under gs://. It is made if it is missing.
        config: The run's settings. A workdir that was started with others is refused.
        work: Takes the workdir's absolute path, trains or resumes, and returns JSON results. Every host calls it.

    Returns:
        The content of results.json.
    """
    buckets.check_apart(path, *(config.data[name] for name in ("root", "cache") if "data" in config))
    with hosts.stdout_to_stderr(), open_workdir(path, config) as folder:
        if not hosts.on_lead((folder / RESULTS).exists):
            results = work(folder)
            write_on_lead(folder, lambda: files.write_json(folder / RESULTS, results))
        return hosts.on_lead(lambda: files.read_json(folder / RESULTS))


@contextlib.contextmanager
def open_workdir(path: files.PathLike, config: ConfigDict) -> Iterator[epath.Path]:
    """Starts or resumes a run. A finished workdir is left untouched. A host with another config is refused."""
    folder, settings = absolute(path), json.loads(json.dumps(config.to_dict()))
    # By default epath's client remembers each listing, and would miss what another machine has written since.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    lead_settings, *others = hosts.gather(settings)
    for other in others:
        check_same_settings(lead_settings, other, "The first host", free=())
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(_as_writer(folder, settings)))
        yield folder


def started_config(folder: epath.Path, config: ConfigDict) -> ConfigDict:
    """What a run trains under: the config that opened its workdir, with the defaults of the release that started it."""
    return ConfigDict(versions.with_old_defaults(config.to_dict(), *hosts.on_lead(lambda: _stored(folder))))


def absolute(path: files.PathLike) -> epath.Path:
    """Orbax takes no relative path."""
    return epath.Path(buckets.with_urls(os.path.abspath(os.path.expanduser(buckets.local(path)))))


def write_on_lead(folder: epath.Path, write: Callable[[], None]) -> None:
    """The lead calls `write`, unless a newer run has taken over this workdir in a bucket. Then every host stops."""

    def checked() -> None:
        with buckets.explaining_errors(folder):
            name = Path(buckets.local(folder), _WRITER)
            is_named = buckets.is_url(folder) and name.exists()
            if is_named and buckets.client().cat_file(os.fspath(folder / _WRITER)) != name.read_bytes():
                raise InputError(f"Another run has taken over {folder}, so this one stops. Use another workdir.")
            write()

    hosts.on_lead(checked)


def check_same_data(folder: epath.Path, identity: str, root: str) -> None:
    """Notes the data set that a workdir is started on, and refuses any other."""

    def check() -> None:
        if not (folder / DATA).exists():
            files.write_json(folder / DATA, identity)
        elif files.read_json(folder / DATA) != identity:
            raise InputError(f"The files in {root} have changed since {folder} was started. Use a new workdir.")

    if len(set(hosts.gather(identity))) > 1:
        raise InputError(f"The hosts see different files in {root}. Give each the same, or keep them in a bucket.")
    write_on_lead(folder, check)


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


@contextlib.contextmanager
def _as_writer(folder: epath.Path, settings: dict[str, Any]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with buckets.explaining_errors(folder):
            buckets.discard_unfinished(buckets.local(folder))  # Release 0.1 uploaded a workdir as it does data.
            existed, is_new = folder.exists(), False
            if not _check(folder, settings):
                stack.enter_context(_lock(folder))
                if not _check(folder, settings):  # Another run may have come and gone since the first check.
                    _take_over(folder)
                    if is_new := not (folder / CONFIG).exists():
                        files.write_json(folder / CONFIG, settings)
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


def _check(folder: epath.Path, settings: dict[str, Any]) -> bool:
    """Refuses a folder that holds anything but a run with these settings, and says whether that run is finished."""
    if (folder / CONFIG).exists():
        version, stored = _stored(folder)
        check_same_settings(stored, versions.with_old_defaults(settings, version, stored), folder)
    elif folder.exists() and (not folder.is_dir() or _contents(folder)):
        raise InputError(f"{folder} is in use and is not a workdir: it has no {CONFIG}. Give a new or empty folder.")
    return (folder / RESULTS).exists()


def _stored(folder: epath.Path) -> tuple[int, Any]:
    """A workdir's format version, and its config."""
    return versions.check_folder("workdir", folder), versions.migrate_config(files.read_json(folder / CONFIG))


@contextlib.contextmanager
def _lock(folder: epath.Path) -> Iterator[None]:
    """The system frees the lock when its process dies. For a bucket, it keeps out only this machine's runs."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(Path(buckets.local(folder), _LOCK), blocking=False))
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or use another workdir.") from None
        except OSError as error:
            raise files.unwritable(folder, error) from None
        yield


def _take_over(folder: epath.Path) -> None:
    """A bucket cannot tell a dead run from a live one. So the newer run wins, and the older stops at its next save."""
    if buckets.is_url(folder):
        # To delete an old checkpoint, epath would read these as a pattern, which may match another run's.
        if set("[*?#") & set(os.fspath(folder)):
            raise InputError(f"{folder} has one of [ * ? # in its name. In a bucket, train in a folder without them.")
        (folder / _WRITER).write_text(name := uuid.uuid4().hex)
        Path(buckets.local(folder), _WRITER).write_text(name)


def _contents(folder: epath.Path) -> set[str]:
    names = {path.name for path in folder.iterdir()}
    return {name for name in names - {_LOCK, _WRITER} if not name.endswith(files.PARTIAL_SUFFIX)}


def _fields(value: Any, path: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {name: leaf for key, child in value.items() for name, leaf in _fields(child, (*path, key)).items()}
