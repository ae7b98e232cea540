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
from dcl_jax.scene import CERTAIN, Scene

MATCH_DISTANCE = 0.06  # Of the image's sides: less than an object's width.
COLLISION_TOLERANCE = 5  # Frames.
TRACK_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)

ConceptCounts = tuple[dict[str, int], dict[str, int]]  # What is right of each concept, and the totals.
TrackMatches = tuple[list[float], int, int]  # Of one video: the matched tracks' IoU, and the found and true counts.


def label_frames(labelled: int, source_frames: Int[np.ndarray, " T"]) -> Int[np.ndarray, " T"]:
    """The labels' frame for each of the model's. Labels count the file's frames, and may run on past its end."""
    length, in_file = len(source_frames), source_frames[-1] + 1
    # A video that was converted from the model's frame rate keeps the labels of its original.
    is_converted = abs(labelled - length) <= COLLISION_TOLERANCE < abs(labelled - in_file)
    return np.minimum(np.arange(length) if is_converted else source_frames, labelled - 1)


def aligned(labels: Scene, source_frames: Int[np.ndarray, " T"]) -> Scene:
    """Brings an unpadded scene to the model's frames. Objects and events that come after the video's end are absent."""
    frames, events = label_frames(labels.visible.shape[1], source_frames), labels.events
    tracks = {name: getattr(labels, name)[:, frames] for name in ("centers", "visible", "motion")}
    end = frames[-1] + np.diff(frames).max(initial=1)
    present = labels.visible[:, :end].any(1) | ~labels.visible.any(1)
    # The last element stands for NO_OBJECT.
    happen = np.r_[present, True][events.objects].all(1) & ((events.frames < end) | (events.kinds == EventKind.END))
    times = np.minimum(np.searchsorted(frames, events.frames), len(frames) - 1)
    events = events.replace(frames=times, logits=np.where(happen, events.logits, -CERTAIN))
    return labels.replace(**tracks, present=present, events=events)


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


def count_concepts(videos: Iterable[tuple[Scene, Scene]], vocabulary: Vocabulary) -> ConceptCounts:
    """From pairs of a perceived scene and its `aligned` labels. All that concerns a missed object counts as wrong."""
    right: Counter[str] = Counter()
    counts = Counter(pairs=0, collisions_matched=0)
    for scene, labels in videos:
        found, truth = facts_of(scene, vocabulary), facts_of(labels, vocabulary)
        present = np.asarray(scene.present)
        match = match_objects(np.asarray(scene.centers)[present], found.visible, labels)
        slots = np.flatnonzero(labels.present).tolist()
        match = {number: match[slot] for number, slot in enumerate(slots) if slot in match}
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
