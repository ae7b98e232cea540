"""Local copies of the data and caches that lie in a bucket, such as gs://name/data.

Workdirs and models need no copy: epath and Orbax use the bucket directly. Data does. FFmpeg, HDF5, SQLite and the
generators take only local files. A cache's records, which may not fit on the disk, are left to `streaming`.
The functions that transfer files take the path that `local` gave, and do nothing if it is no such copy.
"""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import filelock
import fsspec
from tqdm.contrib.concurrent import thread_map

from dcl_visa.errors import InputError
from dcl_visa.io.files import PathLike, check_space, fingerprint, partial_path
from dcl_visa.runtime import user_cache

SCHEME = "gs://"
_JOURNAL = ".unfinished"  # Lists the new files of an upload that is under way, or was killed. They do not count yet.
Listing = dict[Path, tuple[int, int]]  # By each file's local path: its size, and its time of change in milliseconds.


def is_url(path: PathLike) -> bool:
    return os.fspath(path).startswith(SCHEME)


def local(path: PathLike) -> str:
    """Where the copy of a folder in a bucket lies. A local path is returned as it is."""
    text = os.fspath(path)
    if is_url(text):
        parts = [part for part in text.removeprefix(SCHEME).split("/") if part]
        if not parts or {".", ".."} & set(parts):
            raise InputError(f"{text} names no folder in a bucket. Write it as {SCHEME}BUCKET/FOLDER.")
        return _copies() + "/".join(parts)
    if "://" in text:
        raise InputError(f"{text} is neither a local path nor under {SCHEME}. Give one of those.")
    return text


def with_urls(text: PathLike) -> str:
    """Undoes `local`, in a path or in a whole message."""
    return os.fspath(text).replace(_copies(), SCHEME)


def check_apart(*folders: PathLike) -> None:
    """Refuses one folder of a bucket within another, whose copy would take in or wipe out the inner one's files."""
    for inner, outer in itertools.permutations(filter(_is_copy, map(local, folders)), 2):
        if Path(inner).is_relative_to(outer):
            raise InputError(with_urls(f"{inner} lies within {outer}. In a bucket, give each a separate folder."))


@contextlib.contextmanager
def explaining_errors(folder: PathLike) -> Iterator[None]:
    """Turns a failure to reach a folder in a bucket, or its copy, into an InputError."""
    try:
        yield
    except Exception as error:  # The clients raise many types, and so do their HTTP and login libraries.
        if isinstance(error, InputError) or not is_url(url := with_urls(folder)):
            raise
        raise InputError(
            f"{url} cannot be read or written ({type(error).__name__}: {error}). "
            "Check the bucket's name, your access to it, and the free disk space."
        ) from error


@contextlib.contextmanager
def synchronized(folder: PathLike) -> Iterator[None]:
    """Makes the copy equal to the bucket, and then uploads what the block wrote. Runs on one machine take turns."""
    if not _is_copy(folder):
        yield
        return
    with filelock.FileLock(_copies() + f".{fingerprint(folder)}.lock"):
        with explaining_errors(folder):
            stored, copied = _stored(folder), _copied(folder)
            for path in copied.keys() - stored.keys():
                path.unlink()
            for parent, _, _ in os.walk(folder, topdown=False):
                if parent != os.fspath(folder) and all(name.startswith(".") for name in os.listdir(parent)):
                    shutil.rmtree(parent)
            _download(folder, dict(stored.items() - copied.items()))
        yield
        with explaining_errors(folder):
            # A generator marks its work as whole with the file that it writes last, so all must appear at once.
            if written := dict(_copied(folder).items() - stored.items()):
                discard_unfinished(folder)
                journal = with_urls(Path(folder, _JOURNAL))
                client().pipe_file(journal, json.dumps(list(map(with_urls, written.keys() - stored.keys()))).encode())
                _upload(written)
                client().rm_file(journal)
                for path, (_, changed) in _stored(folder).items():
                    if path in written:  # So that the next run need not download it.
                        os.utime(path, ns=(changed * 10**6,) * 2)


def discard_unfinished(folder: PathLike) -> None:
    """Deletes from the bucket what a killed upload left there."""
    if _is_copy(folder) and (urls := _unfinished(folder)):
        for url in (*urls, with_urls(Path(folder, _JOURNAL))):
            with contextlib.suppress(FileNotFoundError):
                client().rm_file(url)


def fetch_missing(folder: PathLike, names: Collection[str] | None = None) -> None:
    """Downloads the files, or those with these `names`, that the copy of a cache lacks. Cached files never change."""
    if _is_copy(folder):
        with explaining_errors(folder):
            missing = ((path, stamp) for path, stamp in _stored(folder).items() if not path.exists())
            _download(folder, {path: stamp for path, stamp in missing if names is None or path.name in names})


def send(path: Path) -> None:
    """Uploads one finished file of a cache, so that a preemption does not lose it."""
    if _is_copy(path):
        with explaining_errors(path):
            _upload([path])


def send_missing(folder: PathLike) -> None:
    """Uploads the files of a cache or a log that the bucket lacks, or holds less of."""
    if _is_copy(folder):
        with explaining_errors(folder):
            sizes = {path: size for path, (size, _) in _stored(folder).items()}
            _upload([path for path, (size, _) in _copied(folder).items() if size > sizes.get(path, -1)])


def client() -> Any:
    """An fsspec file system that remembers no listing, and so sees at once what other machines write."""
    return fsspec.filesystem("gcs", use_listings_cache=False)


def _copies() -> str:
    return os.path.join(os.path.abspath(user_cache()), "buckets", "")


def _is_copy(path: PathLike) -> bool:
    return os.fspath(path).startswith(_copies())


def _is_hidden(path: Path, folder: PathLike) -> bool:
    """Locks, files that are still being written, and names with "..", which would lead out of the copy."""
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _unfinished(folder: PathLike) -> set[str]:
    try:
        urls = json.loads(client().cat_file(with_urls(Path(folder, _JOURNAL))))
    except FileNotFoundError:
        return set()
    return {url for url in urls if Path(local(url)).is_relative_to(folder)}


def _stored(folder: PathLike) -> Listing:
    unfinished = _unfinished(folder)
    return {
        path: (entry["size"], round(1000 * entry["mtime"].timestamp()))
        for name, entry in client().find(with_urls(folder), detail=True).items()
        # A name that ends in a slash only marks a folder.
        if not (name.endswith("/") or SCHEME + name in unfinished or _is_hidden(path := Path(_copies(), name), folder))
    }


def _copied(folder: PathLike) -> Listing:
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and not _is_hidden(path, folder))
    return {path: ((status := path.stat()).st_size, status.st_mtime_ns // 10**6) for path in paths}


def _download(folder: PathLike, wanted: Listing) -> None:
    def download(path: Path) -> None:
        client().get_file(with_urls(path), os.fspath(partial := partial_path(path)))
        os.utime(partial, ns=(wanted[path][1] * 10**6,) * 2)
        partial.replace(path)

    if wanted:
        os.makedirs(_copies(), exist_ok=True)
        remedy = f"Free some, such as by deleting {user_cache()}/records, or set XDG_CACHE_HOME to a larger disk."
        check_space(_copies(), sum(size for size, _ in wanted.values()), f"The copy of {with_urls(folder)}", remedy)
        _transfer(download, wanted)


def _upload(paths: Collection[Path]) -> None:
    _transfer(lambda path: client().put_file(os.fspath(path), with_urls(path)), paths)


def _transfer(copy: Callable[[Path], None], paths: Collection[Path]) -> None:
    thread_map(copy, list(paths), max_workers=32, desc="copying", mininterval=1, delay=3)
