"""Measures generated worlds and real scene files in the same way, to show that the world is no easier."""

import argparse
import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from etils import epath
from jaxtyping import Float
from tabulate import tabulate
from tqdm import tqdm

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.perception.camera import Camera
from dcl_jax.programs.interpreter import interpret
from dcl_visa.data_prep.worlds.clevrer.ground_truth import facts_of
from dcl_visa.data_prep.worlds.clevrer.questions import QuestionCounts, ask_about
from dcl_visa.data_prep.worlds.clevrer.simulation import OBSERVED_FRAMES, RADIUS, Collision, centers
from dcl_visa.data_prep.worlds.clevrer.world import World, sample_world
from dcl_visa.errors import InputError
from dcl_visa.io.files import PathLike, read_json

STRIDE = 5  # Frames between the samples of a scene file.
GRID_PIXELS = 3.2  # Pixels in a unit of a scene file's grid.
MOVING_PIXELS = 0.32  # A frame. Above the jitter of estimated tracks.
BORDER_PIXELS = 20  # Nearer the edge an object is cut off, and its mask's centroid is not its centre.
NEAR_DISTANCE = 0.7  # Between centres on the ground; bodies touch at 0.4 to 0.57.
OVERLAP_PIXELS = 38  # The median width of an object.


@dataclasses.dataclass(frozen=True)
class Tracks:
    """What a scene file tells of a video."""

    pixels: Float[np.ndarray, "K N 2"]  # NaN out of view.
    collisions: tuple[Collision, ...]


def compare_with_scenes(folder: PathLike, count: int, seed: int) -> dict[str, Any]:
    """Measures real scenes and generated worlds alike.

    Args:
        folder: Holds the real sim_*.json files.
        count: How many worlds to generate.
        seed: Their seed.

    Returns:
        Under `measures`, each one's `real` and `generated` value and their `ratio`; and `counterfactual_from_observed`.
    """
    if count < 1:
        raise InputError(f"A count of {count} leaves nothing to measure. Generate at least one world.")
    paths = sorted(epath.Path(folder).glob("sim_*.json*"))
    if not paths:
        raise InputError(f"{folder} holds no sim_*.json file. Give a folder of scene files.")
    real = measure([read_tracks(path) for path in paths])
    rng = np.random.default_rng(seed)
    worlds = [sample_world(rng) for _ in tqdm(range(count), desc="worlds", disable=None)]
    generated = measure([tracks_of(world) for world in worlds])
    return {
        "real_scenes": len(paths),
        "generated_worlds": count,
        "measures": {
            name: {"real": value, "generated": generated[name], "ratio": _ratio(generated[name], value)}
            for name, value in real.items()
        },
        "counterfactual_from_observed": counterfactual_from_observed(worlds, rng),
    }


def _ratio(generated: float | None, real: float | None) -> float | None:
    return generated / real if real and generated is not None else None


def counterfactual_from_observed(worlds: Iterable[World], rng: np.random.Generator) -> float | None:
    """The percentage of counterfactual questions got wholly right by supposing that a removal changes nothing else."""
    is_right = []
    for world in worlds:
        observed = {(first, second) for _, first, second in world.run.observed_collisions}
        facts = dataclasses.replace(facts_of(world), counterfactual=dict.fromkeys(range(len(world.bodies)), observed))
        for question in ask_about(world, rng, QuestionCounts(descriptive=0, explanatory=0, predictive=0)):
            programs = [choice["program"] + question["program"] for choice in question["choices"]]
            guesses = [interpret(program, facts, clevrer_vocabulary()).answer == "yes" for program in programs]
            is_right.append(guesses == [choice["answer"] == "correct" for choice in question["choices"]])
    return 100 * float(np.mean(is_right)) if is_right else None


def tracks_of(world: World) -> Tracks:
    samples = slice(0, OBSERVED_FRAMES, STRIDE)
    pixels = Camera().project(centers(world.run.positions[samples]))
    return Tracks(np.where(world.run.visible[samples, :, None], pixels, np.nan), world.run.observed_collisions)


