"""Scores the packaged model on one half: PYTHONPATH=benchmarks python -m any_video FOLDER_OF_INTEL_S_VIDEOS OUT."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tabulate import tabulate

import visa_jax
from any_video import clips
from dcl_visa.runtime import configure_runtime

Row = tuple[str, float, int]  # What is measured, its value in percent, and the number of cases.


def measures(model: visa_jax.Model, folder: Path, half: str) -> Iterator[Row]:
    scores = visa_jax.evaluate(model, folder / "moments.jsonl", videos=folder / "whole")
    yield "mIoU", scores["miou"], scores["count"]
    yield "mIoU of the whole video as the answer", scores["constant"]["miou"], scores["count"]

    labels, videos = (
        clips.labels(half),
        {clip: model.encode(folder / "whole/clips" / f"{clip}.mp4") for clip in clips.CLIPS[half]},
    )
    true = [model.ground(videos[label.clip], label.sentence) for label in labels]
    false = [model.ground(video, sentence) for video in videos.values() for sentence in clips.unrelated(half)]
    yield _share("True sentences found", [result["found"] for result in true])
    yield _share("Unrelated sentences not found", [not result["found"] for result in false])
    cases = [
        (moment["score"], _shows(moment, windows))
        for result, windows in [
            *zip(true, (label.windows for label in labels), strict=True),
            *((x, []) for x in false[::20]),
        ]
        for moment in result["moments"][:3]
    ]
    yield "Calibration error of the first three scores", _calibration_error(np.array(cases)), len(cases)

    index = model.index(folder / "whole/clips", index=folder / "index")
    firsts = [(model.retrieve(index, label.sentence, 1)[0], label) for label in labels if label.distinct]
    yield _share("The right video first", [first["video"] == f"{label.clip}.mp4" for first, label in firsts])
    yield from _moved(model, folder, half)


def _moved(model: visa_jax.Model, folder: Path, half: str) -> Iterator[Row]:
    """An answer is judged against the model's own answer for the plain clip, right or wrong."""
    shifted, twice = [], []
    for label in clips.labels(half):
        if label.clip in clips.long_clips(half):
            plain, later, both = (
                np.array([[moment["start"], moment["end"]] for moment in result["moments"]])
                for kind in ("whole/clips", "shifted", "twice")
                for result in [model.ground(folder / kind / f"{label.clip}.mp4", label.sentence)]
            )
            shifted.append(abs(later[0] - clips.SHIFT - plain[0]).max() <= 1)
            again = plain[0] + clips.seconds(half, label.clip) + clips.SHIFT
            if len(label.windows) == 1:
                twice.append(
                    all(max(_iou(moment, wanted) for moment in both[:2]) >= 0.5 for wanted in (plain[0], again))
                )
    yield _share(f"After {clips.SHIFT} s of other footage, the answer moves by that, within 1 s", shifted)
    yield _share("The clip twice: both among the first two moments", twice)


def _share(name: str, cases: list[bool]) -> Row:
    return name, 100 * float(np.mean(cases)), len(cases)


def _iou(one: np.ndarray, other: np.ndarray) -> float:
    return max(min(one[1], other[1]) - max(one[0], other[0]), 0) / (max(one[1], other[1]) - min(one[0], other[0]))


def _shows(moment: dict[str, float], windows: list[list[float]]) -> bool:
    """At least half of the moment, or of a labelled one, lies in the other."""
    shared = [min(end, moment["end"]) - max(start, moment["start"]) for start, end in windows]
    lengths = [min(end - start, moment["end"] - moment["start"]) for start, end in windows]
    return any(part >= length / 2 for part, length in zip(shared, lengths, strict=True))


def _calibration_error(cases: np.ndarray) -> float:
    """The mean gap between the scores and the truth, over five bins of scores."""
    gaps = np.bincount(np.minimum(5 * cases[:, 0], 4).astype(int), cases[:, 0] - cases[:, 1])
    return 100 * float(abs(gaps).sum()) / len(cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--half", choices=clips.CLIPS, default="held_out")
    parser.add_argument("--model")
    args = parser.parse_args()
    configure_runtime()
    rows = measures(visa_jax.load(args.model), clips.make(args.videos, args.half, args.out), args.half)
    print(tabulate(rows, ["", "%", "cases"], "github", floatfmt=".1f"))
