"""Prints each set's figures, and each video's mistakes."""

import argparse
import collections
import tempfile
from pathlib import Path

from robustness import agreement, summary

import dcl_jax
from dcl_visa.io.video import measure_video
from dcl_visa.runtime import configure_runtime

from .copies import copies
from .labels import PEOPLE, Counts, count_boxes, count_events, described, f1, videos_of

SETS = "hvcr", "tables", "pool", "people", "copies"


def score(model: "dcl_jax.Model", data: Path, name: str, tuning: bool) -> Counts:
    counts = Counts()
    for video in videos_of(data, name, tuning):
        if name == "pool":
            last = measure_video(video, 60)[1] - 1
            counts.update(count_boxes(video, described(model, video, objects="billiard ball"), last))
        else:
            counts.update(count_events(video, described(model, video)))
    return counts


def compare_copies(model: "dcl_jax.Model", videos: list[Path]) -> dict[str, list[bool]]:
    """For each kind of copy, whether each video's has the original's objects and collisions."""
    marks = collections.defaultdict(list)
    for video in videos:
        original = summary(model, video)
        with tempfile.TemporaryDirectory() as folder:
            for name, path, rate in copies(video, Path(folder)):
                try:
                    found = summary(model, path, rate)
                except dcl_jax.InputError as error:
                    found = [str(error)], []
                marks[name].append(is_same := all(agreement(original, found)))
                if not is_same:
                    print(f"{video.name}, {name}:\n  was {original}\n  now {found}", flush=True)
    return marks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders hvcr, tables, pool, videos and clevrer")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--tuning", action="store_true", help="score the files on which settings were chosen")
    parser.add_argument("--model")
    args = parser.parse_args()
    configure_runtime()
    model, lines = dcl_jax.load(args.model), []
    for name in args.sets:
        if name == "people":
            refused = sum(
                not described(model, args.data / "videos" / clip).keys() > {"objects", "collisions"} for clip in PEOPLE
            )
            lines.append(f"people: {refused} of {len(PEOPLE)} are refused")
        elif name == "copies":
            marks = compare_copies(model, sorted((args.data / "clevrer/videos").glob("*.mp4")))
            lines += [f"{kind}: {sum(same)} of {len(same)} are the same" for kind, same in marks.items()]
        else:
            counts = score(model, args.data, name, args.tuning)
            scores = [
                f"{kind} F1 {f1(counts, kind):.3f}"
                for kind in ("objects", "collisions", "boxes")
                if counts[f"{kind} labelled"]
            ]
            lines.append(f"{name}: {', '.join(scores)} {dict(counts)}")
    print("", *lines, sep="\n")


main()
