"""Folders in a bucket, such as gs://name/run. All work is done in a local copy, which these functions keep in step.

A bucket cannot append, lock or rename a folder, and each small read of it takes tens of milliseconds.
Given a path that is no such copy, each function does nothing.
"""

import concurrent.futures
import contextlib
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import filelock
from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.io.files import PathLike, fingerprint, partial_path
from dcl_visa.runtime import user_cache

SCHEME = "gs://"
_JOURNAL = ".unfinished"  # Lists the new files of an upload that is under way, or was killed. They do not count yet.
WRITER = ".writer"  # Names the run that may write.
_TRANSFERS = 32  # At a time.

Listing = dict[Path, tuple[int, int]]  # By each file's local path: its size, and its time of change in milliseconds.
_in_step: dict[Path, Listing] = {}  # Each copy, as it was when it last matched its bucket.


def local(path: PathLike) -> str:
    """Where the copy lies. Any other path is its own."""
    text = os.fspath(path)
    if text.startswith(SCHEME):
        parts = [part for part in text.removeprefix(SCHEME).split("/") if part]
        if not parts or {".", ".."} & set(parts):
            raise InputError(f"{text} names no folder in a bucket. Write it as {SCHEME}BUCKET/FOLDER.")
        return _copies() + "/".join(parts)
    if "://" in text:
        raise InputError(f"{text} is neither a local path nor under {SCHEME}. Give one of those.")
    return text


def check_apart(*folders: PathLike) -> None:
    """Bringing a folder's copy up to date would wipe out the unsent work in a copy within it."""
    copies = [Path(own) for own in map(local, folders) if is_copy(own)]
    for inner, outer in itertools.permutations(copies, 2):
        if inner.is_relative_to(outer):
            raise InputError(f"{_url(inner)} lies within {_url(outer)}. In a bucket, give each a folder of its own.")


def with_urls(text: str) -> str:
    """Names each copy as the user named it."""
    return text.replace(_copies(), SCHEME)


def is_copy(path: PathLike) -> bool:
    return os.fspath(path).startswith(_copies())


@contextlib.contextmanager
def editing(folder: PathLike) -> Iterator[None]:
    """Brings the copy up to date, and afterwards uploads what was added. Runs on one machine take turns."""
    if not is_copy(folder):
        yield
        return
    with filelock.FileLock(_copies() + f".{fingerprint(folder)}.lock"):
        mirror(folder)
        yield
        publish(folder)


def mirror(folder: PathLike) -> None:
    """Makes the copy equal to the bucket."""
    if is_copy(folder):
        with _bucket(folder) as bucket:
            stored, own = bucket.listing(), _listing(folder)
            for path in own.keys() - stored.keys():
                path.unlink()
            for parent, _, _ in os.walk(folder, topdown=False):
                if parent != os.fspath(folder) and not any(name[0] != "." for name in os.listdir(parent)):
                    shutil.rmtree(parent)
            bucket.download({path: stamp for path, stamp in stored.items() if own.get(path) != stamp})
            _in_step[Path(folder)] = _listing(folder)


def publish(folder: PathLike) -> None:
    """Uploads what was written since `mirror`, so that the new files appear all at once, and deletes what was deleted.

    It leaves alone whatever else has happened in the bucket meanwhile. After `take_over`, it checks who the writer is.
    """
    if is_copy(folder):
        with _bucket(folder) as bucket:
            if (name := Path(folder, WRITER)).exists() and bucket.read(WRITER) != name.read_text():
                raise InputError(f"Another run has taken over {folder}, so this one stops. Use another workdir.")
            before, own = _in_step[Path(folder)], _listing(folder)
            if changed := [path for path, stamp in own.items() if before.get(path) != stamp]:
                bucket.delete(bucket.unfinished())
                bucket.write(_JOURNAL, json.dumps([_url(path) for path in changed if path not in before]))
                bucket.upload(changed)
                bucket.delete([Path(folder, _JOURNAL)])
                stored = bucket.listing()
                for path in changed:  # So that the next `mirror` need not download it.
                    _set_time(path, stored[path][1])
                    own[path] = own[path][0], stored[path][1]
            bucket.delete(before.keys() - own.keys())
            _in_step[Path(folder)] = own


