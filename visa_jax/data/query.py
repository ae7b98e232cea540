"""A sentence about a video, with its labels."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

from dcl_visa.io.catalog import plain_name, tails
from dcl_visa.io.problems import about_rows

COMPOSITION_TYPES = ("v-n", "a-n", "n-n", "v-adv", "p-n")
UNKNOWN = 0.0  # The duration of a video whose annotations give none.
_FAULTS = {"reversed": "reversed (the end is before the start)", "empty": "empty", "outside_video": "outside the video"}

Window = tuple[float, float]  # Start and end, in seconds.
Composition = tuple[str, str, str]  # A type and two lemmas.
Word = tuple[str, str]  # A part of speech and a lemma.


@dataclasses.dataclass(frozen=True)
class Query:
    """Prepared data is keyed by this class's name and the fields that are compared, so they stay as they are."""

    qid: str | int  # As the file gives it, or else "VIDEO#INDEX".
    video: str
    text: str
    duration: float
    windows: tuple[Window, ...] = ()  # As labelled, however dirty. A query without labels has none.
    novels: tuple[Composition, ...] = ()  # What its file says that training lacks.
    news: tuple[Word, ...] = ()
    where: str = dataclasses.field(default="", compare=False)  # Its file and its row, for messages.

    def with_default_duration(self, duration: float) -> "Query":
        return self if self.duration else dataclasses.replace(self, duration=duration)

    @property
    def compositions(self) -> tuple[str, ...]:
        """The types of its novel compositions."""
        return tuple(kind for kind in COMPOSITION_TYPES if any(novel[0] == kind for novel in self.novels))

    @property
    def source(self) -> str:
        """QVHighlights cuts several clips, SOURCE_START_END, from one video. A split must keep them together."""
        return re.sub(r"_\d+\.\d+_\d+\.\d+$", "", plain_name(self.video))


def shared_sources(one: Iterable[Query], other: Iterable[Query]) -> list[str]:
    """The videos on both sides, even if one side names more of their folders."""
    sides = [{tails(query.source)[0] for query in side} for side in (one, other)]
    endings = [{tail for source in side for tail in tails(source)} for side in sides]
    return sorted(sides[0] & endings[1] | sides[1] & endings[0])


def faults_of(query: Query) -> list[str]:
    """Each way in which each of its labelled moments is dirty."""
    faults = []
    for start, end in query.windows:
        outside = min(start, end) < 0 or max(start, end) > query.duration > 0
        faults += ["reversed"] * (end < start) + ["empty"] * (end == start) + ["outside_video"] * outside
    return faults


def label_notes(queries: Sequence[Query]) -> list[str]:
    """Names the rows that have no label, and those with a dirty one."""
    unlabelled = [query.where for query in queries if not query.windows]
    notes = about_rows(unlabelled, "query has no moment", "queries have no moment")
    faults = [(fault, query.where) for query in queries for fault in faults_of(query)]
    for kind, words in _FAULTS.items():
        rows = [where for fault, where in faults if fault == kind]
        notes += about_rows(rows, f"label is {words}", f"labels are {words}")
    return notes
