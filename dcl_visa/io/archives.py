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
_FAULTS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, KeyError


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def archive_of(path: str | os.PathLike[str]) -> Path | None:
    """The archive that holds a path, if one does."""
    return next(filter(is_archive, Path(path).parents), None) if ".zip" in os.fspath(path).lower() else None


def members(archive: Path) -> list[Path]:
    with _opened(archive, archive) as opened:
        names = [entry.filename for entry in opened.infolist() if not entry.is_dir()]
    # Such a name would lead out of the archive.
    return [archive / name for name in names if not name.startswith("/") and ".." not in name.split("/")]


def read_member(archive: Path, path: Path) -> bytes:
    with _opened(archive, path) as opened:
        if (entry := _entry(opened, archive, path)).file_size > MAX_MEMBER_BYTES:
            raise InputError(f"{path} holds more than the limit of {MAX_MEMBER_BYTES:,} bytes. Unpack the archive.")
        return opened.read(entry)


def member_checksum(archive: Path, path: Path) -> tuple[int, int]:
    """Its size and CRC-32, which the archive lists."""
    with _opened(archive, path) as opened:
        entry = _entry(opened, archive, path)
    return entry.file_size, entry.CRC


def _entry(opened: zipfile.ZipFile, archive: Path, path: Path) -> zipfile.ZipInfo:
    name = path.relative_to(archive).as_posix()
    for spelling in (name, f"./{name}"):
        with contextlib.suppress(KeyError):
            return opened.getinfo(spelling)
    raise InputError(f"{path}: no such file. Check the path.")


@contextlib.contextmanager
def _opened(archive: Path, wanted: Path) -> Iterator[zipfile.ZipFile]:
    try:
        status = archive.stat()
        yield _directory(archive.absolute(), status.st_size, status.st_mtime_ns)
    except InputError:
        raise
    except _FAULTS as error:
        raise InputError(f"{wanted} cannot be unpacked ({error}). Copy or download the archive again.") from None


@functools.lru_cache(maxsize=16)
def _directory(archive: Path, *version: int) -> zipfile.ZipFile:
    """Kept open, since reading 20,000 names again for each member would take longer than the member."""
    return zipfile.ZipFile(archive)
