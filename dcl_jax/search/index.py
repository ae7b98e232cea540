"""A folder's index: one SQLite file with each video's summary, so that a video is encoded once for each model."""

import contextlib
import dataclasses
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from tqdm.auto import tqdm

from dcl_jax.data.layout import JSON_SUFFIXES, numbered
from dcl_jax.programs.matching import Summary
from dcl_jax.search.gallery import Gallery
from dcl_visa.errors import InputError
from dcl_visa.io import archives, files, versions
from dcl_visa.io.catalog import VIDEO_SUFFIXES, walk
from dcl_visa.io.problems import Findings, Problems
from dcl_visa.runtime import user_cache

ENCODING_VERSION = 2  # Raise it when the same video and weights come to give another summary.
_SCENE_FILE_VERSION = 1  # The same for a scene file.
_TABLES = (
    "files (path BLOB PRIMARY KEY, stamp TEXT, content TEXT)",
    "summaries (model TEXT, content TEXT, arrays BLOB, PRIMARY KEY (model, content))",
)
_FIND = "SELECT arrays FROM summaries WHERE model = ? AND content = ?"
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class VideoIndex:
    """A folder's videos as `Model.index` found them. Its fields are internal."""

    paths: Sequence[Path]
    gallery: Gallery
    model: str


def update_index(
    folder: files.PathLike,
    place: files.PathLike | None,
    identities: Sequence[str],
    summarize: Callable[[Path], Summary],
    fps: float,
    skip_bad: bool,
) -> VideoIndex:
    """Encodes what is new or changed, and forgets what is gone. Each video is committed as soon as it is done.

    Args:
        folder: Holds the videos.
        place: The folder for the index's file, or None for the user's cache.
        identities: The first stands for all that `summarize` depends on. The others did so in earlier releases.
        summarize: Encodes one video.
        fps: The rate of a folder of frames.
        skip_bad: Goes on without the videos that `summarize` refuses.

    Returns:
        The summaries of all the usable videos.
    """
    findings, summaries, renewed = Findings(), {}, 0
    paths = find_videos(folder, findings.skippable)
    home = Path(place or Path(user_cache(), "indexes")).expanduser()
    with _opened(home / f"{files.fingerprint(os.path.realpath(folder))}.sqlite") as store:
        known = {path: (stamp, content) for path, stamp, content in store.execute("SELECT * FROM files")}
        for path in tqdm(paths, "indexing", unit="video", mininterval=1, delay=2):
            with findings.skippable.collect(), store:
                name, stamp = os.fsencode(path.relative_to(folder)), _stamp(path, fps)
                earlier, indexed = known.pop(name, ("", ""))
                content = indexed
                if stamp != earlier:  # Reading every file for each query would take minutes.
                    content = files.fingerprint(files.checksum(path), path.is_dir() and float(fps))
                keys = _keys(path, identities)
                rows = (store.execute(_FIND, (key, content)).fetchone() for key in keys)
                if (row := next(filter(None, rows), None)) is None:
                    row = (_packed(summarize(path)),)
                    store.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", (keys[0], content, *row))
                    renewed += content == indexed
                if stamp != earlier:
                    store.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", (name, stamp, content))
                summaries[path] = Summary(**safetensors.numpy.load(row[0]))
        with store:
            store.executemany("DELETE FROM files WHERE path = ?", zip(known))
            store.execute("DELETE FROM summaries WHERE content NOT IN (SELECT content FROM files)")
    if renewed:
        message = "%d of the videos in %s were encoded again, since an earlier release or another model indexed them."
        _log.warning(message, renewed, folder)
    findings.report(skip_bad, "--skip-bad")
    if not summaries:
        raise InputError(f"{folder} holds no usable video. Mend those named.")
    return VideoIndex(list(summaries), Gallery(list(summaries.values())), identities[0])


def find_videos(folder: files.PathLike, problems: Problems) -> list[Path]:
    """The video files at any depth. Only where there are none, the scene files, or else the folders of frames."""
    paths = walk(folder, problems)
    videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()]
    unpacked = {(path.name, path.stat().st_size) for path in videos if path.is_file()}

    def is_spare(path: Path) -> bool:
        """People keep an archive beside its contents."""
        archive = archives.archive_of(path)
        return archive is not None and (path.name, archives.member_checksum(archive, path)[0]) in unpacked

    found = (
        [path for path in videos if not is_spare(path)]
        or list(numbered(paths, "sim|annotation").values())
        or [path for path in paths if path.is_dir()]
    )
    if not found:
        problems.raise_if_any()
        raise InputError(f"{folder} holds no videos, folders of frames or scene files. Check the path.")
    return found


def _keys(path: Path, identities: Sequence[str]) -> list[str]:
    """What a valid summary may be stored under. No change to perception outdates a scene file's."""
    if path.name.lower().endswith(JSON_SUFFIXES):
        return [f"{_SCENE_FILE_VERSION}:{identity}" for identity in identities]
    return [f"{ENCODING_VERSION}:{identities[0]}"]


def _stamp(path: Path, fps: float) -> str:
    """Any write changes a file's ctime, even one that keeps its size and its mtime."""
    try:
        parts = sorted(path.iterdir()) if path.is_dir() else [archives.archive_of(path) or path]
        facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in map(os.stat, parts)]
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Mend it, or remove it.") from None
    return repr(facts[0]) if not path.is_dir() else files.fingerprint(facts, float(fps))


def _packed(summary: Summary) -> bytes:
    return safetensors.numpy.save({name: np.asarray(part, order="C") for name, part in summary._asdict().items()})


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
