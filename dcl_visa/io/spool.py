"""An array that grows by rows, and lies in a temporary file once it is large."""

import tempfile
import threading
import weakref
from typing import Any

import numpy as np

_IN_MEMORY = 2**25  # Bytes.


class Spool:
    """Rows of bytes. It is indexed as an array is along its first axis, and only what is asked for is read."""

    def __init__(self, *row_shape: int) -> None:
        self._shape, self._bytes, self._length = row_shape, int(np.prod(row_shape)), 0
        self._file, self._lock = tempfile.SpooledTemporaryFile(_IN_MEMORY), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def extend(self, rows: np.ndarray) -> None:
        """Adds rows. Nothing may be read until all are added."""
        self._file.write(rows.tobytes())
        self._length += len(rows)

    def finished(self) -> Any:
        """An ordinary array if it is small, and else itself."""
        return self[:] if self._length * self._bytes <= _IN_MEMORY else self

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> np.ndarray:
        numbers = np.arange(self._length)[index]
        rows = np.empty((numbers.size, self._bytes), np.uint8)
        with self._lock:
            for number, row in zip(numbers.ravel().tolist(), rows, strict=True):
                self._file.seek(number * self._bytes)
                self._file.readinto(row)
        return rows.reshape(*numbers.shape, *self._shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return self[:]
