"""Scores perception against labels: concepts (table 2) and tracks (table 10)."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind, Facts
from dcl_jax.perception.boxes import box_iou
from dcl_jax.scene import Scene, end_frame

MATCH_DISTANCE = 0.06  # Of the image's sides: less than an object's width.
COLLISION_TOLERANCE = 5  # Frames.
TRACK_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)

ConceptCounts = tuple[dict[str, int], dict[str, int]]  # What is right of each concept, and the totals.
TrackMatches = tuple[list[float], int, int]  # Of one video: the matched tracks' IoU, and the found and true counts.


def label_frames(labelled: int, length: int) -> Int[np.ndarray, " T"]:
    """The labels' frame for each of the model's. Labels of about the same length are at the same frame rate."""
    rate = 1 if abs(labelled - length) <= COLLISION_TOLERANCE else labelled / length
    return np.minimum(np.round(np.arange(length) * rate).astype(int), labelled - 1)


def aligned(labels: Scene, length: int) -> Scene:
    """Brings an unpadded scene to the frames of a video that was resampled to `length`."""
    frames = label_frames(labels.visible.shape[1], length)
    tracks = {name: getattr(labels, name)[:, frames] for name in ("centers", "visible", "motion")}
    times = np.minimum(np.searchsorted(frames, labels.events.frames), length - 1)
    return labels.replace(**tracks, events=labels.events.replace(frames=times))


def match_objects(
    centers: Float[np.ndarray, "N T 2"], visible: Bool[np.ndarray, "N T"], labels: Scene
) -> dict[int, int]:
    """Pairs labelled objects with tracks, by position alone. A track must follow half its object's time in view."""
    length = min(visible.shape[1], labels.visible.shape[1])
    seen = np.asarray(labels.visible)[:, :length]
    distances = np.linalg.norm(np.clip(labels.centers, 0, 1)[:, None, :length] - centers[:, :length], axis=-1)
    together = seen[:, None] & visible[:, :length] & (distances < MATCH_DISTANCE)
    shares = together.sum(-1) / np.maximum(seen.sum(-1, keepdims=True), 1)
    pairs = zip(*linear_sum_assignment(shares, maximize=True), strict=True)
    return {int(label): int(track) for label, track in pairs if shares[label, track] >= 0.5}


def count_concepts(scenes: Iterable[tuple[Scene, Scene]], vocabulary: Vocabulary) -> ConceptCounts:
    """From pairs of a perceived and a labelled scene. All that concerns a missed object counts as wrong."""
    right: Counter[str] = Counter()
    counts = Counter(pairs=0, collisions_matched=0)
    for scene, labels in scenes:
        labels = aligned(labels, 1 + end_frame(scene))
        found, truth = facts_of(scene, vocabulary), facts_of(labels, vocabulary)
        present = np.asarray(scene.present)
        match = match_objects(np.asarray(scene.centers)[present], found.visible, labels)
        for label in range(len(truth.objects)):
            expected = _concepts(truth, label, vocabulary)
            given = _concepts(found, match[label], vocabulary) if label in match else {}
            right.update({name: given.get(name) == value for name, value in expected.items()})
        true_hits, found_hits = _collisions(truth), _collisions(found)
        for pair in itertools.combinations(range(len(truth.objects)), 2) if vocabulary.events else ():
            counts["pairs"] += 1
            right["collision"] += 0
            if all(label in match for label in pair):
                frames, guesses = (
                    true_hits.get(frozenset(pair), []),
                    found_hits.get(frozenset(map(match.get, pair)), []),
                )
                right["collision"] += bool(frames) == bool(guesses)
                close = abs(np.subtract.outer(frames, guesses)) <= COLLISION_TOLERANCE
                counts["collisions_matched"] += int(close[linear_sum_assignment(close, maximize=True)].sum())
        counts.update(
            videos=1,
            objects=len(truth.objects),
            objects_missed=len(truth.objects) - len(match),
            objects_spurious=len(found.objects) - len(match),
            collisions=sum(map(len, true_hits.values())),
            collisions_found=sum(map(len, found_hits.values())),
        )
    return right, counts


def concept_table(parts: Iterable[ConceptCounts]) -> dict[str, Any]:
    right: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for part_right, part_counts in parts:
        right.update(part_right)
        counts.update(part_counts)
    totals = {name: counts["pairs" if name == "collision" else "objects"] for name in right}
    events = counts["collisions"] + counts["collisions_found"]
    return {
        "accuracy": {name: 100 * right[name] / totals[name] for name in sorted(right, key="collision".__eq__)},
        "collision_f1": 2 * counts["collisions_matched"] / events if events else None,
        "counts": dict(counts) | {"objects_right": right["all_attributes"]},
    }


def _concepts(facts: Facts, index: int, vocabulary: Vocabulary) -> dict[str, Any]:
    concepts: dict[str, Any] = {**facts.objects[index], "all_attributes": facts.objects[index]}
    for name, reading in vocabulary.motions:
        holds = facts.motion[name][index][facts.visible[index]]
        concepts[name] = bool(holds.any() if reading == "ever" else holds.all())
    kinds = {event.kind for event in facts.events if event.objects == (index,)}
    return concepts | {kind.name.lower(): kind in kinds for kind in (EventKind.IN, EventKind.OUT) if vocabulary.events}


def _collisions(facts: Facts) -> dict[frozenset[int | None], list[Any]]:
    frames: dict[frozenset[int | None], list[Any]] = {}
    for event in facts.events:
        if event.kind == EventKind.COLLISION:
            frames.setdefault(frozenset(event.objects), []).append(event.frame)
    return frames


def match_tracks(found: Float[np.ndarray, "N T 4"], true: Float[np.ndarray, "n T 4"]) -> TrackMatches:
    """Tracks have empty boxes where their object is not seen.

    Two tracks' IoU is the mean over the frames that either has. A true track makes at most one found track correct.
    """
    frames = (found[:, None].any(-1) | true.any(-1)).sum(-1)
    iou = box_iou(found[:, None], true).sum(-1) / np.maximum(frames, 1)
    return iou[linear_sum_assignment(iou, maximize=True)].tolist(), len(found), len(true)


def track_accuracies(videos: Iterable[TrackMatches]) -> dict[str, dict[str, float]]:
    """Table 10."""
    overlaps, found_count, true_count = [], 0, 0
    for matched, found, true in videos:
        overlaps += matched
        found_count, true_count = found_count + found, true_count + true
    correct = {str(threshold): sum(overlap > threshold for overlap in overlaps) for threshold in TRACK_THRESHOLDS}
    return {
        threshold: {"precision": 100 * hits / max(found_count, 1), "recall": 100 * hits / max(true_count, 1)}
        for threshold, hits in correct.items()
    }
