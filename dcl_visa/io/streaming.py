"""Cached records that lie in a bucket, and need not fit on this machine's disk."""

import dataclasses
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcl_visa.io import buckets, files
from dcl_visa.io.cache import CachedSource, array_bytes, parse_arrays
from dcl_visa.runtime import user_cache

RESERVE = 10 * 10**9  # Bytes of the disk that the copies leave free.


@dataclasses.dataclass(frozen=True)
class StreamedSource(CachedSource):
    """Uploads each record as it is written, and downloads it when it is first read.

    A download takes tens of milliseconds, so the disk keeps copies for later epochs. When it runs short they are all
    dropped, and it fills again with those that the present stage reads.
    """

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        url = os.fspath(self.path(range(self.length)[index]))
        try:
            return parse_arrays(_copy_of(url).read_bytes(), _copy_of(url))
        except FileNotFoundError:
            with buckets.explaining_errors(self.folder):
                arrays = parse_arrays(data := buckets.client().cat_file(url), url)
                _keep(url, data)
            return arrays

    def write(self, index: int, arrays: Mapping[str, Any]) -> None:
        with buckets.explaining_errors(self.folder):
            buckets.client().pipe_file(url := os.fspath(self.path(index)), data := array_bytes(arrays))
            _keep(url, data)

    def stored_names(self) -> set[str]:
        with buckets.explaining_errors(self.folder):
            return {name.rpartition("/")[2] for name in buckets.client().find(os.fspath(self.folder))}

    def check_space(self, like: list[int], count: int) -> None:
        """A bucket has no limit."""


def _copy_of(url: str) -> Path:
    return Path(user_cache(), "records", f"{files.fingerprint(url)}.safetensors")


def _keep(url: str, data: bytes) -> None:
    (folder := _copy_of(url).parent).mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(folder).free < RESERVE:
        for path in folder.glob("*.safetensors"):
            path.unlink(missing_ok=True)
    else:
        files.write_bytes(_copy_of(url), data)
