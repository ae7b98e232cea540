"""Reading files as people save them, writing them atomically, and naming what made them."""

import contextlib
import dataclasses
import gzip
import hashlib
import io
import json
import os
import pathlib
import re
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from etils import epath

from dcl_visa.errors import InputError
from dcl_visa.io import archives
from dcl_visa.io.problems import require_distinct

PathLike: TypeAlias = str | os.PathLike[str]
AnyPath = TypeVar("AnyPath", pathlib.Path, epath.Path)

MAX_TEXT_BYTES = 2**30  # After unpacking. CLEVRER's largest question file is about a tenth of this.
PARTIAL_SUFFIX = ".partial"  # Marks a write that is under way, or whose process was killed.
ZIP_MAGIC = b"PK\x03\x04"
_MARK_REACH = 1024  # Bytes.
_GZIP_MAGIC = b"\x1f\x8b"
_UTF16_MARKS = b"\xff\xfe", b"\xfe\xff"  # Excel's "Unicode text", and PowerShell's output.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{6}")  # No language of Windows-1252 has so many accents in a row.


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[Any]:
    """Opens a binary file, which may lie in a zip archive, and turns the system's errors into an InputError."""
    if archive := archives.archive_of(path):
        yield io.BytesIO(archives.read_member(archive, pathlib.Path(path)))
        return
    try:
        with epath.Path(path).open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give a file.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror or error}). Check its permissions.") from None


