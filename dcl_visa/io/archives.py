"""Files in zip archives, under paths such as videos.zip/part/a.mp4."""

import contextlib
import functools
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from dcl_visa.errors import InputError

MAX_MEMBER_BYTES = 2**30  # A member is unpacked in memory.
_Members = dict[Path, zipfile.ZipInfo]


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def archive_of(path: str | os.PathLike[str]) -> Path | None:
    """The archive that holds a path, if one does."""
    return next(filter(is_archive, Path(path).parents), None) if ".zip" in os.fspath(path).lower() else None


def members(archive: Path) -> list[Path]:
    """The files in an archive, but for those whose names would lead out of it."""
    with _opened(archive, archive) as (_, entries):
        return [archive / name for name in entries if not name.is_absolute() and ".." not in name.parts]


def read_member(archive: Path, path: Path) -> bytes:
    with _opened(archive, path) as (opened, entries):
        if (entry := entries[path.relative_to(archive)]).file_size > MAX_MEMBER_BYTES:
            raise InputError(f"{path} holds more than the limit of {MAX_MEMBER_BYTES:,} bytes. Unpack the archive.")
        return opened.read(entry)


def member_checksum(archive: Path, path: Path) -> tuple[int, int]:
    """Its size and CRC-32, which the archive lists."""
    with _opened(archive, path) as (_, entries):
        entry = entries[path.relative_to(archive)]
        return entry.file_size, entry.CRC


@contextlib.contextmanager
def _opened(archive: Path, wanted: Path) -> Iterator[tuple[zipfile.ZipFile, _Members]]:
    try:
        status = archive.stat()
        yield _open(archive.absolute(), status.st_size, status.st_mtime_ns)
    except InputError:
        raise
    except KeyError:
        raise InputError(f"{wanted}: no such file. Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{wanted} cannot be unpacked ({error}). Copy or download the archive again.") from None


@functools.lru_cache(maxsize=16)
def _open(archive: Path, *version: int) -> tuple[zipfile.ZipFile, _Members]:
    """Kept open, since reading 20,000 names again for each member would take longer than the member."""
    opened = zipfile.ZipFile(archive)
    return opened, {Path(entry.filename): entry for entry in opened.infolist() if not entry.filename.endswith("/")}
