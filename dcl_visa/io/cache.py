"""Records that are made on demand or read from a cache on disk, and the threads that do slow work on them."""

import collections
import concurrent.futures
import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from etils import epath
from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.io import files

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

    def write(self, index: int, arrays: Mapping[str, Any]) -> None:
        write_arrays(self.path(index), arrays)

    def stored_names(self) -> set[str]:
        return {path.name for path in self.folder.iterdir()} if self.folder.exists() else set()

    def check_space(self, like: list[int], count: int) -> None:
        """Refuses `count` more records, if they would not fit at the mean size of the records `like`."""
        size = sum(self.path(index).stat().length for index in like) * count // len(like)
        remedy = "Free some, or start a run with config.data.cache on a larger disk or in a bucket."
        files.check_space(self.folder, size, f"The cache {self.folder}", remedy)


def read_arrays(path: files.PathLike) -> dict[str, np.ndarray]:
    with files.reading(path) as file:
        return parse_arrays(file.read(), path)


def parse_arrays(data: bytes, path: files.PathLike) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(data)
    except safetensors.SafetensorError:
        raise InputError(f"{path} is damaged. Delete it, and it will be made again.") from None


def write_arrays(path: files.PathLike, arrays: Mapping[str, Any]) -> None:
    files.write_bytes(path, array_bytes(arrays))


def array_bytes(arrays: Mapping[str, Any]) -> bytes:
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def on_threads(
    function: Callable[[Any], Result], items: Sequence[Any], description: str | None = None
) -> Iterator[Result]:
    """For work that waits on files, FFmpeg or JAX. An error or Ctrl-C cancels the items not yet begun.

    With a description, a progress bar shows if it takes a while.
    """

    def results() -> Iterator[Result]:
        # The first is alone, so that the threads neither race to open a source nor compile twice.
        yield from map(function, items[:1])
        # One more than the cores, since one is often waiting for the GIL.
        with concurrent.futures.ThreadPoolExecutor(min(cpu_count() + 1, _MAX_THREADS)) as pool:
            yield from pool.map(function, items[1:])

    yield from tqdm(results(), description, len(items), mininterval=1, delay=3, disable=description is None)


def ahead(items: Iterator[Result], count: int = 1) -> Iterator[Result]:
    """Makes the next `count` items on a thread, while the caller works on this one. None of them may be None."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        upcoming = collections.deque(pool.submit(next, items, None) for _ in range(count))
        while (item := upcoming.popleft().result()) is not None:
            upcoming.append(pool.submit(next, items, None))
            yield item


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
