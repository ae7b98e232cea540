"""Tables with their notes, which a terminal and a page both show."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Section(NamedTuple):
    title: str = ""
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()
    notes: Sequence[str] = ()
    digits: int = 1


def as_text(sections: Iterable[Section]) -> str:
    from tabulate import tabulate  # It would slow `--help`.

    def lines(own: Section) -> Iterable[str]:
        table = tabulate(own.rows, own.headers, floatfmt=f".{own.digits}f", missingval="-") if own.rows else ""
        return filter(None, (own.title, table, *own.notes))

    return "\n\n".join("\n".join(lines(own)) for own in sections)
