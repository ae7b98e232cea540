"""Keeps the result of slow work on each record, on disk."""

import concurrent.futures
import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath
from tqdm.auto import tqdm

from dcl_visa import files
from dcl_visa.errors import InputError
from dcl_visa.task import Source

_MAX_THREADS = 8  # Each holds a record's working memory, such as a decoded video.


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
        path = self.path(range(self.length)[index])
        with files.reading(path) as file:
            try:
                return safetensors.numpy.load(file.read())
            except safetensors.SafetensorError:
                raise InputError(f"{path} is damaged. Delete it, and it will be made again.") from None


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
        arrays = {name: np.asarray(value, order="C") for name, value in compute(source[index]).items()}
        files.write_bytes(cached.path(index), safetensors.numpy.save(arrays))

    with tqdm(desc=description, total=len(cached), initial=len(cached) - len(missing), mininterval=1) as progress:
        store(missing[0])  # Alone, so that the threads neither race to open the source nor compile `compute` twice.
        progress.update()
        with concurrent.futures.ThreadPoolExecutor(min(cpu_count(), _MAX_THREADS)) as pool:
            for _ in pool.map(store, missing[1:]):  # An error or Ctrl-C cancels the records not yet begun.
                progress.update()
    return cached


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
