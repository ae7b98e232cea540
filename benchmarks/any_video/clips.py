"""Makes the videos and the annotations of one half from Intel's sample videos."""

import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps
from video_files import write_video

from dcl_visa.io import files
from dcl_visa.io.video import frames_at

_ROOM, _BOTTLES, _FRUIT = "one-by-one-person-detection.mp4", "bottle-detection.mp4", "fruit-and-vegetable-detection.gif"
CLIPS: dict[str, dict[str, tuple[str, float, float]]] = {  # Each with its source, and its start and end there.
    "tuning": {
        "cardigan": (_ROOM, 0, 21),
        "apple": (_FRUIT, 0, 3.4),
        "jacket": (_ROOM, 21, 47),
        "classroom": ("classroom.gif", 0, 3),
        "bottles_a": (_BOTTLES, 0, 20),
        "bolt": ("bolt-multi-size-detection.gif", 0, 2.4),
        "shirt": (_ROOM, 73, 90),
    },
    "held_out": {
        "blonde": (_ROOM, 47, 73),
        "cauliflower": (_FRUIT, 3.4, 6.7),
        "sweater": (_ROOM, 90, 121),
        "store": ("store-aisle-detection.gif", 0, 4.4),
        "bottles_b": (_BOTTLES, 20, 39.8),
        "hall": ("people-detection.gif", 0, 1.9),
        "jeans": (_ROOM, 121, 139),
    },
}
SHIFT = 7  # Seconds of other footage.
_RATE, _SIZE = 10, (640, 360)


class Label(NamedTuple):
    clip: str
    sentence: str
    windows: list[list[float]]
    distinct: bool  # No other clip of its half shows this.


def labels(half: str) -> list[Label]:
    rows = (row for row in _table("moments.csv") if row["clip"] in CLIPS[half])
    groups = itertools.groupby(rows, lambda row: (row["clip"], row["sentence"], row["distinct"] == "yes"))
    return [
        Label(clip, sentence, [[float(row["start"]), float(row["end"])] for row in group], distinct)
        for (clip, sentence, distinct), group in groups
    ]


def unrelated(half: str) -> list[str]:
    """Things that no clip shows, and nonsense."""
    return [row["sentence"] for row in _table("unrelated.csv") if row["half"] == half]


def seconds(half: str, clip: str) -> float:
    _, start, end = CLIPS[half][clip]
    return round(end - start, 1)


def long_clips(half: str) -> list[str]:
    return [clip for clip in CLIPS[half] if seconds(half, clip) > SHIFT]


def make(sources: Path, half: str, folder: Path) -> Path:
    """Writes whole/clips, whole/spliced, shifted, twice and moments.jsonl, once. Gives the half's folder."""
    if ((folder := folder / half) / "moments.jsonl").exists():
        return folder
    frames = {clip: list(_frames(sources / name, start, end)) for clip, (name, start, end) in CLIPS[half].items()}
    names, queries = list(frames), [_query(label, label.clip, 0) for label in labels(half)]
    for clip in names:
        write_video(folder / "whole/clips" / f"{clip}.mp4", frames[clip], _RATE)
    for name, order in {"forwards": names, "backwards": names[::-1]}.items():
        write_video(
            folder / "whole/spliced" / f"{name}.mp4", (frame for clip in order for frame in frames[clip]), _RATE
        )
        starts = dict(
            zip(order, itertools.accumulate((len(frames[x]) / _RATE for x in order), initial=0), strict=False)
        )
        queries += [_query(label, name, starts[label.clip]) for label in labels(half) if label.distinct]
    short = [frame for clip in names if clip not in long_clips(half) for frame in frames[clip]]
    for clip in long_clips(half):
        other = short[: SHIFT * _RATE]
        write_video(folder / "shifted" / f"{clip}.mp4", other + frames[clip], _RATE)
        write_video(folder / "twice" / f"{clip}.mp4", frames[clip] + other + frames[clip], _RATE)
    files.write_json_lines(folder / "moments.jsonl", (query | {"qid": qid} for qid, query in enumerate(queries)))
    return folder


def _query(label: Label, video: str, offset: float) -> dict[str, Any]:
    return {"vid": video, "query": label.sentence, "relevant_windows": (np.array(label.windows) + offset).tolist()}


def _frames(path: Path, start: float, end: float) -> Iterator[Image.Image]:
    times = start + (np.arange(round((end - start) * _RATE)) + 0.5) / _RATE
    for pixels in frames_at(path, times.tolist(), lambda size: size, np.inf, _RATE):
        yield ImageOps.pad(Image.fromarray(pixels), _SIZE)


def _table(name: str) -> Iterable[dict[str, str]]:
    return csv.DictReader(Path(__file__).with_name(name).read_text().splitlines())
