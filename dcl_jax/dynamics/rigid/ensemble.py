"""Turns the outcomes of an ensemble's members into probabilities, by logistic regression."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from dcl_jax.dynamics.forecast import Forecast
from dcl_jax.dynamics.splice import NEVER, incidence

_SAME_GAP = 5e-4  # A removal that changes a pair's gap by less has not reached the pair.

# Fitted to CLEVRER's scenes with their later frames hidden, and to generated futures and removals. They weigh 1, the
# log odds among the members, and the logarithms of the mean and the deviation of their gaps.
WEIGHTS = -0.2, 1.2, -0.25, 0.0
_AIMED, _MISSING = 0.4, 1.6
_REPEAT = -9.0


class Outcomes(NamedTuple):
    """Each member's `Outcome` and near misses, without each object in turn and then with all of them."""

    kept: Bool[Any, "*members runs P"]
    first_contact: Int[Any, "*members runs P"]
    gaps: Float[Any, "*members runs P"]  # Between the two surfaces at their closest predicted approach, in radii.
    next_collision: Int[Any, "*members P"]  # With all objects: the frame of the first that was not observed, or NEVER.


def ensemble_forecast(
    outcomes: Outcomes,
    collided: Bool[np.ndarray, " P"],
    launched: Bool[np.ndarray, " N"],
    last: int,
    staged: bool,
    future_weights: tuple[float, ...] = WEIGHTS,
) -> Forecast:
    """Scores each pair by the share of members in which it collides, and by how narrowly the others miss.

    Args:
        outcomes: What happened in each member.
        collided: The pairs that were seen to collide.
        launched: The objects that entered or moved.
        last: The last predicted frame, which dates a collision that no member has.
        staged: Whether to assume, as in CLEVRER, that what moves was aimed at something and no pair collides twice.
        future_weights: The regression's for the future, if the ensemble has its own.

    Returns:
        The logits of the future and counterfactual collisions.
    """
    frames, belongs = outcomes.next_collision, incidence(len(launched)) != 0
    # In a staged scene, what was launched and has hit nothing yet is on its way to a target.
    aimed = belongs & (staged & launched & ~(belongs & collided).any(1))[:, None]
    # That says nothing of a pair that the removal has reached.
    unchanged = (abs(outcomes.gaps - outcomes.gaps[:, -1:]) < _SAME_GAP).mean(0)
    happens = frames < NEVER
    ever = outcomes.kept | (outcomes.first_contact < NEVER)
    future = _logits(future_weights, happens, outcomes.gaps[:, -1], aimed, belongs, unchanged[-1])
    fields: dict[str, Any] = {
        "ever": _logits(WEIGHTS, ever, outcomes.gaps, aimed, belongs, unchanged),
        "future": future + _REPEAT * (staged & collided),
        "frames": np.ma.median(np.ma.array(frames, mask=~happens), axis=0).filled(last).astype(int),
    }
    return Forecast(**fields)


def _logits(
    weights: tuple[float, ...],
    happens: Bool[np.ndarray, "members *runs P"],
    gaps: Float[np.ndarray, "members *runs P"],
    aimed: Bool[np.ndarray, "N P"],
    belongs: Bool[np.ndarray, "N P"],
    unchanged: Float[np.ndarray, "*runs P"],
) -> Float[np.ndarray, "*runs P"]:
    log_odds = np.log((happens.sum(0) + 0.5) / ((~happens).sum(0) + 0.5))
    misses = np.where(happens, 0, gaps).clip(0)
    features = np.ones_like(log_odds), log_odds, np.log(misses.mean(0) + 0.25), np.log(misses.std(0) + 0.25)
    # The more members have an aimed object hit nothing at all, the likelier it is that its near misses are hits.
    missing = ((~(happens @ belongs.T)).mean(0)[..., None] * aimed).max(-2)
    staging = unchanged * (_AIMED * aimed.any(0) + _MISSING * missing)
    return np.stack(features, -1) @ weights + staging
