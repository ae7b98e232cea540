"""Marks a folder as holding one generated world, so that no other is mixed into it."""

from pathlib import Path
from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.io import files, versions


def claim_folder(root: Path, settings: dict[str, Any]) -> None:
    """Writes world.json into an empty folder, or checks that the one there has these settings."""
    marker = root / "world.json"
    if marker.exists():
        versions.check_version("generated world", stored := files.read_json(marker), marker)
        del stored[versions.KEY]
        if stored != settings:
            raise InputError(f"{root} holds another world ({stored}) than {settings}. Choose another folder.")
    elif root.is_file() or (root.is_dir() and any(path.suffix != files.PARTIAL_SUFFIX for path in root.iterdir())):
        raise InputError(f"{root} is not empty, and holds no generated world. Choose another folder.")
    else:
        files.write_json(marker, versions.stamp("generated world") | settings)
