"""Time and peak memory of the commands at a usual size and at ten times that size, on generated data.

python benchmarks/scaling.py NEW_FOLDER [--raw-video VIDEO --raw-model DIR]
"""

import argparse
import itertools
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from speed.children import run
from tabulate import tabulate
from video_files import frames_of, rate_of, write_video

from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.data_prep.worlds.stories import generate as stories
from dcl_visa.io import files

Job = Callable[[Path, int], list[object]]  # Writes the input for a size in a folder, and gives the command.


def dcl_jobs(world: Path) -> dict[str, tuple[int, Job]]:
    generate(world, {"train": 4}, 0)
    videos, entries = sorted(world.rglob("*.mp4")), files.read_json(world / "questions" / "train.json")

    def copies(folder: Path, count: int) -> Path:
        named = [entries[n % 4] | {"scene_index": n, "video_filename": f"video_{n:05d}.mp4"} for n in range(count)]
        files.write_json(folder / "data" / "train.json", named)
        for entry, video in zip(named, itertools.cycle(videos)):
            os.link(video, folder / "data" / entry["video_filename"])
        return folder / "data"

    def check(folder: Path, count: int) -> list[object]:
        data = {"root": copies(folder, count), "cache": folder / "cache", "videos.validation": 0}
        return ["dcl-visa-data", "check", "--config=dcl_videos", *(f"--config.data.{k}={v}" for k, v in data.items())]

    def evaluate(folder: Path, count: int) -> list[object]:
        return ["dcl-jax", "evaluate", "--videos", copies(folder, count), "--questions", folder / "data" / "train.json"]

    def describe(folder: Path, length: int) -> list[object]:
        frames = list(frames_of(videos[0]))
        to_and_fro = itertools.islice(itertools.cycle(frames + frames[::-1]), length)
        return ["dcl-jax", "describe", write_video(folder / "video.mp4", to_and_fro)]

    return {
        "DCL check, videos": (20, check),
        "DCL evaluate, videos": (20, evaluate),
        "DCL describe, frames": (128, describe),
    }


def visa_jobs(workdir: Path) -> dict[str, tuple[int, Job]]:
    def train(folder: Path, count: int) -> list[object]:
        stories.generate(folder / "data", count, count // 20, 0)
        data: dict[str, object] = {"root": folder / "data", "cache": folder / "cache"}
        data |= {"options.training_videos": count, "options.test_videos": count // 20}
        overrides = (f"--config.data.{name}={value}" for name, value in data.items())
        return ["visa-jax", "train", "--config=visa_small:smoke", f"--workdir={workdir}{count}", *overrides]

    def ground(folder: Path, seconds: int) -> list[object]:
        np.save(folder / "video", np.random.default_rng(0).normal(size=(seconds, stories.WIDTH)))
        options = ["--model", f"{workdir}400", "--duration", seconds, "--cache", folder / "cache"]
        return ["visa-jax", "ground", folder / "video.npy", "A woman opens the door", *options]

    return {"VISA train and evaluate, videos": (400, train), "VISA ground in features, seconds": (32, ground)}


def raw_video_job(video: Path, model: Path) -> Job:
    def ground(folder: Path, seconds: int) -> list[object]:
        clip = write_video(folder / "video.mp4", frames_of(video, 0, seconds), rate_of(video))
        return ["visa-jax", "ground", clip, "The room is empty", "--model", model, "--cache", folder / "cache"]

    return ground


def _absolute(text: str) -> Path:
    """Each command runs in a folder of its own."""
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=_absolute)
    parser.add_argument("--raw-video", type=_absolute, help="of at least 130 seconds")
    parser.add_argument("--raw-model", type=_absolute, help="a VISA that was trained on raw videos")
    args, rows = parser.parse_args(), []
    jobs = dcl_jobs(args.folder / "world") | visa_jobs(args.folder / "run")
    if args.raw_video:
        jobs["VISA ground in a video, seconds"] = 13, raw_video_job(args.raw_video, args.raw_model)
    for number, (name, (usual, job)) in enumerate(jobs.items()):
        costs = []
        for size in (usual, 10 * usual):
            (folder := args.folder / f"{number}_{size}").mkdir()
            # With a shared cache, only the first size would pay for compiling.
            costs.append(run(job(folder, size), folder, JAX_COMPILATION_CACHE_DIR=str(folder / "compiled")))
        (seconds, memory, _), (more_seconds, more_memory, _) = costs
        rows.append([name, usual, seconds, memory, more_seconds / seconds, more_memory / memory])
        print(*rows[-1], file=sys.stderr, flush=True)
    print(tabulate(rows, ["job", "usual size", "seconds", "GB", "time at 10x", "memory at 10x"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
