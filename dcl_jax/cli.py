"""The `dcl-jax` command."""

import argparse
import json
import os
from collections.abc import Sequence
from typing import Any

import dcl_jax
from dcl_jax import printing
from dcl_visa.command import ArgumentParser, add_train_command, run_command


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("dcl-jax", description="Learns concepts from videos and answers questions about them.")
    commands = parser.add_subparsers(dest="command", required=True)

    train = add_train_command(commands, "dcl_small:smoke")

    describe = commands.add_parser("describe", help="list a video's objects and events")
    ask = commands.add_parser("ask", help="answer a question about a video")
    for command in (describe, ask):
        command.add_argument("input", metavar="INPUT", help="a video, a folder of frames or a scene file")
        command.add_argument("--proposals", metavar="FILE", help="CLEVRER proposals to use in place of the detector")
    ask.add_argument("question", metavar="QUESTION")
    ask.add_argument("--choice", action="extend", nargs="+", default=[], metavar="TEXT", help="a choice to judge")

    evaluate = commands.add_parser("evaluate", help="answer a file of questions, and score where labels exist")
    evaluate.add_argument("--questions", required=True, metavar="FILE", help="CLEVRER's JSON, or a CSV")
    inputs = evaluate.add_mutually_exclusive_group(required=True)
    inputs.add_argument("--videos", metavar="DIR", help="holds the videos, at any depth or in zips")
    inputs.add_argument("--scenes", metavar="DIR", help="holds sim_*.json or annotation_*.json files")
    evaluate.add_argument("--annotations", metavar="DIR", help="labels for table 2 (default: beside the videos)")
    evaluate.add_argument("--proposals", metavar="DIR", help="CLEVRER proposals to use in place of the detector")
    evaluate.add_argument("--predictions", metavar="FILE", help="write CLEVRER's submission format here")
    evaluate.add_argument("--stored-programs", action="store_true", help="run the file's programs, and parse nothing")
    evaluate.add_argument("--programs", action="extend", nargs="+", default=[], metavar="FILE", help="NS-DR's parses")
    evaluate.add_argument("--skip-bad", action="store_true", help="go on past bad videos, and count them as wrong")
    evaluate.add_argument(
        "--one-right-choice", action="store_true", help="mark only a predictive question's likeliest choice correct"
    )
    for command in (ask, evaluate):
        command.add_argument("--route", help="the dynamics: rigid, propnet, paper or observed (default: the model's)")
        command.add_argument(
            "--splice", action=argparse.BooleanOptionalAction, help="keep observed tracks until a removal reaches them"
        )
    describe.set_defaults(route=None, splice=None)

    for command in (describe, ask, evaluate):
        command.add_argument(
            "--model", metavar="DIR", help="a workdir or an exported model (default: packaged weights)"
        )
        command.add_argument("--fps", type=float, default=25.0, help="of a folder of frames (default: 25)")
    for command in (train, describe, ask, evaluate):
        command.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    result: Any
    if args.command == "train":
        result = dcl_jax.train(dcl_jax.load_config(args.config, overrides), args.workdir)
        text = "\n\n".join(f"The {split} split\n\n{printing.format_results(own)}" for split, own in result.items())
    elif overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    elif args.command == "evaluate":
        options = {
            name: own for name, own in vars(args).items() if name not in ("command", "json", "model", "route", "splice")
        }
        result = dcl_jax.evaluate(dcl_jax.load(args.model, route=args.route, splice=args.splice), **options)
        text = printing.format_results(result)
    else:
        model = dcl_jax.load(args.model, route=args.route, splice=args.splice)
        # Given a path, `ask` checks the question before it spends time on the video.
        video = (
            model.encode(args.input, proposals=args.proposals, fps=args.fps)
            if args.proposals or os.path.isdir(args.input)
            else args.input
        )
        if args.command == "describe":
            text = printing.format_description(result := model.describe(video))
        else:
            text = printing.format_reply(result := model.ask(video, args.question, args.choice))
    print(json.dumps(result, indent=2) if args.json else text)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
