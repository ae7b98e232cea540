"""Prints each dynamics route's accuracy and cost on one set of questions.

python benchmarks/compare_routes.py --questions FILE (--videos DIR | --scenes DIR) [--model DIR]
"""

import argparse
import sys
import time
from typing import Any

from tabulate import tabulate
from tqdm.auto import tqdm

import dcl_jax
from dcl_jax.data.questions import parse_questions
from dcl_visa.cli import run_command

ROUTES = [(route, splice) for route in ("learned", "rigid") for splice in (True, False)]
ROUTES += [("propnet", True), ("paper", False), ("observed", False)]


def compare(arguments: argparse.Namespace) -> list[list[Any]]:
    models = [dcl_jax.load(arguments.model, route=route, splice=splice) for route, splice in ROUTES]
    from dcl_jax.data.question_files import read_questions
    from dcl_jax.data.scenes import find_scene_files
    from dcl_jax.evaluation.scoring import score
    from dcl_visa.io.catalog import video_catalog

    asked = parse_questions(models[0].parser, read_questions(arguments.questions))
    if arguments.videos:
        paths = list(map(video_catalog(arguments.videos).find, (video.video_filename for video in asked)))
    else:
        paths = list(map(find_scene_files(arguments.scenes).__getitem__, (video.scene_index for video in asked)))
    videos = [models[0].encode(path) for path in tqdm(paths, "encoding", mininterval=1)]
    rows = []
    for model in models:
        config = model.dynamics.config
        if (config.needs_pixels and arguments.scenes) or (config.route == "learned" and "physics" not in model.params):
            continue
        numbered = zip((video.scene_index for video in asked), videos, strict=True)
        results = score(model, asked, numbered, {}, one_right_choice=True).results
        timed, start = videos[:50], time.perf_counter()
        for video in timed:
            model.dynamics(video.scene, video.name, video.trajectories)
        cost = 1000 * (time.perf_counter() - start) / len(timed)
        scores = results["questions"]
        cells = scores.get("predictive"), results["one_right_choice"], scores.get("counterfactual")
        figures = [cell and "{per_option:.1f} / {per_question:.1f}".format(**cell) for cell in cells]
        rows.append([config.route, "yes" if config.splices else "no", *figures, round(cost)])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", required=True)
    inputs = parser.add_mutually_exclusive_group(required=True)
    inputs.add_argument("--videos")
    inputs.add_argument("--scenes")
    parser.add_argument("--model")
    headers = ["route", "splice", "predictive", "with one right choice", "counterfactual", "ms a video, warm"]
    sys.exit(run_command(lambda: print(tabulate(compare(parser.parse_args()), headers, "github"))))
