"""Keeps what earlier releases stored readable: the format versions, and the migration of stored configs.

Raising a version needs code that still reads the old one, and a new sample in tests/frozen.
"""

import copy
import re
from typing import Any

from etils import epath

from dcl_visa.errors import InputError
from dcl_visa.io import files

VERSIONS = {"model": 1, "workdir": 1, "checkpoint": 1, "prepared data": 1, "generated world": 1, "index": 1}
KEY = "format_version"
MARKER = "format.json"  # Holds the version of a folder that has no manifest.


def migrate_config(stored: Any) -> Any:
    """Gives a stored config in today's form. Every reader of one calls this, and the file is never rewritten.

    Each step must leave alone a config that is in today's form already, or that lacks the step's section.

    Args:
        stored: The JSON value of a workdir's config.json, or of the `config` in a model's manifest.

    Returns:
        A copy, as this release would have written it for the same settings.
    """
    match config := copy.deepcopy(stored):
        case {"data": {"builder": str(builder)}}:  # Release 0.1 had no folder of builders.
            config["data"]["builder"] = re.sub(
                r"^(dcl_visa\.data_prep)\.(clevrer|grounding):", r"\1.builders.\2:", builder
            )
    return config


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
