"""What every route gives, and what it is asked."""

from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.scene import Scene


class Forecast(NamedTuple):
    """Logits for each pair, in the order of `pair_slots`."""

    ever: Float[Array, "runs P"]  # It collides at some time: without each object in turn, and then with all of them.
    future: Float[Array, " P"]  # It collides after the video ends.
    frames: Int[Array, " P"]  # When it would.


class Route(Protocol):
    def __call__(self, scene: Scene, slots: Int[np.ndarray, " N"], end: int, last: int, splice: bool) -> Forecast:
        """Rolls the objects in `slots` out from the video's frame `end` to frame `last`."""
