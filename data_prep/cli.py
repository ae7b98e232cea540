"""The `dcl-visa-data` command."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from dcl_visa.command import ArgumentParser, run_command


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("dcl-visa-data", description="Makes and examines data sets.")
    commands = parser.add_subparsers(dest="command", required=True)
    generate = commands.add_parser("generate", help="write the generated world in CLEVRER's layout")
    generate.add_argument("root", metavar="DIR", type=Path, help="a new folder, or a world to extend")
    for split, count in {"train": 0, "validation": 0, "test": 200}.items():
        generate.add_argument(f"--{split}", type=int, default=count, metavar="N", help=f"videos (default: {count})")
    compare = commands.add_parser("compare", help="compare the generated world's statistics with given scenes")
    compare.add_argument("scenes", metavar="DIR", help="holds sim_*.json files")
    compare.add_argument("--count", type=int, default=500, metavar="N", help="worlds to sample (default: 500)")
    compare.add_argument("--json", action="store_true", help="print one JSON document")
    for command in (generate, compare):
        command.add_argument("--seed", type=int, default=0, help="(default: 0)")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    args = _parser().parse_args(argv)
    # Imported late, so that --help is quick.
    from .world.generate import generate
    from .world.statistics import compare_with_scenes

    if args.command == "generate":
        generate(args.root, {"train": args.train, "validation": args.validation, "test": args.test}, args.seed)
        return
    comparison = compare_with_scenes(args.scenes, args.count, args.seed)
    rows = [{"measure": name, **values} for name, values in comparison["measures"].items()]
    rows.append({"measure": "counterfactual_from_observed", "generated": comparison["counterfactual_from_observed"]})
    print(json.dumps(comparison, indent=2) if args.json else tabulate(rows, "keys", floatfmt=".2f"))


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
