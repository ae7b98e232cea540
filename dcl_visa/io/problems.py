"""Words the problems of a data set, and gathers them so that one report names them all."""

import contextlib
import dataclasses
import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from dcl_visa.errors import InputError

_LISTED_ROWS = 20  # Charades has 2,228 labels that overrun their videos.
_log = logging.getLogger(__name__)


def malformed(where: str, cause: str) -> InputError:
    return InputError(f"{where}: {cause}. Correct the file, or get a fresh copy.")


def require_distinct(values: Iterable[Hashable], name: str, where: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise malformed(where, f"{name} {value} appears {count} times")


def require_distinct_rows(rows: Iterable[tuple[Hashable, str]], name: str) -> None:
    """As `require_distinct`, for values that each come with their place."""
    places: dict[Hashable, list[str]] = {}
    for value, where in rows:
        places.setdefault(value, []).append(where)
    with gathering() as problems:
        for value, found in places.items():
            if len(found) > 1:
                problems.add([str(malformed(list_rows(found), f"{name} {value} appears {len(found)} times"))])


def counted(count: int, one: str, several: str) -> str:
    """Such as "1 label is", or "2 labels are"."""
    return f"{count:,} {one if count == 1 else several}"


def list_rows(places: Iterable[str]) -> str:
    """Joins places such as "a.csv, line 2" and "a.csv, line 7" to "a.csv, line 2, line 7"."""
    distinct, text, previous = list(dict.fromkeys(places)), "", None
    for place in distinct[:_LISTED_ROWS]:
        file, _, row = place.rpartition(", ")
        text += f", {row}" if file == previous else f"; {place}"
        previous = file
    more = len(distinct) - _LISTED_ROWS
    return text[2:] + (f" and {more:,} more" if more > 0 else "")


def about_rows(places: Sequence[str], one: str, several: str) -> list[str]:
    """One sentence that counts the places and names them, or none if there is no place."""
    return [f"{counted(len(places), one, several)}: {list_rows(places)}."] if places else []


def with_rows(problems: Iterable[str], places: Iterable[str]) -> list[str]:
    """Adds to a video's problems the rows that name the video."""
    rows = list_rows(filter(None, places))
    return [f"{problem} See {rows}." if rows else problem for problem in problems]


class ProblemsError(InputError):
    """Several problems, one to a line."""

    def __init__(self, problems: list[str], remedy: str = "") -> None:
        super().__init__(problems, remedy)
        self.problems, self.remedy = problems, remedy

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return f"{self.problems[0]} {self.remedy}".strip()
        heading = f"There are {len(self.problems)} problems. {self.remedy}".strip()
        return "\n".join([heading, *(f"- {problem}" for problem in self.problems)])


class Problems:
    """Messages about bad input, kept to be raised together."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, messages: Iterable[str]) -> None:
        self.found += [" ".join(message.splitlines()) for message in messages]

    @contextlib.contextmanager
    def collect(self) -> Iterator[None]:
        """Bad input ends the block, and is noted."""
        try:
            yield
        except InputError as error:
            self.add(error.problems if isinstance(error, ProblemsError) else [str(error)])

    def raise_if_any(self, remedy: str = "") -> None:
        """Raises all that was noted, if anything was."""
        if self.found:
            raise ProblemsError(list(dict.fromkeys(self.found)), remedy)


@dataclasses.dataclass
class Findings:
    """What reading a whole data set has shown."""

    counts: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)  # For each split.
    fatal: Problems = dataclasses.field(default_factory=Problems)
    skippable: Problems = dataclasses.field(default_factory=Problems)  # Each spoils one video.
    notes: list[str] = dataclasses.field(default_factory=list)  # These stop nothing.

    def report(self, skip: bool, option: str = "--config.data.skip_bad") -> None:
        """Raises one report of all the problems, unless `skip` lets the work go on without the spoilt videos."""
        if self.fatal.found:
            raise ProblemsError(list(dict.fromkeys(self.fatal.found + self.skippable.found)))
        if not skip:
            self.skippable.raise_if_any(f"To go on without the videos named, give {option}.")
        for message in dict.fromkeys([*(f"Skipped: {problem}" for problem in self.skippable.found), *self.notes]):
            _log.warning("%s", message)


@contextlib.contextmanager
def gathering(problems: Problems | None = None) -> Iterator[Problems]:
    """Yields the caller's list, or else a new one that is reported at the end of the block."""
    gathered = problems or Problems()
    with gathered.collect():
        yield gathered
    if problems is None:
        gathered.raise_if_any()


@contextlib.contextmanager
def skipping(skip: bool) -> Iterator[None]:
    """With `skip`, bad input ends only the block. It is for what only the work shows, such as too many objects."""
    try:
        yield
    except InputError as error:
        if not skip:
            raise
        _log.warning("Skipped: %s", error)
