"""The `visa-jax` command."""

import argparse
import json
from collections.abc import Sequence

import visa_jax
from dcl_visa.command import ArgumentParser, run_command
from visa_jax import printing


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("visa-jax", description="Temporal grounding: the moment that a sentence describes.")
    commands = parser.add_subparsers(dest="command", required=True)

    train = commands.add_parser("train", help="train or resume", epilog="Override a setting with --config.a.b=VALUE.")
    train.add_argument("--config", required=True, metavar="NAME_OR_FILE[:VARIANT]", help="such as visa_small:smoke")
    train.add_argument("--workdir", required=True, metavar="DIR", help="where the run is kept")

    evaluate = commands.add_parser("evaluate", help="ground a file of queries, and score where labels exist")
    evaluate.add_argument("--model", required=True, metavar="DIR", help="a workdir or an exported model")
    evaluate.add_argument("--features", metavar="PATH", help="a folder with VIDEO.npy or VIDEO.npz")
    evaluate.add_argument("--detections", metavar="FILE", help="JSON lines of object and action labels")
    evaluate.add_argument("--captions", metavar="FILE", help="JSON lines of captions, in place of those two")
    evaluate.add_argument("--roles", metavar="FILE", help="JSON lines of semantic roles, in place of the parser")
    evaluate.add_argument("--vectors", metavar="PATH", help="the model's GloVe file or encoder, if it has moved")
    evaluate.add_argument("--cache", metavar="DIR", help="for parses and vectors (default: ~/.cache/dcl-visa)")
    evaluate.add_argument("--predictions", metavar="FILE", help="write the ranked moments here, as JSON lines")

    score = commands.add_parser("score", help="score a file of predictions")
    score.add_argument("--predictions", required=True, metavar="FILE", help="JSON lines of ranked moments")
    score.add_argument("--training", metavar="FILE", help="also score the best constant interval of these annotations")

    for command in (evaluate, score):
        command.add_argument("--annotations", required=True, metavar="FILE", help="the queries and their moments")
        command.add_argument("--strict", action="store_true", help="count IoU > threshold, and not >=")
        command.add_argument("--clip", action="store_true", help="cut the labels to the video's duration")
    for command in (train, evaluate, score):
        command.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    options = {name: value for name, value in vars(args).items() if name not in ("command", "json", "model")}
    if args.command == "train":
        result = visa_jax.train(visa_jax.load_config(args.config, overrides), args.workdir)
        text = "\n\n".join(f"The {split} split\n{printing.format_scores(own)}" for split, own in result.items())
    elif overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    elif args.command == "evaluate":
        text = printing.format_scores(result := visa_jax.evaluate(visa_jax.load(args.model), **options))
    else:
        text = printing.format_scores(result := visa_jax.score(**options))
    print(json.dumps(result, indent=2) if args.json else text)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
