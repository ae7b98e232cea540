"""Ridge regression over many videos, with and without each fold, in memory that does not grow with their number."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float

_MAX_WIDTH = 4096  # Time grows with its cube. Wider inputs are fitted in so many random directions.
_CHUNK = 64  # Videos.

Example = tuple[Float[np.ndarray, "T F"], Float[np.ndarray, "T L"]]  # One video's inputs X and targets Y.


class Ridge(NamedTuple):
    weights: Float[np.ndarray, "F L"]
    without_fold: list[Float[np.ndarray, "F L"]]
    predicted_squares: Float[np.ndarray, " L"]  # The mean square of the out-of-fold predictions.
    target_squares: Float[np.ndarray, " L"]


def fit_ridge(example: Callable[[int], Example], folds: Sequence[Sequence[int]], penalty: float) -> Ridge:
    """Fits weights with no bias, so the inputs should be centred.

    Args:
        example: Gives a video by its index.
        folds: The indices in each.
        penalty: In units of one video's mean sum of squares, so that the inputs' scale changes nothing.

    Returns:
        The weights from all the videos, and from all but each fold's.
    """
    videos = sorted(index for fold in folds for index in fold)
    width, directions = example(videos[0])[0].shape[1], None
    if width > _MAX_WIDTH:
        directions = np.random.default_rng(0).standard_normal((width, _MAX_WIDTH), np.float32)

    def sums(indices: Sequence[int]) -> Any:
        """X'X, X'Y, the squares of Y's columns, and the number of rows."""
        totals: Any = 0.0, 0.0, 0.0, 0
        for start in range(0, len(indices), _CHUNK):
            x, y = map(np.concatenate, zip(*map(example, indices[start : start + _CHUNK]), strict=True))
            x = x if directions is None else x @ directions
            totals = [
                total + part for total, part in zip(totals, (x.T @ x, x.T @ y, np.sum(y**2, 0), len(x)), strict=True)
            ]
        return totals

    gram, products, squares, rows = sums(videos)
    diagonal = np.eye(len(gram), dtype=np.float32) * (penalty * np.trace(gram) / len(gram) / len(videos) + 1e-9)

    def solve(gram: Float[np.ndarray, "f f"], products: Float[np.ndarray, "f L"]) -> Float[np.ndarray, "f L"]:
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram + diagonal, overwrite_a=True), products)

    fitted, predicted = [solve(gram, products)], np.zeros_like(squares)
    for fold in folds:
        fold_gram, fold_products, *_ = sums(fold)
        fitted.append(weights := solve(gram - fold_gram, products - fold_products))
        predicted += np.sum(weights * (fold_gram @ weights), 0)
    whole, *without_fold = (weights if directions is None else directions @ weights for weights in fitted)
    return Ridge(whole, without_fold, predicted / rows, squares / rows)