def read_tracks(path: PathLike) -> Tracks:
    def identity(item: dict[str, str]) -> tuple[str, ...]:
        return tuple(item[name].lower() for name in ("color", "material", "shape"))

    scene = read_json(path)
    try:
        slots = {identity(item): slot for slot, item in enumerate(scene["objects"])}
        (factual,) = (run for run in scene["predictions"] if int(run["what_if"]) == -1)
        samples = [sample for sample in factual["trajectory"] if int(sample["frame_index"]) < OBSERVED_FRAMES]
        pixels = np.full((len(samples), len(scene["objects"]), 2), np.nan)
        for row, sample in zip(pixels, samples, strict=True):
            for item in sample["objects"]:
                row[slots[identity(item)]] = float(item["y"]), float(item["x"])  # The file's x is the image row.
        collisions = [
            Collision(int(event["frame"]), *sorted(slots[identity(item)] for item in event["objects"]))
            for event in factual["collisions"]
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a scene file ({error!r}). Mend it, or move it out of the folder.") from None
    return Tracks(GRID_PIXELS * pixels, tuple(event for event in collisions if event.frame < OBSERVED_FRAMES))


def measure(videos: Sequence[Tracks]) -> dict[str, float | None]:
    """Counts are means per video. The rest pool all videos, and are None where nothing occurs."""
    observations = [_observe(video) for video in videos]

    def pooled(name: str) -> np.ndarray:
        return np.concatenate([np.ravel(video[name]) for video in observations])

    counts = ("objects", "collisions", "entries", "exits", "near_misses")
    shares = ("moving_share", "overlapping_share")
    spreads = ("speed", "x", "y", "collision_frame", "entry_frame")
    results: dict[str, float | None] = {}
    for name in counts + shares:
        results[name] = float(values.mean()) if len(values := pooled(name)) else None
    for name, (label, level) in itertools.product(spreads, {"p10": 10, "median": 50, "p90": 90}.items()):
        results[f"{name}_{label}"] = float(np.percentile(values, level)) if len(values := pooled(name)) else None
    return results


def _observe(video: Tracks) -> dict[str, Any]:
    camera = Camera()
    visible = ~np.isnan(video.pixels[..., 0])
    is_whole = np.all(np.abs(video.pixels - camera.size / 2) < camera.size / 2 - BORDER_PIXELS, axis=-1)
    pixels = np.where(is_whole[..., None], video.pixels, np.nan)
    speeds = np.linalg.norm(np.diff(pixels, axis=0), axis=-1)[is_whole[1:] & is_whole[:-1]] / STRIDE
    entry_samples, _ = np.nonzero(visible[1:] & ~visible[:-1])
    near = np.triu(np.any(_distances(camera.lift(pixels, RADIUS)) < NEAR_DISTANCE, axis=0), 1)
    for _, first, second in video.collisions:
        near[first, second] = False
    return {
        "objects": visible.shape[1],
        "collisions": len(video.collisions),
        "entries": len(entry_samples),
        "exits": np.sum(visible[:-1] & ~visible[1:]),
        "near_misses": near.sum(),
        "moving_share": speeds > MOVING_PIXELS,
        "overlapping_share": np.sum(_distances(pixels) < OVERLAP_PIXELS, axis=-1)[is_whole] > 1,
        "speed": speeds[speeds > MOVING_PIXELS],
        "x": pixels[is_whole, 0],
        "y": pixels[is_whole, 1],
        "collision_frame": [collision.frame for collision in video.collisions],
        "entry_frame": STRIDE * (entry_samples + 1),
    }


def _distances(points: Float[np.ndarray, "K N F"]) -> Float[np.ndarray, "K N N"]:
    return np.linalg.norm(points[:, :, None] - points[:, None], axis=-1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes")
    comparison = compare_with_scenes(parser.parse_args().scenes, count=500, seed=0)
    rows = [{"measure": name, **values} for name, values in comparison["measures"].items()]
    rows.append({"measure": "counterfactual_from_observed", "generated": comparison["counterfactual_from_observed"]})
    print(tabulate(rows, "keys", floatfmt=".2f"))
