"""Where CLEVRER keeps a video's files."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from dcl_visa.errors import InputError

FIRST_INDEX = {"train": 0, "validation": 10_000, "test": 15_000}
SPLIT_SIZE = {"train": 10_000, "validation": 5_000, "test": 5_000}
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v")
JSON_SUFFIXES = (".json", ".json.gz")


def find_numbered(folder: str | os.PathLike[str], prefix: str, suffixes: Collection[str]) -> dict[int, Path]:
    """Finds files such as `video_00012.mp4` at any depth, since people unpack the archives in different ways."""
    found: dict[int, Path] = {}
    for path in walk(folder):
        match = re.fullmatch(rf"(?:{prefix})_(\d+)(\..+)", path.name.lower())
        if match and match[2] in suffixes and found.setdefault(int(match[1]), path) != path:
            raise InputError(f"{found[int(match[1])]} and {path} are for the same video. Keep one of them.")
    return found


def walk(folder: str | os.PathLike[str]) -> list[Path]:
    """Lists the files and folders below a folder, through links."""
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder. Check the path.")
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (place := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(place)
        found += [Path(parent, name) for name in folders + names]
    return sorted(found)
