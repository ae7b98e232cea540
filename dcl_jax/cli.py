"""The `dcl-jax` command."""

import argparse
import json
import sys
from collections.abc import Sequence
from typing import Any

import dcl_jax
from dcl_jax.reports import printing
from dcl_visa.cli import ArgumentParser, add_train_command, run_command
from dcl_visa.config import load_config
from dcl_visa.errors import InputError
from dcl_visa.reports.sections import as_text
from dcl_visa.runtime import compiling_quickly, leave_tpu_alone


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("dcl-jax", description="Learns concepts from videos and answers questions about them.")
    commands = parser.add_subparsers(dest="command", required=True)

    train = add_train_command(commands, "dcl_small:smoke")

    describe = commands.add_parser("describe", help="list a video's objects and events")
    ask = commands.add_parser("ask", help="answer a question about a video")
    ground = commands.add_parser("ground", help="find the object or the event that an expression names")
    for command in (describe, ask, ground):
        command.add_argument("input", metavar="INPUT", help="a video, a folder of frames or a scene file")
        command.add_argument("--proposals", metavar="FILE", help="CLEVRER proposals to use in place of the detector")
        command.add_argument("--boxes", metavar="FILE", help="the same from COCO JSON, MOT text or a table")
        command.add_argument("--objects", metavar="NAMES", help='what to find, such as "white ball, red ball"')
        command.add_argument("--force", action="store_true", help="answer even on a video that the model would refuse")
    describe.add_argument("--tracks", action="store_true", help="add every track and every probability")
    # With nargs="?", argparse would miss a question that comes after an option.
    ask.add_argument("question", metavar="QUESTION", help="left out with --program").required = False
    ask.add_argument("--program", metavar="TOKENS", help="run this program, and give each step's value")
    ask.add_argument("--choice", action="extend", nargs="+", default=[], metavar="TEXT", help="a choice to judge")
    ask.add_argument("--tracks", action="store_true", help="add the predicted tracks")

    retrieve = commands.add_parser("retrieve", help="rank a folder's videos by an expression")
    for command in (ground, retrieve):
        command.add_argument("expression", metavar="EXPRESSION")
    retrieve.add_argument("--videos", required=True, metavar="DIR", help="holds the videos, at any depth or in zips")
    retrieve.add_argument("--index", metavar="DIR", help="where to keep the index (default: ~/.cache/dcl-visa/indexes)")
    retrieve.add_argument("--top", type=int, metavar="N", help="list only the best N (default: all)")
    retrieve.add_argument("--skip-bad", action="store_true", help="go on past damaged and refused videos")

    evaluate = commands.add_parser("evaluate", help="answer a file of questions, and score where labels exist")
    asked = evaluate.add_mutually_exclusive_group(required=True)
    asked.add_argument("--questions", metavar="FILE", help="CLEVRER's JSON, a CSV or an .xlsx")
    asked.add_argument("--expressions", metavar="FILE", help="score grounding and retrieval on these instead")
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
    evaluate.add_argument(
        "--clevrer-priors", action="store_true", help="assume CLEVRER's staging and odds, and print the assumptions"
    )
    for command in (describe, ground):
        command.add_argument("--overlay", metavar="FILE", help="write an mp4 with the result drawn on the video")
    for command in (ask, evaluate):
        command.add_argument("--report", metavar="FILE", help="write an HTML page that shows how the result came about")
        command.add_argument("--route", help="learned, rigid, propnet, paper or observed (default: the model's)")
        command.add_argument(
            "--splice", action=argparse.BooleanOptionalAction, help="keep observed tracks until a removal reaches them"
        )
    parser.set_defaults(route=None, splice=None, report=None, overlay=None)

    for command in (describe, ask, ground, retrieve, evaluate):
        command.add_argument(
            "--model", metavar="DIR", help="a workdir or an exported model (default: packaged weights)"
        )
        command.add_argument("--fps", type=float, default=25.0, help="of a folder of frames (default: 25)")
    for command in (train, describe, ask, ground, retrieve, evaluate):
        command.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    if args.command == "train":
        result = dcl_jax.train(load_config(args.config, overrides), args.workdir)
        tables = {split: as_text(printing.result_sections(scores)) for split, scores in result.items()}
        text = "\n\n".join(f"The {split} split\n\n{table}" for split, table in tables.items())
    elif overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    elif args.command == "ask" and (args.question is None) == (args.program is None):
        parser.error("give either a QUESTION or --program")
    else:
        leave_tpu_alone()
        run = {"describe": _describe, "ask": _ask, "ground": _ground, "retrieve": _retrieve, "evaluate": _evaluate}
        result, text = run[args.command](dcl_jax.load(args.model, route=args.route, splice=args.splice), args)
    print(json.dumps(result, indent=2) if args.json else text)


