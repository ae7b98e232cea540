"""Keeps the result of slow work on each record, on disk."""

import concurrent.futures
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from etils import epath
from tqdm.auto import tqdm

from dcl_visa import files
from dcl_visa.errors import InputError
from dcl_visa.task import Source

_MAX_THREADS = 8  # Each holds a record's working memory, such as a decoded video.
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Computed:
    """Records that are made each time that they are asked for."""

    compute: Callable[[int], Any]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        return self.compute(range(self.length)[index])


@dataclasses.dataclass(frozen=True)
class CachedSource:
    """Reads one record's arrays from its file, when asked for."""

    folder: epath.Path
    length: int

    def path(self, index: int) -> epath.Path:
        return self.folder / f"{index:07d}.safetensors"

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return read_arrays(self.path(range(self.length)[index]))


def read_arrays(path: files.PathLike) -> dict[str, np.ndarray]:
    with files.reading(path) as file:
        try:
            return safetensors.numpy.load(file.read())
        except safetensors.SafetensorError:
            raise InputError(f"{path} is damaged. Delete it, and it will be made again.") from None


def write_arrays(path: files.PathLike, arrays: Mapping[str, Any]) -> None:
    files.write_bytes(path, safetensors.numpy.save({name: np.asarray(own, order="C") for name, own in arrays.items()}))


def materialize(
    source: Source,
    compute: Callable[[Any], Mapping[str, Any]],
    folder: files.PathLike,
    key: Any,
    description: str,
) -> CachedSource:
    """Applies `compute` to each record that has no file yet, on several threads.

    `key` must hold all that the results depend on, the identity of `source` included: see `files.fingerprint`.
    """
    cached = CachedSource(epath.Path(folder) / files.fingerprint(key), len(source))
    present = {path.name for path in cached.folder.iterdir()} if cached.folder.exists() else set()
    missing = [index for index in range(len(cached)) if cached.path(index).name not in present]
    if not missing:
        return cached

    def store(index: int) -> None:
        write_arrays(cached.path(index), compute(source[index]))

    with tqdm(desc=description, total=len(cached), initial=len(cached) - len(missing), mininterval=1) as progress:
        store(missing[0])  # Alone, so that the threads neither race to open the source nor compile `compute` twice.
        progress.update()
        with concurrent.futures.ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
            for _ in pool.map(store, missing[1:]):  # An error or Ctrl-C cancels the records not yet begun.
                progress.update()
    return cached


def on_threads(function: Callable[[Any], Result], items: Sequence[Any], description: str) -> Iterator[Result]:
    """For work that waits on files or on FFmpeg. A progress bar shows if it takes a while."""
    with concurrent.futures.ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
        yield from tqdm(pool.map(function, items), description, len(items), mininterval=1, delay=3)


def user_cache() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dcl-visa")


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
