"""Scores a file of predictions, from any model."""

from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.files import PathLike
from visa_jax.formats.annotations import Query, read_annotations
from visa_jax.formats.predictions import read_predictions
from visa_jax.metrics import Rules, constant_interval, constant_scores, score_moments


def score(
    annotations: PathLike,
    predictions: PathLike,
    *,
    strict: bool = False,
    clip: bool = False,
    training: PathLike | None = None,
) -> dict[str, Any]:
    """Gives R@n at IoU m, and mIoU. With `training` annotations, also those of their best constant interval."""
    queries, rules = _labelled(annotations), Rules(strict, clip)
    results = score_moments(queries, read_predictions(predictions, queries), rules)
    if training is not None:
        results["constant"] = constant_scores(queries, constant_interval(_labelled(training)), rules)
    return results


def _labelled(path: PathLike) -> list[Query]:
    queries = read_annotations(path)
    if not any(query.windows for query in queries):
        raise InputError(f"{path} labels no moment. Give a file with 'timestamps' or 'relevant_windows'.")
    return queries
