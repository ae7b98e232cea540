"""Prints the table."""

import argparse
from pathlib import Path

from tabulate import tabulate

import dcl_jax

from . import scores

SETS = ("own_words", "held_out", "tuning", "mvbench", "humans")


def outcomes_of(model: dcl_jax.Model, name: str, data: Path) -> list[scores.Outcome]:
    if name in ("mvbench", "humans"):
        return list(getattr(scores, name)(model, data / "wordings"))
    folder = data / "wordings" if name == "own_words" else Path(__file__).parent
    return list(scores.free_questions(model, folder / f"{name}.tsv", data / "clevrer" / "videos"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders wordings and clevrer")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--errors", action="store_true", help="list every question that was not answered rightly")
    parser.add_argument("--model")
    args = parser.parse_args()
    model, rows = dcl_jax.load(args.model), []
    for name in args.sets:
        outcomes = outcomes_of(model, name, args.data)
        for outcome in sorted(outcomes) if args.errors else ():
            if outcome.verdict != scores.RIGHT:
                print(f"{outcome.verdict}: {outcome.detail}")
        for group in [None] * (name != "humans") + sorted({outcome.group for outcome in outcomes}):
            rows.append({"set": name, "part": group or "all"} | scores.shares(outcomes, group))
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))
