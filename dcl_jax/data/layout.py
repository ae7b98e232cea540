"""Where CLEVRER keeps a video's files."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from dcl_visa.errors import InputError
from dcl_visa.io.catalog import preferred

FIRST_INDEX = {"train": 0, "validation": 10_000, "test": 15_000}
SPLIT_SIZE = {"train": 10_000, "validation": 5_000, "test": 5_000}
JSON_SUFFIXES = (".json", ".json.gz")


def numbered(paths: Iterable[Path], prefix: str, suffixes: Collection[str] = JSON_SUFFIXES) -> dict[int, Path]:
    """Picks out files such as `proposal_00012.json`, by their numbers."""
    found: dict[int, list[Path]] = {}
    for path in paths:
        match = re.fullmatch(rf"(?:{prefix})_(\d+)(\..+)", path.name.lower())
        if match and match[2] in suffixes:
            found.setdefault(int(match[1]), []).append(path)
    chosen = {}
    for number, copies in sorted(found.items()):
        chosen[number], *others = preferred(copies)
        if others:
            raise InputError(f"{chosen[number]} and {others[0]} are for the same video. Keep one of them.")
    return chosen


def video_number(name: str) -> int | None:
    """The number in a name such as `video_00012.mp4`."""
    match = re.search(r"(?:^|[/\\])video_(\d{1,5})(\.\w+)?$", name, re.IGNORECASE | re.ASCII)
    return int(match[1]) if match else None
