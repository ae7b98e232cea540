"""Measures how well the dynamics' probabilities are calibrated, over all pairs of objects."""

import argparse
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from tabulate import tabulate

import dcl_jax
from dcl_jax.data.layout import FIRST_INDEX, numbered
from dcl_jax.data.scenes import find_scene_files
from dcl_jax.evaluation.perception import match_objects
from dcl_jax.facts import EventKind
from dcl_jax.model import Model
from dcl_jax.scene import Scene
from dcl_visa.errors import InputError
from dcl_visa.io.catalog import VIDEO_SUFFIXES, walk
from dcl_visa.io.files import read_json

EDGES = (0, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1)
Case = tuple[str, float, bool]  # The kind of event, its probability, and whether it happens.


def collisions_after(scene: Scene, end: int) -> dict[frozenset[int], float]:
    events = scene.events
    later = (events.kinds == EventKind.COLLISION) & (events.frames > end)
    return dict(zip(map(frozenset, events.objects[later].tolist()), expit(events.logits[later]).tolist(), strict=True))


def ended_at(scene: Scene, end: int) -> Scene:
    """The dynamics take any later event for an earlier prediction, and drop it."""
    events = scene.events
    return scene.replace(
        **{name: getattr(scene, name)[:, : end + 1] for name in ("centers", "visible", "motion")},
        events=events.replace(frames=np.where(events.kinds == EventKind.END, end, events.frames)),
    )


def hidden_frames(model: Model, paths: Sequence[Path], ends: Sequence[int]) -> Iterator[Case]:
    """Leaves a scene out if an object that is not yet seen collides later: a whole video shows them all."""
    for path, end in itertools.product(paths, ends):
        scene = model.encode(path).scene
        last = scene.visible.shape[1] - 1
        if not 0 < end < last or end % 5:  # Any other frame of a sim file is interpolated from a later one.
            raise InputError(f"{path} cannot be ended at frame {end}. Give a multiple of 5 between 0 and {last}.")
        truth = collisions_after(scene, end)
        if not all(scene.visible[slot, : end + 1].any() for pair in truth for slot in pair):
            continue
        config = dataclasses.replace(model.dynamics.config, future_frames=last - end)
        predicted = dataclasses.replace(model.dynamics, config=config)(ended_at(scene, end))
        yield from (("future", chance, pair in truth) for pair, chance in collisions_after(predicted, end).items())


def generated_videos(model: Model, world: Path, split: str, files: slice) -> Iterator[Case]:
    """An event of an object that perception missed has the probability 0."""
    annotations, truths = find_scene_files(world / "annotations"), numbered(walk(world), "truth")
    for index, path in sorted(numbered(walk(world / "videos" / split), "video", VIDEO_SUFFIXES).items())[files]:
        video, labels = model.encode(path), model.encode(annotations[index]).scene
        scene = video.scene
        slots = match_objects(np.asarray(scene.centers), np.asarray(scene.visible & scene.present[:, None]), labels)
        predicted, truth = model.dynamics(scene, video.name, video.trajectories), read_json(truths[index])
        future = collisions_after(predicted, labels.visible.shape[1] - 1)
        for pair in itertools.combinations(range(len(labels.present)), 2):
            found = [slots[label] for label in pair if label in slots]
            yield "future", future.get(frozenset(found), 0), _listed(pair, truth["future_collision"])
            for removed, run in enumerate(truth["removals"]):
                if removed not in pair:
                    known = len(found) == 2 and removed in slots
                    chance = expit(predicted.counterfactual[slots[removed], found[0], found[1]]) if known else 0
                    yield "counterfactual", float(chance), _listed(pair, run["collision"])


def _listed(pair: tuple[int, int], collisions: list[Any]) -> bool:
    return any(set(pair) == set(collision["object_ids"]) for collision in collisions)


def _bins(chances: np.ndarray) -> np.ndarray:
    return np.digitize(chances, EDGES[1:-1], right=True)


def calibration_error(chances: np.ndarray, happened: np.ndarray, above: float = -1) -> float:
    chosen = chances > above
    return abs(np.bincount(_bins(chances[chosen]), (chances - happened)[chosen])).sum() / max(chosen.sum(), 1)


def report(chances: np.ndarray, happened: np.ndarray) -> str:
    bins = _bins(chances)
    rows = [
        (f"{EDGES[k]}-{EDGES[k + 1]}", np.sum(bins == k), chances[bins == k].mean(), happened[bins == k].mean())
        for k in np.unique(bins)
    ]
    hits = np.sum((chances > 0.5) & happened)
    figures = {
        "expected calibration error": calibration_error(chances, happened),
        f"the same above {EDGES[1]}": calibration_error(chances, happened, EDGES[1]),
        "Brier score": np.mean((chances - happened) ** 2),
        "the base rate's": happened.var(),
        "precision": hits / max(np.sum(chances > 0.5), 1),
        "recall": hits / max(happened.sum(), 1),
    }
    table = tabulate(rows, ("probability", "pairs", "predicted", "happened"), floatfmt=".3f")
    return f"{table}\n\n{tabulate(figures.items(), tablefmt='plain', floatfmt='.4f')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="scene files, or with --split a generated world")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--end", type=int, nargs="+", help="hide the frames after each of these in turn")
    mode.add_argument("--split", choices=list(FIRST_INDEX), help="predict from this split's videos")
    parser.add_argument(
        "--files", type=int, nargs=2, default=[None], metavar=("FIRST", "STOP"), help="by place, from 0"
    )
    parser.add_argument("--model", help="a model folder; by default the packaged model")
    parser.add_argument("--route", help="by default the model's")
    args = parser.parse_args()
    files = slice(*args.files)
    try:
        model = dcl_jax.load(args.model, route=args.route)
        if args.split:
            cases = list(generated_videos(model, args.folder, args.split, files))
        else:
            cases = list(hidden_frames(model, list(find_scene_files(args.folder).values())[files], args.end))
    except InputError as error:
        parser.error(str(error))
    if not cases:
        parser.error("there is no pair to predict. Give other files, or a later end.")
    kinds, chances, happened = map(np.array, zip(*cases, strict=True))
    for kind in dict.fromkeys(kinds):
        chosen = kinds == kind
        print(f"{kind}: {happened[chosen].sum()} collisions among {chosen.sum()} pairs\n")
        print(report(chances[chosen], happened[chosen]), end="\n\n")


if __name__ == "__main__":
    main()