def read_text(path: PathLike, *, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Reads a text file.

    Args:
        path: A file in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. It may be gzipped, whatever its name.
        max_bytes: The most that it may hold, once unpacked.

    Returns:
        Its text, which is never blank.
    """
    return decode_text(read_bytes(path, max_bytes=max_bytes), path)


def read_bytes(path: PathLike, *, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    with _unpacked(path) as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{path} holds more than the limit of {max_bytes:,} bytes. Split it into smaller files.")
    return data


def decode_text(data: bytes, path: PathLike) -> str:
    """As `read_text`, for the bytes of the file `path`."""
    if data.startswith(ZIP_MAGIC):
        raise InputError(f"{path} is a workbook or a zip, and no text. Give a text file, or unpack it.")
    # One character in UTF-8 marks the whole file as UTF-8, so a damaged one is refused and not garbled.
    is_western = not data.isascii() and data.decode("utf-8", "ignore").isascii() and not _OTHER_SCRIPT.search(data)
    encoding = "utf-16" if data.startswith(_UTF16_MARKS) else "cp1252" if is_western else "utf-8-sig"
    remedy = "Save it as UTF-8 text, or a table as .xlsx."
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} is not UTF-8 or Windows-1252 text (at line {line}). {remedy}") from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 or Windows-1252 text: it holds zero bytes. {remedy}")
    if not text or text.isspace():
        raise InputError(f"{path} is empty. Copy or download it again.")
    return text


def read_json(path: PathLike, *, max_bytes: int = MAX_TEXT_BYTES) -> Any:
    """As `read_text`, and gives the JSON value."""
    return parse_json(read_text(path, max_bytes=max_bytes), path)


def parse_json(text: str, path: PathLike, distinct_by: Callable[[str], str] | None = None) -> Any:
    """With `distinct_by`, keys pass through it, and one that comes twice is refused: `json` would keep the last."""

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        assert distinct_by
        if len(record := {distinct_by(key): value for key, value in pairs}) < len(pairs):
            require_distinct((distinct_by(key) for key, _ in pairs), "the key", str(path))
        return record

    try:
        return json.loads(text, object_pairs_hook=distinct if distinct_by else None)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). Mend it, or copy it again.") from None


def read_json_lines(path: PathLike) -> list[tuple[str, Any]]:
    """Each line's place, for messages, and its value."""
    return [(where, parse_json_line(line, where)) for where, line in numbered_lines(read_text(path), path)]


def numbered_lines(text: str, path: PathLike) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place."""
    lines = enumerate(io.StringIO(text, newline=None), 1)
    return ((f"{path}, line {number}", line) for number, line in lines if line.strip())


def parse_json_line(line: str, where: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON ({error}). Give each record one line.") from None


def stream_lines(path: PathLike) -> Iterator[str]:
    """As `read_text`, for a file of any size."""
    with _unpacked(path) as file:
        try:
            yield from io.TextIOWrapper(file, "utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@contextlib.contextmanager
def _unpacked(path: PathLike) -> Iterator[Any]:
    with reading(path) as file:
        file = file if hasattr(file, "peek") else io.BufferedReader(file)  # A pipe cannot seek back.
        try:
            yield gzip.GzipFile(fileobj=file, mode="rb") if file.peek(2).startswith(_GZIP_MAGIC) else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file ({error}). Copy or download it again.") from None


def partial_path(path: AnyPath) -> AnyPath:
    """A fresh name beside `path`, to be renamed to it once complete."""
    return path.parent / f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}"


def unwritable(path: PathLike, error: OSError) -> InputError:
    return InputError(f"{path} cannot be written ({error.strerror or error}). Choose another place, or free this one.")


def check_space(folder: PathLike, size: int, subject: str, remedy: str) -> None:
    """Refuses to start on `size` bytes that the disk of an existing folder cannot hold."""
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{subject} needs about {size / 1e9:.3g} GB more on this disk, which has {free / 1e9:.3g} GB free. {remedy}"
        )


def check_target(path: PathLike, others: Iterable[PathLike | None], mark: bytes = b"") -> None:
    """Refuses an output that cannot or must not be written: before the long work, so that none of it is lost.

    Args:
        path: The output.
        others: The inputs and the other outputs.
        mark: If given, a file that is there already is replaced only if it has these bytes near its start or its end.
    """
    target = pathlib.Path(path)

    def is_target(other: PathLike) -> bool:
        both_exist = target.exists() and os.path.exists(other)
        return target.samefile(other) if both_exist else os.path.abspath(other) == os.path.abspath(target)

    try:
        if target.is_dir() or target.name == "model.json" or any(map(is_target, filter(None, others))):
            raise InputError(f"The results cannot go to {target}, a folder, an input or another output. Rename it.")
        if mark and target.exists() and not _has_mark(target, mark):
            raise InputError(f"{target} exists, and is no earlier output of this kind. Name a new file.")
        place = next(parent for parent in target.absolute().parents if parent.exists())
    except OSError as error:
        raise unwritable(path, error) from None
    if not place.is_dir() or not os.access(place, os.W_OK):
        raise InputError(f"{target} cannot be written, since {place} is no writable folder. Choose another place.")


def _has_mark(path: pathlib.Path, mark: bytes) -> bool:
    """An empty file has nothing to lose."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_MARK_REACH)
        file.seek(max(path.stat().st_size - _MARK_REACH, 0))
        return not start or mark in start or mark in file.read()


def write_bytes(path: PathLike, data: bytes) -> None:
    """Writes a file so that a reader sees either its old content or all of the new."""
    target = epath.Path(path)
    partial = partial_path(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(data)
        partial.replace(target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError):
            raise unwritable(path, error) from None
        raise


def write_json(path: PathLike, value: Any, *, indent: int | None = 2) -> None:
    """Writes JSON atomically, keeping the order of keys. NumPy values become plain ones."""
    text = json.dumps(value, indent=indent, ensure_ascii=False, default=_plain)
    write_bytes(path, f"{text}\n".encode())


def write_json_lines(path: PathLike, values: Iterable[Any]) -> None:
    """As `write_json`, with a line for each value."""
    lines = (f"{json.dumps(value, ensure_ascii=False, default=_plain)}\n" for value in values)
    write_bytes(path, "".join(lines).encode())


def checksum(path: PathLike) -> Any:
    """Stands for the content of a file or of a folder's files, in a zip archive or out of it."""
    if archive := archives.archive_of(path):
        return archives.member_checksum(archive, pathlib.Path(path))
    if (place := epath.Path(path)).is_dir():
        return fingerprint({file.name: checksum(file) for file in place.iterdir() if not file.is_dir()})
    size = code = 0
    with reading(path) as file:
        while block := file.read(2**22):
            size, code = size + len(block), zlib.crc32(block, code)
    return size, code


def fingerprint(*parts: Any) -> str:
    """A hash, the same in every process, of JSON values, dataclasses, paths, bytes and trees of arrays.

    As in `==`, a dataclass's fields with `compare=False` do not count.
    """
    return _digest(json.dumps(_canonical(parts)).encode())


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _canonical(value: Any) -> Any:
    """A JSON value in which each container is tagged, so that different inputs stay different."""
    if isinstance(value, np.generic):
        return _canonical(value.item())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes):
        return ["bytes", _digest(value)]
    if isinstance(value, list | tuple):
        return ["list", *map(_canonical, value)]
    if isinstance(value, set | frozenset):
        return ["set", *sorted(map(_canonical, value), key=json.dumps)]
    if isinstance(value, Mapping):
        return ["mapping", *sorted(map(_canonical, value.items()), key=json.dumps)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
        return [type(value).__name__, _canonical(fields)]
    if hasattr(value, "to_dict"):  # A ConfigDict.
        return _canonical(value.to_dict())
    if hasattr(value, "__array__") and not (array := np.asarray(value)).dtype.hasobject:
        return ["array", str(array.dtype), array.shape, _digest(array.tobytes())]
    raise TypeError(f"{type(value).__name__} has no stable fingerprint")
