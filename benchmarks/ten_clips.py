"""Makes the folder of the walk-through: ten clips of two of Intel's sample videos, with the tables in examples/moments.

python benchmarks/ten_clips.py FOLDER_OF_THE_TWO_VIDEOS data/videos
"""

import argparse
import itertools
import shutil
from pathlib import Path

from video_files import frames_of, rate_of, write_video

CUTS = {  # In seconds.
    "room": ("one-by-one-person-detection.mp4", (0, 21, 47, 73, 90, 121, 139)),
    "bottles": ("bottle-detection.mp4", (0, 10, 20, 30, 39.8)),
}


def cut_clips(videos: Path, out: Path) -> None:
    shutil.copytree(Path(__file__).parents[1] / "examples" / "moments", out, dirs_exist_ok=True)
    for stem, (name, times) in CUTS.items():
        for number, (start, end) in enumerate(itertools.pairwise(times), 1):
            write_video(out / f"{stem}_{number}.mp4", frames_of(videos / name, start, end), rate_of(videos / name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path)
    parser.add_argument("out", type=Path)
    cut_clips(**vars(parser.parse_args()))