def _evaluate(model: "dcl_jax.Model", args: argparse.Namespace) -> tuple[Any, str]:
    elsewhere = "command", "json", "model", "route", "splice", "overlay"
    options = {name: value for name, value in vars(args).items() if name not in elsewhere}
    if (expressions := options.pop("expressions")) is None:
        return (result := dcl_jax.evaluate(model, **options)), as_text(printing.result_sections(result))
    shared = {name: options.pop(name) for name in ("videos", "fps", "skip_bad", "report")}
    if given := [name for name in options if options[name]]:
        raise InputError(f"--{given[0].replace('_', '-')} does not go with --expressions. Give only --videos.")
    result = dcl_jax.evaluate_expressions(model, expressions, **shared)
    return result, as_text(printing.expression_sections(result))


def _retrieve(model: "dcl_jax.Model", args: argparse.Namespace) -> tuple[Any, str]:
    from dcl_jax.search.grounding import for_retrieval  # It would slow `--help`.

    if args.top is not None and args.top < 1:
        raise InputError(f"--top cannot be {args.top}. Make it at least 1.")
    expression = for_retrieval(model.expression(args.expression))
    index = model.index(args.videos, index=args.index, fps=args.fps, skip_bad=args.skip_bad)
    ranked = model.retrieve(index, expression)[: args.top]
    return ranked, printing.format_ranking(ranked)


def _describe(model: "dcl_jax.Model", args: argparse.Namespace) -> tuple[Any, str]:
    video = _encode(model, args)
    if args.overlay is not None:
        model.overlay(video, args.overlay)
    return (description := model.describe(video, tracks=args.tracks)), printing.format_description(description)


def _ask(model: "dcl_jax.Model", args: argparse.Namespace) -> tuple[Any, str]:
    from dcl_jax.asking import parse_question, program_question  # It would slow `--help`.

    with compiling_quickly():
        if args.program is None:
            question = parse_question(_parser_for(model, args), args.question, args.choice)
        else:
            question = program_question(_parser_for(model, args), args.program, args.choice)
    video = _encode(model, args)
    with compiling_quickly():
        reply = model.reply(question, video)
        if args.report is not None:
            model.report(reply).save(args.report)
        document = model.document(reply, args.tracks)
    if not args.json:  # Standard output holds the answer alone, for scripts.
        print(f"Understood as: {document['understood']}", file=sys.stderr)
    return document, printing.format_reply(document)


def _ground(model: "dcl_jax.Model", args: argparse.Namespace) -> tuple[Any, str]:
    from dcl_jax.search.grounding import parse_expressions  # It would slow `--help`.

    (expression,), video = parse_expressions(_parser_for(model, args), [args.expression]), _encode(model, args)
    if args.overlay is not None:
        model.overlay(video, args.overlay, expression)
    return (found := model.ground(video, expression)), printing.format_grounding(found)


def _parser_for(model: "dcl_jax.Model", args: argparse.Namespace) -> Any:
    from dcl_jax.parser.names import read_names  # It would slow `--help`.

    return model.parser_for(() if args.objects is None else read_names(args.objects))


def _encode(model: "dcl_jax.Model", args: argparse.Namespace) -> "dcl_jax.EncodedVideo":
    """It is the slow step, so the text and the outputs' names are checked before it."""
    from dcl_jax.reports.overlay import check_overlay  # These would slow `--help`.
    from dcl_visa.reports.page import check_report

    check_report(args.report, [args.input, args.proposals, args.boxes])
    check_overlay(args.overlay, [args.input, args.proposals, args.boxes])
    return model.encode(
        args.input, proposals=args.proposals, boxes=args.boxes, objects=args.objects, fps=args.fps, force=args.force
    )


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
