"""Writes the varied world, one video to a job."""

import dataclasses
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import find_objects

from dcl_jax.perception.camera import Camera
from dcl_visa.io import files

from ..clevrer.generate import TRAINING_QUESTIONS
from ..clevrer.questions import QuestionCounts, ask_about
from ..clevrer.render import render as render_clevrer
from ..clevrer.simulation import OBSERVED_FRAMES
from ..clevrer.world import World, sample_world
from ..clevrer_layout import FRAME_RATE, MIN_MASK_PIXELS, RenderedFrame, encode_frames, write_questions, write_splits
from .faults import with_faults
from .paints import UNNAMED, VOCABULARY
from .render import render
from .staging import sample_stage, stage_scene
from .surfaces import sample_surface

# A short video shows new looks at a fifth of the cost, and a long one teaches motion and collisions.
_KINDS = {"clevrer": 0.17, "long": 0.43, "short": 0.4}
_SHORT_SECONDS = 0.6
_QUESTIONS = {
    "long": QuestionCounts(descriptive=70, explanatory=10, predictive=0, counterfactual=0, attribute=25),
    "short": QuestionCounts(descriptive=20, explanatory=0, predictive=0, counterfactual=0, attribute=50),
}
_UNNAMED = re.compile("|".join(itertools.chain(*UNNAMED.values())))


def generate(root: Path, videos: Mapping[str, int], seed: int) -> None:
    """Writes the videos that are missing. Each depends on the seed and its number alone.

    Args:
        root: A new folder, or one that holds this world already.
        videos: How many videos "train", "validation" and "test" should have.
        seed: The world's seed.
    """
    write_splits(root, videos, seed, {"world": "varied"}, write_scene)


def write_scene(root: Path, split: str, index: int, seed: int) -> None:
    """Simulates, renders and asks about one video."""
    rng = np.random.default_rng([seed, index, 1])  # The 1 keeps it apart from the same number in the other world.
    kind = rng.choice(list(_KINDS), p=list(_KINDS.values()))
    if kind == "clevrer":
        world, fps, counts = sample_world(rng), FRAME_RATE, TRAINING_QUESTIONS
        poses = world.run.positions[:OBSERVED_FRAMES], world.run.angles[:OBSERVED_FRAMES]
        camera = Camera()
        frames = render_clevrer(world.bodies, *poses, rng, camera)
    else:
        stage = sample_stage(rng, _SHORT_SECONDS if kind == "short" else rng.uniform(1.5, 3.2))
        bodies, radii, run = stage_scene(rng, stage)
        world, fps, counts, camera = (
            World(tuple(bodies), run, (), VOCABULARY),
            stage.fps,
            _QUESTIONS[kind],
            stage.camera,
        )
        frames = render(rng, stage, bodies, radii, run, sample_surface(rng, stage))
        if len({collision[1:] for collision in run.collisions}) < len(run.collisions):
            counts = dataclasses.replace(counts, explanatory=0)  # "The collision between" a pair must be one.
    if kind != "clevrer" or rng.random() < 0.4:
        frames = with_faults(rng, frames, (camera.width, camera.height), world.run.observed, fps)
    rows: list[str] = []
    video = encode_frames(_noting_boxes(frames, rows), fps, int(rng.integers(15, 24 if kind == "clevrer" else 31)))
    files.write_bytes(root / "videos" / split / f"video_{index:05d}.mp4", video)
    files.write_bytes(root / "boxes" / f"video_{index:05d}.txt", "".join(rows).encode())
    write_questions(root, index, _answerable(ask_about(world, rng, counts)))


def _noting_boxes(frames: Iterable[RenderedFrame], rows: list[str]) -> Iterator[np.ndarray]:
    """Passes the pixels on, and adds a row of MOT text, with no id, for what each frame shows of each body."""
    for number, (frame, segmentation) in enumerate(frames, 1):
        for body, found in enumerate(find_objects(segmentation), 1):
            if found and np.count_nonzero(segmentation[found] == body) >= MIN_MASK_PIXELS:
                down, across = found
                sides = f"{across.stop - across.start},{down.stop - down.start}"
                rows.append(f"{number},-1,{across.start},{down.start},{sides},1\n")
        yield frame


def _answerable(questions: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [question for question in questions if not _UNNAMED.search(json.dumps(question))]
