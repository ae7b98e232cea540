"""Does a converted video give its original's objects and collisions?

python benchmarks/robustness.py VIDEO...
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from video_files import frames_of, write_video

import dcl_jax

TOLERANCE = 5  # Frames at 25 a second, as in table 2.
Summary = tuple[list[str], list[tuple[list[str], float]]]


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


def summary(model: "dcl_jax.Model", video: Path, rate: int = 25) -> Summary:
    description = model.describe(video)
    names = {item["id"]: "{color} {material} {shape}".format(**item) for item in description["objects"]}
    hits = [
        (sorted(names[i] for i in hit["object_ids"]), hit["frame_id"] * 25 / rate) for hit in description["collisions"]
    ]
    return sorted(names.values()), sorted(hits)


def agreement(one: Summary, other: Summary) -> tuple[bool, bool]:
    """Whether the objects are the same, and whether the collisions are."""
    close = (
        mine[0] == theirs[0] and abs(mine[1] - theirs[1]) <= TOLERANCE
        for mine, theirs in zip(one[1], other[1], strict=False)
    )
    return one[0] == other[0], len(one[1]) == len(other[1]) and all(close)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    model = dcl_jax.load()
    marks: dict[str, list[tuple[bool, bool]]] = {}
    for video in parser.parse_args().videos:
        original = summary(model, video)
        with tempfile.TemporaryDirectory() as folder:
            for name, path, rate in conversions(video, Path(folder)):
                same = agreement(original, converted := summary(model, path, rate))
                marks.setdefault(name, []).append(same)
                if not all(same):
                    print(f"{video.name}, {name}:\n  was {original}\n  now {converted}", flush=True)
    for name, rows in marks.items():
        objects, collisions = map(sum, zip(*rows, strict=True))
        print(f"{name}: of {len(rows)} videos, {objects} keep their objects and {collisions} their collisions")


if __name__ == "__main__":
    main()
