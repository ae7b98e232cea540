"""A folder's index: one SQLite file with each video's arrays, so that a video is encoded once for each model."""

import contextlib
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.io import archives, files, versions
from dcl_visa.io.catalog import VIDEO_SUFFIXES
from dcl_visa.io.problems import Findings
from dcl_visa.runtime import user_cache

_TABLES = (
    "files (path BLOB PRIMARY KEY, stamp TEXT, content TEXT)",
    "summaries (model TEXT, content TEXT, arrays BLOB, PRIMARY KEY (model, content))",
)
_FIND = "SELECT {} FROM summaries WHERE model = ? AND content = ?"
_log = logging.getLogger(__name__)


class Indexer(NamedTuple):
    """What a model puts in an index."""

    keys: Callable[[Path], Sequence[str]]  # What a video's valid arrays may be stored under. New ones go by the first.
    encode: Callable[[Path], Mapping[str, Any]]
    prepare: Callable[[list[Path]], None] = lambda paths: None  # Is told first which videos may need encoding.
    suffix: str = ""  # Of the file's name. It keeps DCL's index of a folder apart from VISA's.


def update_index(
    folder: files.PathLike,
    paths: Sequence[Path],
    place: files.PathLike | None,
    indexer: Indexer,
    fps: float,
    findings: Findings,
    skip_bad: bool,
) -> dict[Path, dict[str, np.ndarray]]:
    """Encodes what is new or changed, and forgets what is gone. Each video is committed as soon as it is done.

    Args:
        folder: Holds the videos.
        paths: The videos.
        place: The folder for the index's file, or None for the user's cache.
        indexer: Encodes them.
        fps: The rate of a folder of frames.
        findings: The problems met so far. They are reported with those of the videos.
        skip_bad: Goes on without the videos that the indexer refuses.

    Returns:
        The arrays of all the usable videos.
    """
    entries, renewed = {}, 0
    home = Path(place or Path(user_cache(), "indexes")).expanduser()
    with _opened(home / f"{files.fingerprint(os.path.realpath(folder))}{indexer.suffix}.sqlite") as store:
        known = {path: (stamp, content) for path, stamp, content in store.execute("SELECT * FROM files")}
        names, stamps = {path: os.fsencode(path.relative_to(folder)) for path in paths}, {}
        for path in paths:
            with findings.skippable.collect():
                stamps[path] = _stamp(path, fps)

        def stored(column: str, path: Path, content: str) -> tuple[Any] | None:
            rows = (store.execute(_FIND.format(column), (key, content)).fetchone() for key in indexer.keys(path))
            return next(filter(None, rows), None)

        def is_current(path: Path) -> bool:
            stamp, content = known.get(names[path], ("", ""))
            return stamp == stamps[path] and stored("1", path, content) is not None

        indexer.prepare([path for path in stamps if not is_current(path)])
        for path, stamp in tqdm(stamps.items(), "indexing", unit="video", mininterval=1, delay=2):
            with findings.skippable.collect(), store:
                earlier, indexed = known.pop(names[path], ("", ""))
                content = indexed
                if stamp != earlier:  # Reading every file for each query would take minutes.
                    content = files.fingerprint(files.checksum(path), path.is_dir() and float(fps))
                if (row := stored("arrays", path, content)) is None:
                    arrays = {name: np.asarray(part, order="C") for name, part in indexer.encode(path).items()}
                    row, key = (safetensors.numpy.save(arrays),), indexer.keys(path)[0]
                    store.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", (key, content, *row))
                    renewed += content == indexed
                if stamp != earlier:
                    store.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (names[path], stamp, content))
                entries[path] = safetensors.numpy.load(row[0])
        with store:
            store.executemany("DELETE FROM files WHERE path = ?", zip(known))
            store.execute("DELETE FROM summaries WHERE content NOT IN (SELECT content FROM files)")
    if renewed:
        message = "%d of the videos in %s were encoded again, since an earlier release or another model indexed them."
        _log.warning(message, renewed, folder)
    findings.report(skip_bad, "--skip-bad")
    if not entries:
        raise InputError(f"{folder} holds no usable video. Mend those named.")
    return entries


def video_files(paths: Sequence[Path]) -> list[Path]:
    """Of what `walk` found. People keep an archive beside its contents, and a video then counts once."""
    videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()]
    unpacked = {(path.name, path.stat().st_size) for path in videos if path.is_file()}

    def is_spare(path: Path) -> bool:
        archive = archives.archive_of(path)
        return archive is not None and (path.name, archives.member_checksum(archive, path)[0]) in unpacked

    return [path for path in videos if not is_spare(path)]


def _stamp(path: Path, fps: float) -> str:
    """Any write changes a file's ctime, even one that keeps its size and its mtime."""
    try:
        parts = sorted(path.iterdir()) if path.is_dir() else [archives.archive_of(path) or path]
        facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in map(os.stat, parts)]
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Mend it, or remove it.") from None
    return repr(facts[0]) if not path.is_dir() else files.fingerprint(facts, float(fps))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise files.unwritable(path.parent, error) from None
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as store:
            (version,) = store.execute("PRAGMA user_version").fetchone()
            if version:
                versions.check_version("index", {versions.KEY: version}, path)
            else:
                for table in _TABLES:
                    store.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                store.execute(f"PRAGMA user_version = {versions.VERSIONS['index']}")
            yield store
    except (sqlite3.Error, safetensors.SafetensorError) as error:
        raise InputError(f"The index {path} cannot be used ({error}). Delete it, or choose another place.") from None
