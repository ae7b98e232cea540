"""The `visa-jax` command."""

import argparse
import json
import logging
from collections.abc import Sequence
from typing import Any

import visa_jax
from dcl_visa.cli import ArgumentParser, add_train_command, run_command
from dcl_visa.config import load_config
from dcl_visa.reports.sections import as_text
from dcl_visa.runtime import leave_tpu_alone
from visa_jax.reports import printing

_log = logging.getLogger(__name__)


def _parser() -> argparse.ArgumentParser:
    parser = ArgumentParser("visa-jax", description="Temporal grounding: the moment that a sentence describes.")
    commands = parser.add_subparsers(dest="command", required=True)

    train = add_train_command(commands, "visa_small:smoke")

    ground = commands.add_parser("ground", help="print the moments that best fit a sentence")
    ground.add_argument("video", metavar="VIDEO", help="a video, a folder of frames, a .npy or .npz file, or an id")
    ground.add_argument("sentence", metavar="SENTENCE")
    ground.add_argument("--duration", type=float, metavar="SECONDS", help="needed unless VIDEO is a video")
    ground.add_argument("--cut", metavar="FILE", help="write the best moment as a clip, with its sound, if it is found")

    retrieve = commands.add_parser("retrieve", help="find the videos of a folder that show a sentence, and where")
    retrieve.add_argument("sentence", metavar="SENTENCE")
    retrieve.add_argument("--videos", required=True, metavar="DIR", help="holds the videos, at any depth or in zips")
    retrieve.add_argument("--index", metavar="DIR", help="where to keep the index (default: ~/.cache/dcl-visa/indexes)")
    retrieve.add_argument("--top", type=int, default=10, metavar="N", help="list the best N videos (default: 10)")
    retrieve.add_argument("--skip-bad", action="store_true", help="go on past damaged videos")
    retrieve.add_argument("--beam", default="", metavar="FLAGS", help='index on Apache Beam: --beam="--runner=..."')

    evaluate = commands.add_parser("evaluate", help="ground a file of queries, and score where labels exist")
    evaluate.add_argument("--videos", metavar="DIR", help="holds the videos, at any depth or in zips")
    evaluate.add_argument("--predictions", metavar="FILE", help="write the ranked moments here, as JSON lines")
    evaluate.add_argument("--skip-bad", action="store_true", help="go on past bad videos, and count them as misses")

    for command in (ground, evaluate):
        command.add_argument("--features", metavar="PATH", help="a folder of VIDEO.npy or VIDEO.npz, or an HDF5 file")
        command.add_argument("--detections", metavar="FILE", help="JSON lines of object and action labels")
        command.add_argument("--captions", metavar="FILE", help="JSON lines of captions, in place of those two")
    for command in (ground, retrieve, evaluate):
        command.add_argument(
            "--model", metavar="DIR", help="a workdir or an exported model (default: the packaged one)"
        )
        command.add_argument(
            "--encoder", metavar="DIR", help="the folder of the model's SigLIP, in place of the download"
        )
        command.add_argument("--fps", type=float, default=25.0, help="of a folder of frames (default: 25)")
        command.add_argument("--roles", metavar="FILE", help="JSON lines of semantic roles, in place of the parser")
        command.add_argument("--vectors", metavar="PATH", help="the model's GloVe file or encoder, if it has moved")
        command.add_argument(
            "--cache", metavar="DIR", help="for the pretrained models' outputs (default: ~/.cache/dcl-visa)"
        )

    score = commands.add_parser("score", help="score a file of predictions")
    score.add_argument("--predictions", required=True, metavar="FILE", help="JSON lines of ranked moments")
    score.add_argument("--training", metavar="FILE", help="also score the best constant interval of these annotations")

    for command in (evaluate, score):
        command.add_argument("--annotations", required=True, metavar="FILE", help="the queries and their moments")
        command.add_argument(
            "--durations", metavar="FILE", help="a table of the videos' lengths, if the queries lack them"
        )
        command.add_argument("--strict", action="store_true", help="count IoU > threshold, and not >=")
        command.add_argument(
            "--clip",
            action=argparse.BooleanOptionalAction,
            default=argparse.SUPPRESS,
            help="cut the labels to the video's duration (the default), or score them as given",
        )
    for command in (ground, evaluate, score):
        command.add_argument("--report", metavar="FILE", help="write an HTML page that shows how the result came about")
    for command in (train, ground, retrieve, evaluate, score):
        command.add_argument("--json", action="store_true", help="print one JSON document")
    return parser


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    args, overrides = parser.parse_known_args(argv)
    options = {name: value for name, value in vars(args).items() if name not in ("command", "json")}
    if args.command == "train":
        result = visa_jax.train(load_config(args.config, overrides), args.workdir)
        text = as_text(printing.score_section(scores, f"The {split} split") for split, scores in result.items())
    elif overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    elif args.command == "score":
        text = as_text([printing.score_section(result := visa_jax.score(**options))])
    else:
        leave_tpu_alone()
        model = visa_jax.load(
            options.pop("model"), **{name: options.pop(name) for name in ("roles", "vectors", "encoder", "cache")}
        )
        if args.command == "evaluate":
            text = as_text([printing.score_section(result := visa_jax.evaluate(model, **options))])
        elif args.command == "retrieve":
            text = printing.format_videos(result := _retrieve(model, **options))
        else:
            text = printing.format_moments(result := _ground(model, **options))
    print(json.dumps(result, indent=2) if args.json else text)


def _ground(model: "visa_jax.Model", sentence: str, report: str | None, cut: str | None, **source: Any) -> Any:
    from dcl_visa.reports.cutting import check_cut  # They would slow `--help`.
    from dcl_visa.reports.page import check_report

    model.check_sentence(sentence)  # Before the time is spent on the video.
    inputs = [source[name] for name in ("video", "features", "detections", "captions")]
    check_report(report, inputs)
    check_cut(cut, [*inputs, report])
    video = model.encode(**source)
    if report is None:
        result = model.ground(video, sentence)
    else:
        (page := model.explain(video, sentence)).save(report)
        result = page.result
    if cut is not None and result["found"] is False:
        _log.warning("%s was not written, since the sentence was not found.", cut)
    elif cut is not None:
        model.cut(video, result["moments"][0], cut)
    return result


def _retrieve(model: "visa_jax.Model", sentence: str, videos: str, top: int, **options: Any) -> Any:
    from visa_jax.search.ranking import check_top

    check_top(top)
    model.check_sentence(sentence)
    return model.retrieve(model.index(videos, **options), sentence, top)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(lambda: _run(argv))
