"""Turns the outcomes of an ensemble's members into probabilities."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from dcl_jax.dynamics.forecast import Forecast
from dcl_jax.dynamics.splice import NEVER, Outcome
from dcl_jax.scene import Events

SAME_COLLISION = 15  # A pair's contacts within this many frames are one event.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Platt scaling of the share of an ensemble in which a pair collides."""

    slope: float = 1.25
    even_share: float = 0.46  # The share that means a probability of one half.
    repeat_penalty: float = 3.0  # Taken from the logit of a future collision of a pair that has collided.

    def logits(self, happens: Bool[np.ndarray, "members ..."]) -> Float[np.ndarray, "..."]:
        members, prior = len(happens), 0.5

        def log_odds(votes: Any) -> Any:
            return np.log((votes + prior) / (members - votes + prior))

        return self.slope * (log_odds(happens.sum(0)) - log_odds(min(self.even_share, 1) * members))


def count_votes(
    outcome: Outcome, seen: Events, pairs: Int[np.ndarray, "P 2"], last: int, calibration: Calibration
) -> Forecast:
    kept, contacts = map(np.asarray, outcome)
    frames = contacts[:, -1]
    theirs = (np.sort(seen.objects) == np.sort(pairs)[:, None]).all(-1) & (np.asarray(seen.logits) > 0)
    happens = (frames < NEVER) & (frames > np.where(theirs, seen.frames, -NEVER).max(-1) + SAME_COLLISION)
    fields: dict[str, Any] = {
        "ever": calibration.logits(kept | (contacts < NEVER)),
        "future": calibration.logits(happens) - calibration.repeat_penalty * theirs.any(-1),
        "frames": np.ma.median(np.ma.array(frames, mask=~happens), axis=0).filled(last).astype(int),
    }
    return Forecast(**fields)
