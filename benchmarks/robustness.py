"""Does a converted or edited video give its original's objects and events?

python benchmarks/robustness.py [--edits] [--model DIR] VIDEO...
"""

import argparse
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from video_files import dissolved, filtered, frames_of, title_card, write_video

import dcl_jax

TOLERANCE = 5  # Frames at 25 a second, as in table 2.
EVENTS = "collisions", "entries", "exits"
FILTERS = {  # FFmpeg's, with the frame rate that they give and the frames by which they delay the picture.
    "fade in": ("fade=in:0:12", 25, 0),
    "white fades": ("fade=in:0:10:color=white,fade=out:118:10:color=white", 25, 0),
    "leader and trailer": ("tpad=start=5:stop=20:color=black", 25, 5),
    "border": ("scale=468:312,pad=480:320:6:4", 25, 0),
    "hairline": ("drawbox=t=1:c=red", 25, 0),
    "side bars": ("pad=570:320:45:0", 25, 0),
    "gray letterbox": ("pad=480:400:0:40:gray", 25, 0),
    "10 a second": ("fps=10", 10, 0),
    "repeated frames": ("fps=12,fps=30", 30, 0),
}
Description = dict[str, list[Any]]
Events = list[tuple[list[str], float]]  # Who takes part, and the frame at 25 a second.
Summary = tuple[list[str], Events]


class Edited(NamedTuple):
    name: str
    path: Path
    rate: int
    parts: list[tuple[Path, int]]  # The clips in it, each with the frame at which it starts.


def conversions(video: Path, folder: Path) -> Iterator[tuple[str, Path, int]]:
    """Each one's name, path and frame rate."""
    frames = list(frames_of(video))
    for name, size in {"enlarged": (720, 480), "reduced": (360, 240)}.items():
        yield name, write_video(folder / f"{name}.mp4", (frame.resize(size) for frame in frames)), 25
    yield "re-encoded", write_video(folder / "again.mkv", frames), 25
    repeated = (frames[tick * 25 // 30] for tick in range(len(frames) * 30 // 25))
    yield "30 a second", write_video(folder / "thirty.mp4", repeated, 30), 30
    turned = (frame.transpose(Image.Transpose.ROTATE_270) for frame in frames)
    yield "rotated", write_video(folder / "turned.mov", turned, rotation=90), 25
    (folder / "frames").mkdir(exist_ok=True)
    for number, frame in enumerate(frames, 1):
        frame.save(folder / "frames" / f"{number}.jpg")
    yield "JPEG frames", folder / "frames", 25


def summary(model: "dcl_jax.Model", video: Path, rate: float = 25) -> Summary:
    description = model.describe(video)
    return sorted(_names(description).values()), _events(description, "collisions", rate)


def agreement(one: Summary, other: Summary) -> tuple[bool, bool]:
    """Whether the objects are the same, and whether the collisions are."""
    return one[0] == other[0], _are_close(one[1], other[1])


def _names(description: Description) -> dict[int, str]:
    return {item["id"]: "{color} {material} {shape}".format(**item) for item in description["objects"]}


def _events(description: Description, kind: str, rate: float) -> Events:
    names = _names(description)
    return sorted(
        (sorted(names[id_] for id_ in event.get("object_ids") or [event["object_id"]]), event["frame_id"] * 25 / rate)
        for event in description[kind]
    )


def _are_close(one: Events, other: Events) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(a[0] == b[0] and abs(a[1] - b[1]) <= TOLERANCE for a, b in pairs)


def edits(video: Path, other: Path, folder: Path) -> Iterator[Edited]:
    """The video as an editor may save it. `other` is the clip that it is joined to."""
    frames, more = list(frames_of(video)), list(frames_of(other))
    count, card = len(frames), title_card(frames[0].size)
    for name, (filters, rate, delay) in FILTERS.items():
        yield Edited(name, write_video(folder / f"{name}.mp4", filtered(frames, filters), rate), rate, [(video, delay)])
    for name, (edited, parts) in {
        "title card": ([card] * 50 + frames + [card] * 25, [(video, 50)]),
        "dissolve from a title": (dissolved([card] * 40, frames, 10), [(video, 30)]),
        "joined": (frames + more, [(video, 0), (other, count)]),
        "looped": (frames + frames, [(video, 0), (video, count)]),
        "dissolve between clips": (dissolved(frames, more, 10), [(video, 0), (other, count - 10)]),
    }.items():
        yield Edited(name, write_video(folder / f"{name}.mp4", edited), 25, parts)


def edit_agreement(describe: Callable[[Path], Description], edited: Edited) -> dict[str, bool]:
    """Whether its objects, its events of each kind and its cuts are those of its parts."""
    found, parts = describe(edited.path), [(describe(path), delay) for path, delay in edited.parts]
    objects = sorted(name for part, _ in parts for name in _names(part).values())
    marks = {"objects": sorted(_names(found).values()) == objects}
    for kind in EVENTS:
        expected = sorted((who, frame + delay) for part, delay in parts for who, frame in _events(part, kind, 25))
        marks[kind] = _are_close(expected, _events(found, kind, edited.rate))
    starts = [delay for _, delay in parts[1:]]
    near = (0 <= cut - start <= 2 * TOLERANCE for cut, start in zip(found["cuts"], starts, strict=False))
    return marks | {"cuts": len(found["cuts"]) == len(starts) and all(near)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--edits", action="store_true", help="try an editor's changes, in place of the conversions")
    parser.add_argument("--model", help="a model folder; by default the packaged model")
    args = parser.parse_args()
    describe = functools.cache(dcl_jax.load(args.model).describe)
    marks: dict[str, list[dict[str, bool]]] = {}
    for video, other in zip(args.videos, args.videos[1:] + args.videos[:1], strict=True):
        with tempfile.TemporaryDirectory() as folder:
            converted = (Edited(*row, [(video, 0)]) for row in conversions(video, Path(folder)))
            for edited in edits(video, other, Path(folder)) if args.edits else converted:
                marks.setdefault(edited.name, []).append(same := edit_agreement(describe, edited))
                for kind in (kind for kind in same if not same[kind]):
                    was, now = [describe(path)[kind] for path, _ in edited.parts], describe(edited.path)[kind]
                    print(f"{video.name}, {edited.name}, {kind}:\n  was {was}\n  now {now}", flush=True)
    for name, rows in marks.items():
        counts = ", ".join(f"{kind} {sum(row[kind] for row in rows)}" for kind in rows[0])
        print(f"{name}: of {len(rows)} videos, so many keep their {counts}")


if __name__ == "__main__":
    main()
