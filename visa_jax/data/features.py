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


class Place(NamedTuple):
    path: Path
    key: str = ""  # In an HDF5 file.

    def __str__(self) -> str:
        return f"{self.path}, entry {self.key}" if self.key else str(self.path)


def feature_catalog(store: files.PathLike) -> Catalog[Any]:
    """Its entries are `Place`s."""
    path = Path(store)
    if path.is_dir() or archives.is_archive(path):
        arrays = [own for own in walk(path) if own.suffix.lower() in ARRAY_SUFFIXES]
        return file_catalog(arrays, path, lambda own: own.with_suffix("")).of(Place)
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return Catalog([(path.stem, Place(path))], path)
    with _opened(Place(path)) as file:
        return Catalog([(key, Place(path, key)) for key in file], path)


def read_features(place: Place) -> Float[np.ndarray, "t F"]:
    values = _from_hdf5(place) if place.key else _from_numpy(place)
    if values.dtype.kind not in "fiu":
        raise malformed(str(place), f"expected numbers, not {values.dtype}")
    if values.ndim < 2 or not values.size or sum(size > 1 for size in values.shape) > 2:
        raise malformed(str(place), f"expected a vector for each time, not the shape {values.shape}")
    # Axes of size 1 may stand anywhere. Time comes first among the others.
    width = next((size for size in values.shape[:0:-1] if size > 1), 1)
    with np.errstate(over="ignore", invalid="ignore"):
        rows = values.reshape(-1, width).astype(np.float32)
    if not np.isfinite(rows).all():
        raise malformed(str(place), "some of its numbers are not finite")
    return rows


def _from_numpy(place: Place) -> np.ndarray:
    with files.reading(place.path) as file:
        try:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                if file.read(1):
                    raise ValueError
                _check_size(stored.size, place)
                return stored
            key = _key(stored.files, place)
            _check_size(stored.zip.getinfo(f"{key}.npy").file_size // 8, place)
            return np.asarray(stored[key])
        except InputError:
            raise
        except (*_NUMPY_FAULTS, *_ZIP_FAULTS, KeyError, OSError):
            raise malformed(str(place), "it is damaged, or holds no array of numbers") from None


def _from_hdf5(place: Place) -> np.ndarray:
    with _opened(place) as file:
        entry = _child(file, place.key, place)
        if isinstance(entry, h5py.Group):
            entry = _child(entry, _key(list(entry), place), place)
        if not isinstance(entry, h5py.Dataset) or entry.shape is None or entry.external or entry.is_virtual:
            raise malformed(str(place), "expected an array that the file itself holds")
        _check_size(math.prod(entry.shape), place)
        return np.asarray(entry[()])


def _child(group: h5py.Group, key: str, place: Place) -> Any:
    if isinstance(group.get(key, getlink=True), h5py.ExternalLink):
        raise malformed(str(place), "it links to another file")
    return group[key]


def _key(keys: list[str], place: Place) -> str:
    if len(known := [key for key in keys if key in _KEYS] or keys) != 1:
        raise malformed(str(place), f"expected one array, or one named 'features', among {keys!r:.80}")
    return known[0]


def _check_size(numbers: int, place: Place) -> None:
    if numbers > MAX_NUMBERS:
        raise InputError(f"{place} holds more than the limit of {MAX_NUMBERS:,} numbers. Keep fewer rows.")


@contextlib.contextmanager
def _opened(place: Place) -> Iterator[h5py.File]:
    with files.reading(place.path) as stream:
        try:
            with h5py.File(stream, "r") as file:
                yield file
        except InputError:
            raise
        except (OSError, KeyError, RuntimeError, *_NUMPY_FAULTS) as error:
            raise InputError(
                f"{place} is damaged, or is no HDF5 file ({error}). Give one, or a folder of .npy or .npz files."
            ) from None
