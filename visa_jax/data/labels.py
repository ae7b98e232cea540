"""What a video shows, as JSON lines: its detections, or its captions."""

import math
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, StringConstraints

from dcl_visa.io import files
from dcl_visa.io.catalog import Catalog
from dcl_visa.io.problems import Problems, malformed
from dcl_visa.io.schema import Id, Number, Text, validate

CAPTION_SECONDS = 2.0
_MIN_REMAINDER = 0.25  # Of a caption's length. A shorter end of the video gets no caption.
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


class _VideoId(BaseModel):
    vid: Id


class _Captions(BaseModel):
    captions: list[Annotated[str, StringConstraints(strip_whitespace=True)]]
    seconds: Annotated[Number, Field(gt=0)] = CAPTION_SECONDS


class _Label(BaseModel):
    label: Text
    score: Annotated[Number, Field(ge=0)] = 1.0


class _Segment(BaseModel, extra="forbid"):  # A misspelt "objects" would otherwise go unseen.
    start: Number
    end: Number
    objects: list[_Label] | None = None
    actions: list[_Label] | None = None


class _Detections(BaseModel):
    segments: list[_Segment]


def line_catalog(path: files.PathLike, problems: Problems) -> Catalog[Line]:
    """The file's lines by video. One that names no video goes to `problems`."""
    entries = []
    for where, text in files.numbered_lines(files.read_text(path), path):
        with problems.collect():
            video = validate(_VideoId, Line(where, text).record, where).vid
            entries.append((video, Line(f"{where} ({video})", text)))
    return Catalog(entries, path)


def plain_label(label: str) -> str:
    return " ".join(label.lower().replace("_", " ").split())


def parse_captions(line: Line, duration: float) -> tuple[str, ...]:
    """A list that is one too long or too short for the `duration` is cut, or its last caption repeated."""
    record = validate(_Captions, line.record, line.where)
    captions, slots = record.captions, duration / record.seconds - _MIN_REMAINDER
    count = max(math.ceil(min(slots, len(captions) + 2)), 1)  # The quotient may be infinite.
    if not captions or abs(len(captions) - count) > 1:
        cause = f"{len(captions)} captions of {record.seconds:g} 'seconds' each do not fill its {duration:g} seconds"
        raise malformed(line.where, cause)
    return tuple(" ".join(caption.split()) for caption in (captions + captions[-1:])[:count])


def parse_detections(line: Line, duration: float) -> tuple[Detection, ...]:
    """Each label of each segment, in a video of this `duration`."""
    found = []
    for segment in validate(_Detections, line.record, line.where).segments:
        start, end = segment.start, segment.end
        if end < start:
            raise malformed(line.where, f"a segment ends at {end:g}, before its start at {start:g}")
        if start > 1.1 * duration + 2:  # Durations in annotations are rough.
            raise malformed(line.where, f"a segment starts at {start:g}, and the video lasts {duration:g} seconds")
        for level in LEVELS:
            entries = getattr(segment, level) or ()
            found += [Detection(level, plain_label(entry.label), start, end, entry.score) for entry in entries]
    return tuple(found)
