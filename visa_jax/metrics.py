"""The scores of temporal grounding, and the constant interval that any model should beat.

R@n at IoU m is the share of queries for which one of the first n moments overlaps a label with an intersection over
union of m. mIoU is the first moment's mean IoU.
"""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from dcl_visa.io.problems import about_rows
from visa_jax.data.predictions import Predictions
from visa_jax.data.query import COMPOSITION_TYPES, Query, Window, faults_of, label_notes

RANKS, THRESHOLDS = (1, 5), (0.3, 0.5, 0.7)
_GRID = 100  # The constant interval's ends are multiples of the duration divided by this.


@dataclasses.dataclass(frozen=True)
class Rules:
    """What counts as a hit. Published results differ on both points."""

    strict: bool = False  # A hit needs an IoU above the threshold, as in the paper's text, and not merely equal to it.
    clip: bool = True  # Labels are cut to the video. Charades' overrun it, so else no prediction could score 100.

    def hits(self, overlaps: Float[np.ndarray, "..."], threshold: float) -> Bool[np.ndarray, "..."]:
        """Rounded, so that an IoU that equals a threshold on paper does so here."""
        return (np.greater if self.strict else np.greater_equal)(overlaps.round(9), threshold)

    def __str__(self) -> str:
        return f"IoU {'>' if self.strict else '>='} threshold; labels {'clipped' if self.clip else 'as given'}"


def temporal_iou(one: Float[np.ndarray, "... 2"], other: Float[np.ndarray, "... 2"]) -> Float[np.ndarray, "..."]:
    """An empty or reversed interval overlaps nothing."""
    overlap = np.minimum(one[..., 1], other[..., 1]) - np.maximum(one[..., 0], other[..., 0])
    hull = np.maximum(one[..., 1], other[..., 1]) - np.minimum(one[..., 0], other[..., 0])
    return np.maximum(overlap, 0) / np.maximum(hull, 1e-12)


def labels_of(query: Query, clip: bool) -> Float[np.ndarray, "W 2"]:
    """A reversed label is turned round."""
    windows = np.sort(np.reshape(query.windows, (-1, 2)))
    return windows.clip(0, query.duration) if clip and query.duration else windows


def score_moments(queries: Sequence[Query], predictions: Predictions, rules: Rules) -> dict[str, Any]:
    """In percent of the labelled queries. One without a prediction counts, as a miss."""
    labelled = [query for query in queries if query.windows]
    best = np.zeros((len(labelled), len(RANKS)))
    for query, row in zip(labelled, best, strict=True):
        predicted = np.reshape(predictions.get(str(query.qid), [])[: max(RANKS)], (-1, 1, 2))
        overlaps = temporal_iou(predicted, labels_of(query, rules.clip)).max(1)
        row[:] = [overlaps[:rank].max(initial=0) for rank in RANKS]
    results = _summary(best, rules) | {
        "rule": str(rules),
        "unanswered": sum(not predictions.get(str(query.qid)) for query in labelled),
        "unlabelled": len(queries) - len(labelled),
        "dirty_labels": dict(Counter(fault for query in labelled for fault in faults_of(query))),
    }
    members = {kind: [kind in query.compositions for query in labelled] for kind in COMPOSITION_TYPES}
    if by_type := {kind: _summary(best[rows], rules) for kind, rows in members.items() if any(rows)}:
        results["by_composition"] = by_type
    return results


def score_notes(queries: Sequence[Query], predictions: Predictions) -> list[str]:
    """Names the rows behind the counts that `score_moments` gives."""
    missed = [query.where for query in queries if query.windows and not predictions.get(str(query.qid))]
    words = "query has no prediction, and counts as a miss", "queries have no prediction, and count as misses"
    return about_rows(missed, *words) + label_notes(queries)


def constant_interval(training: Sequence[Query], threshold: float = 0.5) -> Window:
    """The interval, in fractions of the duration, with the most hits at that IoU."""
    candidates = np.stack(np.triu_indices(_GRID + 1, 1), -1) / _GRID
    hits = np.zeros(len(candidates))
    for query in training:
        labels = labels_of(query, clip=True)[:, None] / query.duration
        hits += temporal_iou(labels, candidates).max(0, initial=0) >= threshold
    start, end = candidates[hits.argmax()].tolist()
    return start, end


def constant_scores(queries: Sequence[Query], interval: Window, rules: Rules) -> dict[str, Any]:
    """The scores of answering every query with one interval, in fractions of the duration."""
    predicted = {str(query.qid): [(interval[0] * query.duration, interval[1] * query.duration)] for query in queries}
    return {"interval": list(interval), **score_moments(queries, predicted, rules)}


def _summary(best: Float[np.ndarray, "Q ranks"], rules: Rules) -> dict[str, Any]:
    if not len(best):
        return {"count": 0}
    recalls = {
        f"r{rank}@{threshold}": 100 * float(rules.hits(column, threshold).mean())
        for rank, column in zip(RANKS, best.T, strict=True)
        for threshold in THRESHOLDS
    }
    return {"count": len(best), **recalls, "miou": 100 * float(best[:, 0].mean())}
