"""Results as text."""

from collections.abc import Mapping
from typing import Any

from dcl_visa.io.problems import counted
from dcl_visa.reports.sections import Section

SHOWN_MOMENTS = 5


def format_moments(result: Mapping[str, Any]) -> str:
    best = result["moments"][:SHOWN_MOMENTS]
    return "\n".join("{start:.1f} to {end:.1f} s (score {score:.2f})".format(**moment) for moment in best)


def score_section(results: Mapping[str, Any], title: str = "") -> Section:
    if not results["count"]:
        return Section(title, notes=[f"{counted(results['unlabelled'], 'query', 'queries')}, and no label to score."])
    columns = ["count", *(name for name in results if "@" in name), "miou"]
    rows = {"all": results, **results.get("by_composition", {})}
    if constant := results.get("constant"):
        rows["constant, {:.2f} to {:.2f}".format(*constant["interval"])] = constant
    notes = [f"In percent. {results['rule']}.", *results.get("notes", ())]  # Release 0.1 stored none.
    return Section(title, ["", *columns], [[name, *map(row.get, columns)] for name, row in rows.items()], notes, 2)
