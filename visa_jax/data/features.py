"""Stores of features: a folder or zip of VIDEO.npy or VIDEO.npz, or one HDF5 file."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from jaxtyping import Float

from dcl_visa.errors import InputError
from dcl_visa.io import archives, files
from dcl_visa.io.catalog import Catalog, file_catalog, walk
from dcl_visa.io.problems import malformed

MAX_NUMBERS = 2**28  # For one video: 1 GB.
ARRAY_SUFFIXES = (".npy", ".npz")
_KEYS = ("features", "c3d_features")
_NUMPY_FAULTS = ValueError, EOFError, SyntaxError, TypeError, tokenize.TokenError, MemoryError, OverflowError
_ZIP_FAULTS = zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError


class Location(NamedTuple):
    """Where one video's features are stored."""

    path: Path
    key: str = ""  # In an HDF5 file.

    def __str__(self) -> str:
        return f"{self.path}, entry {self.key}" if self.key else str(self.path)


def feature_catalog(store: files.PathLike) -> Catalog[Any]:
    """Lists a store of features.

    Args:
        store: A folder or a zip of arrays, one array, or an HDF5 file.

    Returns:
        Each video's `Location`, by the video's id.
    """
    path = Path(store)
    if path.is_dir() or archives.is_archive(path):
        arrays = [file for file in walk(path) if file.suffix.lower() in ARRAY_SUFFIXES]
        return file_catalog(arrays, path, lambda file: file.with_suffix("")).map(Location)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return Catalog([(path.stem, Location(path))], path)
    with _opened(Location(path)) as file:
        return Catalog([(key, Location(path, key)) for key in file], path)


def read_features(location: Location) -> Float[np.ndarray, "t F"]:
    """Reads one video's features.

    Args:
        location: An entry of `feature_catalog`.

    Returns:
        A finite vector for each time step, as float32.
    """
    values = _from_hdf5(location) if location.key else _from_numpy(location)
    if values.dtype.kind not in "fiu":
        raise malformed(str(location), f"expected numbers, not {values.dtype}")
    if values.ndim < 2 or not values.size or sum(size > 1 for size in values.shape) > 2:
        raise malformed(str(location), f"expected a vector for each time, not the shape {values.shape}")
    # Axes of size 1 may stand anywhere. Time comes first among the others.
    width = next((size for size in values.shape[:0:-1] if size > 1), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = values.reshape(-1, width).astype(np.float32)
    if not np.isfinite(rows).all():
        raise malformed(str(location), "some of its numbers are not finite")
    return rows


def _from_numpy(location: Location) -> np.ndarray:
    with files.reading(location.path) as file:
        try:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                if file.read(1):
                    raise ValueError
                _check_size(stored.size, location)
                return stored
            key = _key(stored.files, location)
            _check_size(stored.zip.getinfo(f"{key}.npy").file_size // 8, location)
            return np.asarray(stored[key])
        except InputError:
            raise
        except (*_NUMPY_FAULTS, *_ZIP_FAULTS, KeyError, OSError):
            raise malformed(str(location), "it is damaged, or holds no array of numbers") from None


def _from_hdf5(location: Location) -> np.ndarray:
    with _opened(location) as file:
        entry = _child(file, location.key, location)
        if isinstance(entry, h5py.Group):
            entry = _child(entry, _key(list(entry), location), location)
        if not isinstance(entry, h5py.Dataset) or entry.shape is None or entry.external or entry.is_virtual:
            raise malformed(str(location), "expected an array that the file itself holds")
        _check_size(math.prod(entry.shape), location)
        return np.asarray(entry[()])


def _child(group: h5py.Group, key: str, location: Location) -> Any:
    if isinstance(group.get(key, getlink=True), h5py.ExternalLink):
        raise malformed(str(location), "it links to another file")
    return group[key]


def _key(keys: list[str], location: Location) -> str:
    if len(known := [key for key in keys if key in _KEYS] or keys) != 1:
        raise malformed(str(location), f"expected one array, or one named 'features', among {keys!r:.80}")
    return known[0]


def _check_size(numbers: int, location: Location) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(f"{location} holds more than the limit of {MAX_NUMBERS:,} numbers. Keep fewer rows.")


@contextlib.contextmanager
def _opened(location: Location) -> Iterator[h5py.File]:
    with files.reading(location.path) as stream:
        try:
            with h5py.File(stream, "r") as file:
                yield file
        except InputError:
            raise
        except (OSError, KeyError, RuntimeError, *_NUMPY_FAULTS) as error:
            raise InputError(
                f"{location} is damaged, or is no HDF5 file ({error}). Give one, or a folder of .npy or .npz files."
            ) from None
