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
    chosen = {number: preferred(own) for number, own in sorted(found.items())}
    for own in chosen.values():
        if len(own) > 1:
            raise InputError(f"{own[0]} and {own[1]} are for the same video. Keep one of them.")
    return {number: own[0] for number, own in chosen.items()}


def video_number(name: str) -> int | None:
    """The number in a name such as `video_00012.mp4`."""
    match = re.search(r"(?:^|[/\\])video_(\d{1,5})(\.\w+)?$", name, re.IGNORECASE | re.ASCII)
    return int(match[1]) if match else None
