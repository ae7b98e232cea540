"""Results as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from dcl_visa.io.problems import counted
from dcl_visa.reports.sections import Section

SHOWN_MOMENTS = 5
_MOMENT = "{start:.1f} to {end:.1f} s (score {score:.2f})"


def format_moments(result: Mapping[str, Any]) -> str:
    absent = ["Not found: nothing in the video seems to show this. These come nearest."] * (result["found"] is False)
    return "\n".join(absent + [_MOMENT.format(**moment) for moment in result["moments"][:SHOWN_MOMENTS]])


def format_videos(ranked: Sequence[Mapping[str, Any]]) -> str:
    lines = [f"{row['path']}: {_MOMENT.format(**row)}{', not found' * (row['found'] is False)}" for row in ranked]
    absent = ["Not found: no video seems to show this. These come nearest."] * (ranked[0]["found"] is False)
    return "\n".join(absent + lines)


def score_section(results: Mapping[str, Any], title: str = "") -> Section:
    if not results["count"]:
        return Section(title, notes=[f"{counted(results['unlabelled'], 'query', 'queries')}, and no label to score."])
    columns = ["count", *(name for name in results if "@" in name), "miou"]
    rows = {"all": results, **results.get("by_composition", {})}
    if constant := results.get("constant"):
        rows["constant, {:.2f} to {:.2f}".format(*constant["interval"])] = constant
    notes = [f"In percent. {results['rule']}.", *results.get("notes", ())]  # Release 0.1 stored none.
    return Section(title, ["", *columns], [[name, *map(row.get, columns)] for name, row in rows.items()], notes, 2)
