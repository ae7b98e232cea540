"""The folder of one training run: one config, and one writer at a time."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

import filelock
from etils import epath
from ml_collections import ConfigDict

from dcl_visa import files
from dcl_visa.errors import InputError

CONFIG = "config.json"
METRICS = "metrics.jsonl"
RESULTS = "results.json"  # Written last: a workdir that has it is finished.
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
MODEL = "model"
DATA = "data.json"
_LOCK = ".lock"


def absolute(path: files.PathLike) -> epath.Path:
    return epath.Path(path if _is_remote(path) else os.path.abspath(os.path.expanduser(path)))


@contextlib.contextmanager
def open_workdir(path: files.PathLike, config: ConfigDict) -> Iterator[epath.Path]:
    """Starts or resumes a run, and yields the workdir's absolute path. A finished workdir is left untouched."""
    folder = absolute(path)
    settings = json.loads(json.dumps(config.to_dict()))
    _check(folder, settings)
    if (folder / RESULTS).exists():
        yield folder
        return
    existed = folder.exists()
    with _lock(folder):
        _check(folder, settings)  # Another run may have come and gone since the first check.
        is_new = not (folder / CONFIG).exists()
        if is_new:
            files.write_json(folder / CONFIG, settings)
        try:
            yield folder
        except InputError:
            if is_new and _contents(folder) <= {CONFIG, DATA}:  # No work was done, so a mended config is welcome here.
                for name in (DATA, CONFIG):
                    (folder / name).unlink(missing_ok=True)
                if not existed:
                    folder.rmtree()
            raise


def check_same_data(folder: epath.Path, identity: str, root: str) -> None:
    """Notes the data set that a workdir is started on, and refuses any other."""
    if not (folder / DATA).exists():
        files.write_json(folder / DATA, identity)
    elif files.read_json(folder / DATA) != identity:
        raise InputError(f"The files in {root} have changed since {folder} was started. Use a new workdir.")


def check_same_settings(stored: Any, settings: Any, where: object) -> None:
    """Refuses JSON settings that differ from the stored ones, naming each field."""
    old, new = _fields(stored), _fields(settings)
    changes = [
        f"{name} was {old.get(name, 'absent')} and is now {new.get(name, 'absent')}"
        for name in new | old
        if old.get(name) != new.get(name)
    ]
    if changes:
        listed = "; ".join(changes[:5]) + (f"; and {len(changes) - 5} more" if len(changes) > 5 else "")
        raise InputError(f"{where} was started with other settings: {listed}. Restore them, or use a new workdir.")


def _fields(value: Any, path: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {".".join(path): value}
    return {name: leaf for key, child in value.items() for name, leaf in _fields(child, (*path, key)).items()}


def _is_remote(path: files.PathLike) -> bool:
    return "://" in os.fspath(path)


def _contents(folder: epath.Path) -> set[str]:
    names = {path.name for path in folder.iterdir()}
    return {name for name in names if name != _LOCK and not name.endswith(files.PARTIAL_SUFFIX)}


def _check(folder: epath.Path, settings: dict[str, Any]) -> None:
    if (folder / CONFIG).exists():
        check_same_settings(files.read_json(folder / CONFIG), settings, folder)
    elif folder.exists() and (not folder.is_dir() or _contents(folder)):
        raise InputError(f"{folder} is in use and is not a workdir: it has no {CONFIG}. Give a new or empty folder.")


@contextlib.contextmanager
def _lock(folder: epath.Path) -> Iterator[None]:
    """The system frees the lock when its process dies. A bucket has no locks."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not _is_remote(folder):
                stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {folder}. Wait for it, or use another workdir.") from None
        except OSError as error:
            raise files.unwritable(folder, error) from None
        yield
