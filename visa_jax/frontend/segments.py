"""Brings a clip of any length to segments: their frames, and their object and action labels."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from visa_jax.data.labels import LEVELS, Detection
from visa_jax.data.sentence import Sentence

_UNINFORMATIVE = frozenset("be have it its their his her there of in on at to with for".split())  # noqa: SIM905


def resample(rows: Float[np.ndarray, "t F"], count: int) -> Float[np.ndarray, "count F"]:
    """The mean row of each of `count` equal stretches of time."""
    if count == len(rows):
        return rows
    edges = np.linspace(0, len(rows), count + 1)
    whole = np.minimum(edges.astype(int), len(rows) - 1)
    sums = np.cumsum(rows, 0, float)[whole] - (whole + 1 - edges)[:, None] * rows[whole]
    return (np.diff(sums, axis=0) * count / len(rows)).astype(np.float32)


def caption_detections(captions: Sequence[Sentence], duration: float) -> list[Detection]:
    """A caption's verbs are its actions, and its arguments' words its objects: head words and early words first."""
    detections, seconds = [], duration / len(captions)
    for index, caption in enumerate(captions):
        times = index * seconds, (index + 1) * seconds
        for predicate, arguments in caption.structures:
            words = [("actions", predicate, 1.0)] if predicate is not None else []
            words += [
                ("objects", word, 1.0 if word == head else 0.5) for _, head, members in arguments for word in members
            ]
            detections += [
                Detection(level, caption.lemmas[word], *times, weight - 0.4 * word / len(caption.words))
                for level, word, weight in words
                if caption.lemmas[word] not in _UNINFORMATIVE
            ]
    return detections


def segment_labels(
    detections: Sequence[Detection], duration: float, count: int
) -> dict[str, list[list[tuple[str, float]]]]:
    """Each level's labels in each segment, ranked by weight: their score times the share of it that they cover."""
    weights: dict[str, list[dict[str, float]]] = {level: [{} for _ in range(count)] for level in LEVELS}
    for level, label, start, end, score in detections:
        start, end = start * count / duration, end * count / duration
        end = max(end, start + 0.01)  # A detection in one frame has no length.
        for segment in range(max(int(start), 0), min(int(end) + 1, count)):
            if (share := min(end, segment + 1) - max(start, segment)) > 1e-3:
                row = weights[level][segment]
                row[label] = max(row.get(label, 0), score * share)
    return {
        level: [sorted(row.items(), key=lambda x: (-x[1], x[0])) for row in rows] for level, rows in weights.items()
    }
