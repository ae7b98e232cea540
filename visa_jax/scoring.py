"""Scores a file of predictions, from any model."""

from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.io.files import PathLike
from dcl_visa.reports.page import check_report
from visa_jax.data.annotations import read_annotations
from visa_jax.data.predictions import read_predictions
from visa_jax.data.query import Query
from visa_jax.metrics import Rules, constant_interval, constant_scores, score_moments
from visa_jax.reports.mistakes import scores_report


def score(
    annotations: PathLike,
    predictions: PathLike,
    *,
    strict: bool = False,
    clip: bool = False,
    training: PathLike | None = None,
    durations: PathLike | None = None,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Gives R@n at IoU m, and mIoU. With `training` annotations, also those of their best constant interval."""
    check_report(report, (annotations, predictions, training, durations))
    queries, rules = _labelled(annotations, durations, clip or training is not None), Rules(strict, clip)
    results = score_moments(queries, ranked := read_predictions(predictions, queries), rules)
    if training is not None:
        results["constant"] = constant_scores(queries, constant_interval(_labelled(training, durations, True)), rules)
    if report is not None:
        scores_report(results, annotations, queries, ranked, rules).save(report)
    return results


def _labelled(path: PathLike, durations: PathLike | None, timed: bool) -> list[Query]:
    queries = read_annotations(path, durations)
    if timed and (untimed := [query.video for query in queries if not query.duration]):
        raise InputError(f"{path} lacks the duration of {untimed[0]}, which this score needs. Give --durations.")
    if not any(query.windows for query in queries):
        raise InputError(
            f"{path} labels no moment. Give a file with 'timestamps', 'relevant_windows', or start and end."
        )
    return queries
