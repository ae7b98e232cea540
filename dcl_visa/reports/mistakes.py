"""An evaluation's page: its tables, and its errors to browse by type."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dcl_visa.reports.page import Report, render
from dcl_visa.reports.sections import Section


class Mistake(NamedTuple):
    facets: Mapping[str, Sequence[str]]  # Such as {"Type": ["predictive"]}.
    video: str
    text: str
    expected: str
    given: str
    notes: Sequence[str] = ()
    spans: Sequence[tuple[str, float, float]] = ()  # "expected" or "given", and its ends in fractions of the video.


def evaluation_report(
    title: str, subject: object, results: Any, sections: Sequence[Section], mistakes: Sequence[Mistake]
) -> Report:
    facets: dict[str, Counter[str]] = {}
    for mistake in mistakes:
        for name, own in mistake.facets.items():
            facets.setdefault(name, Counter()).update(own)
    pairs = [(name, value) for name in facets for value in facets[name]]
    values = {"sections": sections, "mistakes": mistakes, "facets": facets}
    tags = {pair: f"t{number}" for number, pair in enumerate(pairs)}
    return render(__package__, "evaluation.html", results, title=title, subject=subject, tags=tags, **values)
