"""The page of `visa-jax evaluate --report`, and of `score --report`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from dcl_visa.reports.mistakes import Mistake, evaluation_report
from dcl_visa.reports.page import Report
from visa_jax.data.predictions import Predictions
from visa_jax.data.query import Query
from visa_jax.metrics import RANKS, Rules, labels_of, temporal_iou
from visa_jax.reports.printing import score_section

_HIT = 0.5


def scores_report(
    results: Mapping[str, Any], subject: object, queries: Sequence[Query], predictions: Predictions, rules: Rules
) -> Report:
    section = score_section(results)
    section = section._replace(notes=[*section.notes, f"An error is a first answer that is no hit at IoU {_HIT}."])
    return evaluation_report("VISA: moments", subject, results, [section], list(_mistakes(queries, predictions, rules)))


def _mistakes(queries: Sequence[Query], predictions: Predictions, rules: Rules) -> Iterator[Mistake]:
    for query in filter(lambda query: query.windows, queries):
        labels = labels_of(query, rules.clip)
        predicted = np.reshape(predictions.get(str(query.qid), [])[: max(RANKS)], (-1, 2))
        overlaps = temporal_iou(predicted[:, None], labels)
        hits = np.flatnonzero(rules.hits(overlaps.max(1), _HIT))
        if 0 in hits:
            continue
        cause, notes = "no prediction", []
        if len(predicted):
            (start, end), (first, last) = predicted[0], labels[overlaps[0].argmax()]
            ratio = (end - start) / max(last - first, 1e-9)
            cause = "too short" if ratio <= _HIT else "too long" if ratio >= 1 / _HIT else "shifted"
            cause = cause if overlaps[0].any() else "elsewhere"
            notes = [f"IoU {overlaps[0].max():.2f}." + "".join(f" Answer {rank + 1} is a hit." for rank in hits[:1])]
        length = max(query.duration, labels.max(), predicted[:1].max(initial=0), 1e-9)
        sides = ("expected", labels), ("given", predicted[:1])
        spans = [(side, start, end) for side, windows in sides for start, end in (windows / length).clip(0, 1).tolist()]
        expected, given = (", ".join("{:.1f} to {:.1f} s".format(*pair) for pair in windows) for _, windows in sides)
        facets = {"Cause": [cause], **({"Composition": query.compositions} if query.compositions else {})}
        yield Mistake(facets, f"{query.video}, query {query.qid}", query.text, expected, given or "none", notes, spans)
