"""Results as text."""

from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

from visa_jax.metrics import RANKS, THRESHOLDS

_COLUMNS = ["count", *(f"r{rank}@{threshold}" for rank in RANKS for threshold in THRESHOLDS), "miou"]


def format_moments(result: Mapping[str, Any]) -> str:
    """The best five."""
    return "\n".join("{start:.1f} to {end:.1f} s (score {score:.2f})".format(**own) for own in result["moments"][:5])


def format_scores(results: Mapping[str, Any]) -> str:
    if not results["count"]:
        return f"{results['unlabelled']} queries, none of them labelled."
    rows = {"all": results, **results.get("by_composition", {})}
    if constant := results.get("constant"):
        rows["constant, {:.2f} to {:.2f}".format(*constant["interval"])] = constant
    table = tabulate([[name, *map(row.get, _COLUMNS)] for name, row in rows.items()], ["", *_COLUMNS], floatfmt=".2f")
    counts = {
        "queries have no prediction, and count as misses": results["unanswered"],
        "queries have no label, and are left out": results["unlabelled"],
        **{f"labels are {fault.replace('_', ' the ')}": count for fault, count in results["dirty_labels"].items()},
    }
    return "\n".join([table, f"In percent. {results['rule']}.", *(f"{n} {what}." for what, n in counts.items() if n)])