def take_over(folder: PathLike) -> None:
    """A bucket cannot tell a dead run from a live one. So the newer run wins, and the older stops at its next save."""
    if is_copy(folder):
        Path(folder, WRITER).write_text(name := uuid.uuid4().hex)
        with _bucket(folder) as bucket:
            bucket.write(WRITER, name)


def fetch_missing(folder: PathLike, names: Collection[str] | None = None) -> None:
    """For a cache, whose files never change."""
    if is_copy(folder):
        with _bucket(folder) as bucket:
            wanted = {path: stamp for path, stamp in bucket.listing().items() if names is None or path.name in names}
            bucket.download({path: stamp for path, stamp in wanted.items() if not path.exists()})


def send_missing(folder: PathLike) -> None:
    if is_copy(folder):
        with _bucket(folder) as bucket:
            bucket.upload(_listing(folder).keys() - bucket.listing().keys())


class _Bucket:
    """One folder of a bucket. Files go by their local paths."""

    def __init__(self, folder: PathLike) -> None:
        import fsspec  # Only now, so that a run on local files never starts a cloud client.

        self._folder, self._files = Path(folder), fsspec.filesystem("gs", use_listings_cache=False)

    def listing(self) -> Listing:
        unfinished = set(self.unfinished())
        return {
            path: (entry["size"], round(1000 * entry["mtime"].timestamp()))
            for path, entry in self._entries().items()
            if path not in unfinished and not _is_hidden(path, self._folder)
        }

    def unfinished(self) -> list[Path]:
        listed = {Path(local(url)) for url in json.loads(self.read(_JOURNAL) or "[]")}
        return sorted(listed & self._entries().keys()) if listed else []

    def read(self, name: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return self._files.cat_file(_url(self._folder / name)).decode()
        return None

    def write(self, name: str, text: str) -> None:
        self._files.pipe_file(_url(self._folder / name), text.encode())

    def download(self, wanted: Listing) -> None:
        def download(path: Path) -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._files.get_file(_url(path), os.fspath(partial := partial_path(path)))
            _set_time(partial, wanted[path][1])
            partial.replace(path)

        _each(download, wanted)

    def upload(self, paths: Collection[Path]) -> None:
        _each(lambda path: self._files.put_file(os.fspath(path), _url(path)), paths)

    def delete(self, paths: Collection[Path]) -> None:
        def delete(path: Path) -> None:
            with contextlib.suppress(FileNotFoundError):
                self._files.rm_file(_url(path))

        _each(delete, paths)

    def _entries(self) -> dict[Path, dict[str, Any]]:
        """A name that ends in a slash only marks a folder, and one with ".." would lead out of the copy."""
        entries = self._files.find(_url(self._folder), detail=True)
        return {
            Path(_copies(), name): entry
            for name, entry in entries.items()
            if not name.endswith("/") and ".." not in name.split("/")
        }


@contextlib.contextmanager
def _bucket(folder: PathLike) -> Iterator[_Bucket]:
    try:
        yield _Bucket(folder)
    except InputError:
        raise
    except Exception as error:  # The client raises its own types, and those of its HTTP and login libraries.
        raise InputError(
            f"{_url(folder)} cannot be kept in step with its local copy ({type(error).__name__}: {error}). "
            "Check the bucket's name, your access to it, and the free disk space."
        ) from error


def _copies() -> str:
    return os.path.join(os.path.abspath(user_cache()), "buckets", "")


def _url(path: PathLike) -> str:
    return with_urls(os.fspath(path))


def _listing(folder: PathLike) -> Listing:
    found = (path for path in (Path(folder), *Path(folder).rglob("*")) if not _is_hidden(path, Path(folder)))
    return {path: ((own := path.stat()).st_size, own.st_mtime_ns // 10**6) for path in found if path.is_file()}


def _is_hidden(path: Path, folder: Path) -> bool:
    """Locks, and files that are still being written."""
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _set_time(path: PathLike, milliseconds: int) -> None:
    os.utime(path, ns=(milliseconds * 10**6,) * 2)


def _each(transfer: Callable[[Path], None], paths: Collection[Path]) -> None:
    """Many at a time. The transfers of whole lists in fsspec would read brackets in a name as a pattern."""
    with concurrent.futures.ThreadPoolExecutor(_TRANSFERS) as pool:
        for _ in tqdm(pool.map(transfer, paths), "copying", len(paths), mininterval=1, delay=3):
            pass
