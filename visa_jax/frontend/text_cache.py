"""Caches a slow model's output for each text, in SQLite."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.io import files

_CHUNK = 1024  # The texts in one transaction: all that a kill can lose.


def cached_by_text(
    texts: Sequence[str],
    compute: Callable[[list[str]], Iterable[bytes]],
    cache: files.PathLike | None,
    name: str,
    key: Any,
) -> list[bytes]:
    """Gives each text's result, and computes only those that the cache lacks.

    Args:
        texts: They may repeat.
        compute: Gives the results of a list of texts. It gets texts of like length together, which spares padding.
        cache: The cache's folder, or None to keep nothing.
        name: Of the subfolder and the progress bar.
        key: All that `compute` depends on.

    Returns:
        A result for each text, in order.
    """
    path = Path(cache or "").expanduser() / name / f"{files.fingerprint(key)}.sqlite"
    try:
        if cache is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(":memory:" if cache is None else path, timeout=60)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS results (text TEXT PRIMARY KEY, value BLOB)")
            lookups = (store.execute("SELECT * FROM results WHERE text = ?", (text,)) for text in set(texts))
            known = dict(row for rows in lookups for row in rows)
            missing = sorted(set(texts) - known.keys(), key=lambda text: (len(text), text))
            for start in tqdm(range(0, len(missing), _CHUNK), name, disable=len(missing) <= _CHUNK, mininterval=1):
                chunk = missing[start : start + _CHUNK]
                rows = list(zip(chunk, compute(chunk), strict=True))
                with store:
                    store.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", rows)
                known.update(rows)
    except (sqlite3.Error, OSError) as error:
        raise InputError(f"The cache {path} cannot be used ({error}). Delete it, or choose another place.") from None
    return [known[text] for text in texts]
