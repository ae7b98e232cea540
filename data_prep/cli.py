"""The `dcl-visa-data` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from dcl_visa.command import ArgumentParser, run_command


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("dcl-visa-data", description="Makes data sets.")
    commands = parser.add_subparsers(dest="command", required=True)
    generate = commands.add_parser("generate", help="write the generated world in CLEVRER's layout")
    generate.add_argument("root", metavar="DIR", type=Path, help="a new folder, or a world to extend")
    for split, count in {"train": 0, "validation": 0, "test": 200}.items():
        generate.add_argument(f"--{split}", type=int, default=count, metavar="N", help=f"videos (default: {count})")
    generate.add_argument("--seed", type=int, default=0, help="(default: 0)")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    args = _parser().parse_args(argv)
    from .world.generate import generate  # Imported late, so that --help is quick.

    generate(args.root, {"train": args.train, "validation": args.validation, "test": args.test}, args.seed)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
