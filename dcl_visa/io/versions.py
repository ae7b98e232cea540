"""The format versions of all that users keep. Raising one needs a migration, and a new sample in tests/frozen."""

from typing import Any

from etils import epath

from dcl_visa.errors import InputError
from dcl_visa.io import files

VERSIONS = {"model": 1, "workdir": 1, "checkpoint": 1, "prepared data": 1, "generated world": 1, "index": 1}
KEY = "format_version"
MARKER = "format.json"  # Holds the version of a folder that has no manifest.


def stamp(kind: str) -> dict[str, int]:
    return {KEY: VERSIONS[kind]}


def check_version(kind: str, stored: Any, where: object) -> None:
    """`stored` is a JSON document that began as a `stamp`. Read nothing else of it first: all else may have changed."""
    version = stored.get(KEY) if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{where} is no {kind} of dcl-visa: it has no {KEY}. Check the path, or copy it again.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"{where} has format version {version}, newer than this release's {VERSIONS[kind]}. Upgrade dcl-visa."
        )


def check_folder(kind: str, folder: files.PathLike) -> None:
    if (marker := epath.Path(folder) / MARKER).exists():
        check_version(kind, files.read_json(marker), marker)


def mark_folder(kind: str, folder: files.PathLike) -> None:
    if not (marker := epath.Path(folder) / MARKER).exists():
        files.write_json(marker, stamp(kind))
