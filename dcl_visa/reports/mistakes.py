"""An evaluation's page: its tables, and its errors to browse by type."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from dcl_visa.reports.page import Report, render
from dcl_visa.reports.sections import Section


class Mistake(NamedTuple):
    """One wrong answer or moment. The page filters them by `facets`."""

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
    """Makes an evaluation's page.

    Args:
        title: The page's heading.
        subject: What was evaluated, such as a file of questions.
        results: The command's JSON document.
        sections: The tables of scores.
        mistakes: The errors to list.

    Returns:
        The page, with `results` as its `result`.
    """
    facets: dict[str, Counter[str]] = {}
    for mistake in mistakes:
        for name, labels in mistake.facets.items():
            facets.setdefault(name, Counter()).update(labels)
    pairs = [(name, value) for name in facets for value in facets[name]]
    values = {"sections": sections, "mistakes": mistakes, "facets": facets}
    tags = {pair: f"t{number}" for number, pair in enumerate(pairs)}
    return render(__package__, "evaluation.html", results, title=title, subject=subject, tags=tags, **values)
