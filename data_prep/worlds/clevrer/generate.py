"""Writes the generated world, one video to a job."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.proposals import mask_box
from dcl_jax.perception.camera import Camera
from dcl_visa.errors import InputError
from dcl_visa.io import files

from ..clevrer_layout import Masks, encode_video, write_splits, write_video
from .questions import QuestionCounts, ask_about
from .records import annotation, hidden_truth
from .render import albedo_of, render
from .simulation import OBSERVED_FRAMES
from .world import World, sample_world

# Questions cost little next to pixels, so a training video gets many. The other splits have CLEVRER's counts.
TRAINING_QUESTIONS = QuestionCounts(descriptive=100, explanatory=15, predictive=2, counterfactual=6, attribute=6)


def generate(root: Path, videos: Mapping[str, int], seed: int, vocabulary: Vocabulary | None = None) -> None:
    """Writes the videos that are missing. Each depends on the seed and its number alone.

    Args:
        root: A new folder, or one that holds this world already.
        videos: How many videos "train", "validation" and "test" should have.
        seed: The world's seed.
        vocabulary: CLEVRER's concepts, which it may extend with colours.
    """
    clevrer = clevrer_vocabulary()
    vocabulary = vocabulary or clevrer
    if len({(each.attribute_names, each.attributes[1:], each.motions) for each in (vocabulary, clevrer)}) > 1:
        raise InputError("The generated world can show new colours, and no other new concept. Give your own videos.")
    colors = {color: albedo_of(color) for color in dict(vocabulary.attributes)["color"]}
    marker = {"world": "clevrer"} | ({} if vocabulary.attributes == clevrer.attributes else {"colors": list(colors)})
    write_splits(root, videos, seed, marker, functools.partial(write_scene, vocabulary=vocabulary))


def write_scene(root: Path, split: str, index: int, seed: int, vocabulary: Vocabulary | None = None) -> None:
    """Simulates, renders and asks about one video."""
    physics_rng, camera_rng, question_rng = np.random.default_rng([seed, index]).spawn(3)
    world = sample_world(physics_rng, vocabulary)
    positions, angles = world.run.positions[:OBSERVED_FRAMES], world.run.angles[:OBSERVED_FRAMES]
    frames = render(world.bodies, positions, angles, camera_rng, Camera())
    encoded = encode_video(frames, len(world.bodies), camera_rng)
    truth = hidden_truth(world) | {"boxes": _true_boxes(world, encoded[1])}
    files.write_json(root / f"truth/truth_{index:05d}.json", truth, indent=None)
    questions = ask_about(world, question_rng, TRAINING_QUESTIONS if split == "train" else QuestionCounts())
    write_video(root, split, index, encoded, annotation(world, index), questions)


def _true_boxes(world: World, masks: Masks) -> list[Any]:
    """Gives each body's box in each frame, as fractions of the image, and zeros where it is not seen."""
    boxes = np.zeros((len(world.bodies), len(masks), 4))
    for frame, seen in enumerate(masks):
        for body, mask in seen.items():
            boxes[body, frame] = mask_box(mask)
    return boxes.round(4).tolist()
