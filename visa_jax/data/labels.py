"""What a video shows, as JSON lines: its detections, or its captions."""

import math
from typing import Any, NamedTuple

from dcl_visa.io import files
from dcl_visa.io.catalog import Catalog
from dcl_visa.io.fields import field, list_field, malformed, name_field, number, text_field
from dcl_visa.io.problems import Problems

CAPTION_SECONDS = 2.0
_SLIVER = 0.25  # A rest of the video that is shorter, as a share of a caption, gets no caption.
LEVELS = ("objects", "actions")


class Detection(NamedTuple):
    level: str
    label: str
    start: float
    end: float
    score: float


class Line(NamedTuple):
    """Kept as text until it is needed, since parsed it takes ten times the memory."""

    where: str
    text: str

    def __str__(self) -> str:
        return self.where

    @property
    def record(self) -> Any:
        return files.parse_json_line(self.text, self.where)


def line_catalog(path: files.PathLike, problems: Problems) -> Catalog[Line]:
    entries = []
    for where, text in files.numbered_lines(files.read_text(path), path):
        with problems.noting():
            video = name_field(Line(where, text).record, "vid", where)
            entries.append((video, Line(f"{where} ({video})", text)))
    return Catalog(entries, path)


def plain_label(label: str) -> str:
    return " ".join(label.lower().replace("_", " ").split())


def parse_captions(record: Any, duration: float, where: str) -> tuple[str, ...]:
    """A list that is one too long or too short is cut, or its last caption repeated."""
    captions = list_field(record, "captions", where)
    if not all(isinstance(caption, str) for caption in captions):
        raise malformed(where, "'captions' must be a list of texts")
    seconds = number(record.get("seconds", CAPTION_SECONDS), "seconds", where)
    count = max(math.ceil(duration / seconds - _SLIVER), 1) if seconds > 0 else 0
    if not count or not captions or abs(len(captions) - count) > 1:
        cause = f"{len(captions)} captions of {seconds:g} 'seconds' each do not fill its {duration:g} seconds"
        raise malformed(where, cause)
    captions = [own.strip() and text_field({"caption": own}, "caption", where) for own in captions]
    return tuple(" ".join(caption.split()) for caption in (captions + captions[-1:])[:count])


def parse_detections(record: Any, duration: float, where: str) -> tuple[Detection, ...]:
    found = []
    for segment in list_field(record, "segments", where):
        start, end = (number(field(segment, key, where), key, where) for key in ("start", "end"))
        if end < start:
            raise malformed(where, f"a segment ends at {end:g}, before its start at {start:g}")
        if start > 1.1 * duration + 2:  # Durations in annotations are rough.
            raise malformed(where, f"a segment starts at {start:g}, and the video lasts {duration:g} seconds")
        if unknown := [key for key in segment if key not in ("start", "end", *LEVELS)]:
            raise malformed(where, f"a segment has {unknown[0]!r}, and may have only start, end, objects and actions")
        for level in LEVELS:
            for entry in list_field(segment, level, where) if segment.get(level) is not None else []:
                label = plain_label(text_field(entry, "label", where))
                if (score := number(entry.get("score", 1), "score", where)) < 0:
                    raise malformed(where, f"'score' must be at least 0, as a probability is, not {score:g}")
                found.append(Detection(level, label, start, end, score))
    return tuple(found)
