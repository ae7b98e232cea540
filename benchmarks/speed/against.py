"""Times another commit beside the working tree, in turns: `make bench AGAINST=COMMIT [ARGS="WORK..."]`.

Times on different machines do not compare, so only the ratios count. Both run on this environment's libraries, each
with its own benchmark code, and every run starts in an empty folder with no compiled program.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from tabulate import tabulate

from .children import run

Times = dict[str, float]
_ROOT = Path(__file__).parents[2]
_FOLDERS = "benchmarks", "dcl_jax", "dcl_visa", "visa_jax", "configs", "data_prep"
_ASKED = {
    "descriptive": ["How many objects are there?"],
    "predictive": ["What will happen next?"],
}


def main() -> None:
    parser = argparse.ArgumentParser("make bench AGAINST=COMMIT", description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("work", nargs="*", metavar="WORK", help=f"of {', '.join(WORK)} (default: all)")
    parser.add_argument("--video", type=Path, help="a CLEVRER mp4 (default: a generated one)")
    parser.add_argument("--turns", type=int, help="for each work (default: 3 for the short ones, and else 1)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder, in which to keep the runs")
    args = parser.parse_args()
    if unknown := set(args.work) - set(WORK):
        parser.error(f"there is no work {unknown.pop()}")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists, and a finished run there would not be timed")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (args.keep or Path(scratch)).absolute()).mkdir(parents=True, exist_ok=True)
        trees = {"then": unpack(args.commit, folder / "then"), "now": unpack(None, folder / "now")}
        if not args.video:
            run(["dcl-visa-data", "generate", "world", "--test=1"], folder)
        video, rows = (args.video or next(folder.rglob("video_*.mp4"))).absolute(), []
        for name in args.work or WORK:
            work, turns = WORK[name]
            measured: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
            for turn in range(args.turns or turns):
                for side, tree in trees.items():
                    print(f"{name}, turn {turn + 1}: {side}", file=sys.stderr, flush=True)
                    (place := folder / f"{name}_{side}_{turn}").mkdir()
                    for label, value in work(_Side(tree, place, video)).items():
                        measured[label][side].append(value)
            for label, sides in measured.items():
                then, now = (statistics.median(sides[side]) for side in trees)
                rows.append((label, then, now, now / then))
                print(f"{label}: from {then:.3g} to {now:.3g}", file=sys.stderr, flush=True)  # A later work may fail.
    print(tabulate(rows, ["work", args.commit, "now", "ratio"], "github", floatfmt=".3g"))


def unpack(commit: str | None, tree: Path) -> Path:
    """Lays out a commit, or else the working tree, as an installation has it."""
    tree.mkdir()
    if commit:
        command = ["git", "-C", str(_ROOT), "archive", f"--output={tree}.tar", "--end-of-options", commit, *_FOLDERS]
        if subprocess.run(command).returncode:
            sys.exit(f"git cannot give the commit {commit}. Name one of this repository's.")
        shutil.unpack_archive(f"{tree}.tar", tree)
    else:
        for name in _FOLDERS:
            shutil.copytree(_ROOT / name, tree / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("configs", "data_prep"):
        (tree / name).rename(tree / "dcl_visa" / name)
    run(["python", "-m", "compileall", "-q", tree], tree)
    return tree


class _Side:
    """Runs one tree's code."""

    def __init__(self, tree: Path, place: Path, video: Path) -> None:
        self.place, self.video = place, video
        self.environment = {"PYTHONPATH": f"{tree}{os.pathsep}{tree / 'benchmarks'}"}

    def run(self, label: str, *command: object) -> tuple[float, float]:
        """The seconds, and the cores that were busy."""
        (folder := self.place / label).mkdir()
        cost = run(list(command), folder, JAX_COMPILATION_CACHE_DIR=str(folder / "compiled"), **self.environment)
        return cost.seconds, cost.cores

    def probe(self, name: str) -> Times:
        self.run(name, "python", "-P", Path(__file__).with_name("probes.py"), name, self.video)
        return json.loads((self.place / name / "times.json").read_text())

    def train(self, model: str, config: str) -> tuple[float, float]:
        return self.run(model, f"{model}-jax", "train", f"--config={config}", "--workdir=run")


def _first_ask(side: _Side) -> Times:
    return {
        f"The first ask, {kind}, s": side.run(kind, "dcl-jax", "ask", side.video, *words)[0]
        for kind, words in _ASKED.items()
    }


def _smoke(side: _Side) -> Times:
    return {f"{model}_small:smoke, s": side.train(model, f"{model}_small:smoke")[0] for model in ("dcl", "visa")}


def _train(side: _Side) -> Times:
    seconds, cores = side.train("dcl", "dcl_small")
    scores = json.loads((side.place / "dcl" / "run" / "results.json").read_text())["test"]["questions"]
    accuracies = {f"Its accuracy, {kind}, %": entry["per_question"] for kind, entry in scores.items()}
    return {"make train, minutes": seconds / 60, "Its busy cores": cores} | accuracies


# Each with its number of turns.
WORK: dict[str, tuple[Callable[[_Side], Times], int]] = {
    "executor": (lambda side: side.probe("executor"), 3),
    "video": (lambda side: side.probe("video"), 3),
    "ask": (_first_ask, 3),
    "visa": (lambda side: side.probe("visa"), 1),
    "smoke": (_smoke, 1),
    "train": (_train, 1),
}

if __name__ == "__main__":
    main()
