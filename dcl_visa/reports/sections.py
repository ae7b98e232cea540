"""Tables with their notes, which a terminal and a page both show."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Section(NamedTuple):
    """A table, with a title above and notes below. Each part may be empty."""

    title: str = ""
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    notes: Sequence[str] = ()
    digits: int = 1  # After the decimal point.


def as_text(sections: Iterable[Section]) -> str:
    """Lays the sections out for a terminal."""
    from tabulate import tabulate  # It would slow `--help`.

    blocks = []
    for title, headers, rows, notes, digits in sections:
        table = tabulate(rows, headers, floatfmt=f".{digits}f", missingval="-") if rows else ""
        blocks.append("\n".join(filter(None, (title, table, *notes))))
    return "\n\n".join(blocks)
