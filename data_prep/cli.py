"""The `dcl-visa-data` command. What does the work is imported late, so that --help is quick."""

import argparse
import importlib
import json
from collections.abc import Sequence
from pathlib import Path

from dcl_visa.cli import ArgumentParser, add_config, run_command
from dcl_visa.io.problems import counted
from dcl_visa.runtime import keep_to_cpu, user_cache

_SPLITS = ("train", "test_trivial", "novel_composition", "novel_word")
_SINGULARS = {"videos": "video", "queries": "query", "questions": "question"}


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("dcl-visa-data", description="Makes, checks and splits data sets.")
    commands = parser.add_subparsers(dest="command", required=True)
    generate = commands.add_parser("generate", help="write the generated world in CLEVRER's layout")
    generate.add_argument("root", metavar="DIR", type=Path, help="a new folder, or a world to extend")
    for split, count in {"train": 0, "validation": 0, "test": 200}.items():
        generate.add_argument(f"--{split}", type=int, default=count, metavar="N", help=f"videos (default: {count})")
    generate.add_argument("--concepts", metavar="FILE", help="a concept file that adds colours to CLEVRER's")

    expressions = commands.add_parser("expressions", help="write expressions to ground and retrieve, from annotations")
    expressions.add_argument("annotations", metavar="DIR", type=Path, help="holds annotation_*.json")
    expressions.add_argument("--out", required=True, metavar="FILE", type=Path, help="for dcl-jax evaluate")
    expressions.add_argument("--gallery", type=int, default=1000, metavar="N", help="videos to rank (default: 1000)")
    expressions.add_argument("--queries", type=int, default=1200, metavar="N", help="at most (default: 1200)")

    check = commands.add_parser("check", help="read a config's whole data set, and name every problem")
    build = commands.add_parser("build", help="check, and do all the preparation that needs no training")
    for command in (check, build):
        add_config(command, "visa_videos")

    resplit = commands.add_parser("resplit", help="split queries by novel compositions and novel words")
    resplit.add_argument("annotations", nargs="+", metavar="FILE", type=Path, help="annotations, which are pooled")
    resplit.add_argument("--out", required=True, metavar="DIR", type=Path, help="gets the four splits")
    resplit.add_argument(
        "--test-share", type=float, default=0.35, metavar="SHARE", help="of the videos (default: 0.35)"
    )
    resplit.add_argument("--durations", metavar="FILE", type=Path, help="a table of the videos' lengths")
    resplit.add_argument(
        "--drop-given-away",
        nargs="*",
        metavar="PREDICTIONS",
        type=Path,
        help="drop the queries that a video-only model's predictions hit, or with none the best constant interval",
    )
    audit = commands.add_parser("audit", help="find leaks between compositional splits")
    audit.add_argument("folder", nargs="?", metavar="DIR", type=Path, help=f"holds {', '.join(_SPLITS)}")
    for split in _SPLITS:
        audit.add_argument(f"--{split.replace('_', '-')}", metavar="FILE", type=Path, help="in place of the folder's")

    for command in (generate, expressions, resplit):
        command.add_argument("--seed", type=int, default=0, help="(default: 0)")
    for command in (resplit, audit):
        command.add_argument("--cache", metavar="DIR", help="for parses (default: ~/.cache/dcl-visa)")
    for command in (check, build, resplit, audit):
        command.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    keep_to_cpu()  # A training may be using the accelerator.
    if args.command in ("check", "build"):
        _check(args, overrides)
    elif overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    elif args.command == "generate":
        _generate(args)
    elif args.command == "expressions":
        from .expressions import write_expressions

        counts = write_expressions(
            args.annotations, args.out, gallery=args.gallery, queries=args.queries, seed=args.seed
        )
        print("{videos} videos, {expressions} expressions to ground and {queries} queries.".format(**counts))
    else:
        _split(args)


def _generate(args: argparse.Namespace) -> None:
    from dcl_jax.concepts.vocabulary import clevrer_vocabulary
    from dcl_jax.data.concepts import read_concepts

    from .worlds.clevrer.generate import generate

    vocabulary = read_concepts(args.concepts, clevrer_vocabulary()) if args.concepts else None
    generate(args.root, {"train": args.train, "validation": args.validation, "test": args.test}, args.seed, vocabulary)


def _check(args: argparse.Namespace, overrides: Sequence[str]) -> None:
    from dcl_visa.config import load_config

    config = load_config(args.config, overrides)
    is_visa = "objective" in config
    model = importlib.import_module("visa_jax.training" if is_visa else "dcl_jax.training.data")
    findings = model.check(config)
    if args.json:
        problems = list(dict.fromkeys(findings.fatal.found + findings.skippable.found))
        print(json.dumps({"splits": findings.counts, "problems": problems, "notes": findings.notes}, indent=2))
    else:
        for name, counts in findings.counts.items():
            print(f"{name}: {', '.join(counted(count, _SINGULARS[what], what) for what, count in counts.items())}")
    findings.report(config.data.skip_bad)
    if args.command == "build" and is_visa:  # All the rest of DCL's preparation needs trained parts.
        model.build(config)
    if not args.json and not findings.skippable.found:
        print("No problems.")


def _split(args: argparse.Namespace) -> None:
    from .resplit.commands import audit, format_audit, resplit

    options = {name: value for name, value in vars(args).items() if name not in ("command", "json", "cache")}
    cache = args.cache or user_cache()
    report = resplit(**options, cache=cache) if args.command == "resplit" else audit(args.folder, options, cache)
    print(json.dumps(report, indent=2) if args.json else format_audit(report))


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
