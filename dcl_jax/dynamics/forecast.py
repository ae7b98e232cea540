"""What every route is asked and what it gives, and how that joins a scene."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.events import SAME_COLLISION
from dcl_jax.facts import EventKind
from dcl_jax.scene import CERTAIN, Events, Scene, pair_slots


class Request(NamedTuple):
    """What to roll out."""

    scene: Scene  # As observed, in NumPy arrays.
    slots: Int[np.ndarray, " N"]  # The objects that take part. A route's results are in this order.
    end: int  # The video's last frame.
    last: int  # The last frame to predict.
    splice: bool


class Forecast(NamedTuple):
    """Logits for each pair, in the order of `pair_slots`."""

    ever: Float[Array, "runs P"]  # It collides at some time: without each object in turn, and then with all of them.
    future: Float[Array, " P"]  # It collides after the video ends.
    frames: Int[Array, " P"]  # When it would.


class Rollout(NamedTuple):
    """One rollout's tracks, to draw."""

    centers: Float[np.ndarray, "N T 2"]  # In fractions of the image.
    visible: Bool[np.ndarray, "N T"]
    predicted: Bool[np.ndarray, "N T"]  # False where the object keeps to its observed track.


class Route(Protocol):
    """A way to predict."""

    def __call__(self, request: Request) -> Forecast:
        """Rolls out every removal and the factual future, and scores the collisions."""

    def rollout(self, request: Request, run: int) -> Rollout:
        """The tracks without the object `slots[run]`, or for -1 with all of them."""


def with_forecast(scene: Scene, forecast: Forecast, slots: Int[np.ndarray, " N"], end: Any) -> Scene:
    """Joins a forecast to a scene, in NumPy or under `jit`.

    Args:
        scene: The scene as observed.
        forecast: Logits for the pairs of `slots`.
        slots: The scene's slot for each of the forecast's objects.
        end: The video's last frame.

    Returns:
        The scene with a future collision for each pair, however unlikely, and the forecast's `counterfactual`.
    """
    xp: Any = np if isinstance(forecast.ever, np.ndarray) else jnp  # The host must not compile for each scene's size.
    count, pairs = len(scene.present), np.sort(slots[pair_slots(len(slots))])
    runs = np.full(count, -1)  # Removing an object that has no track gives the factual run.
    runs[slots] = np.arange(len(slots))
    columns = np.full((count, count), -1)
    columns[*pairs.T] = columns[*pairs.T[::-1]] = np.arange(len(pairs))
    others = ~np.eye(count, dtype=bool)
    possible = (columns >= 0) & others[:, None] & others[:, :, None] & scene.present[:, None, None]
    seen = scene.events
    same_pair = (xp.sort(seen.objects) == pairs[:, None]).all(-1) & (seen.logits > 0)
    already_seen = (same_pair & (abs(forecast.frames[:, None] - seen.frames) <= SAME_COLLISION)).any(-1)
    logits = xp.where(already_seen, -CERTAIN, forecast.future)
    future: Any = np.full(len(pairs), EventKind.COLLISION), pairs, xp.maximum(forecast.frames, end + 1), logits
    return scene.replace(
        events=jax.tree.map(lambda *parts: xp.concatenate(parts, dtype=parts[0].dtype), seen, Events(*future)),
        counterfactual=xp.where(possible, forecast.ever[runs][:, columns], -CERTAIN).astype(np.float32),
    )
