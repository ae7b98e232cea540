"""Writes the world of towers, with questions of the three forms in the paper's figure 4."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from dcl_jax.parser.templates.wordings import pick, the, things
from dcl_jax.perception.camera import Camera

from ..clevrer_layout import encode_video, trajectory, write_splits, write_video
from .physics import Tower, sample_tower
from .render import COLORS, Placement, render

_PLACES = {"top": "at the top", "middle": "in the middle", "bottom": "at the bottom"}


def generate(root: Path, videos: Mapping[str, int], seed: int) -> None:
    """Writes the videos that are missing. Each depends on the seed and its number alone.

    Args:
        root: A new folder, or one that holds this world already.
        videos: How many videos "train", "validation" and "test" should have.
        seed: The world's seed.
    """
    write_splits(root, videos, seed, {"world": "towers"}, write_tower)


def write_tower(root: Path, split: str, index: int, seed: int) -> None:
    rng = np.random.default_rng([seed, index])
    tower = sample_tower(rng)
    corners, count = Placement.sample(rng).corners(tower), len(tower.falls)
    colors, positions = rng.permutation(list(COLORS))[:count].tolist(), ["bottom", *["middle"] * (count - 2), "top"]
    blocks = [{"color": color, "position": position} for color, position in zip(colors, positions, strict=True)]
    questions = [
        {
            "question_id": number,
            "question": text,
            "question_type": "descriptive",
            "program": program.split(),
            "answer": answer,
        }
        for number, (text, program, answer) in enumerate(ask(blocks, tower.falls.tolist(), rng))
    ]
    annotation = _annotation(tower, corners.mean(2), blocks)
    write_video(root, split, index, encode_video(render(corners, colors, rng), count, rng), annotation, questions)


def ask(
    blocks: Sequence[Mapping[str, str]], falls: Sequence[bool], rng: np.random.Generator
) -> Iterator[tuple[str, str, str]]:
    """Each question, its program and its answer."""
    for position, place in _PLACES.items():
        if len(found := [block for block in blocks if block["position"] == position]) == 1:
            subject = pick(rng, (f"the block that is {place}", f"the {position} block"))
            program = f"{the({'position': position}).program} query_color"
            yield f"What is the color of {subject}?", program, found[0]["color"]
    fallen = [block["color"] for block, has_fallen in zip(blocks, falls, strict=True) if has_fallen]
    for color in (block["color"] for block in blocks):
        program = f"{things({'color': color}).program} null filter_falling exist"
        yield f"Are there any falling {color} objects?", program, "yes" if color in fallen else "no"
    yield "How many objects are falling?", "objects null filter_falling count", str(len(fallen))


def _annotation(
    tower: Tower, centers: Float[np.ndarray, "T N 3"], blocks: Sequence[Mapping[str, str]]
) -> dict[str, Any]:
    columns = {
        "location": centers.round(3).tolist(),
        "velocity": np.gradient(centers, axis=0).round(3).tolist(),
        "inside_camera_view": Camera().sees(centers, tower.side / 2).tolist(),
        "falling": tower.falling.tolist(),
    }
    return {
        "object_property": [{"object_id": index, **block} for index, block in enumerate(blocks)],
        "motion_trajectory": trajectory(columns, range(len(centers))),
        "collision": [],
    }
