"""From scores along time to a scene's candidate events."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.facts import EventKind
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events


def find_peaks_in_time(
    scores: Float[Array, "P K"], frames: Int[Array, "P K"], count: int, radius: int
) -> tuple[Float[Array, "P count"], Int[Array, "P count"]]:
    """Non-maximum suppression: the best scores over `radius` frames apart, and their frames. Padding is -CERTAIN."""

    def take_best(left: Float[Array, "P K"], _: None) -> tuple[Array, tuple[Array, Array]]:
        best = left.argmax(1, keepdims=True)
        score, frame = jnp.take_along_axis(left, best, 1), jnp.take_along_axis(frames, best, 1)
        return jnp.where(abs(frames - frame) <= radius, -CERTAIN, left), (score[:, 0], frame[:, 0])

    _, (peaks, peak_frames) = jax.lax.scan(take_best, scores, length=count)
    return peaks.T, peak_frames.T


def event_slots(
    length: Int[Array, ""],
    crossing_logits: Float[Array, "2 N"],
    crossing_frames: Int[Array, "2 N"],
    pairs: Int[np.ndarray, "P 2"],
    collision_logits: Float[Array, "P K"],
    collision_frames: Int[Array, "P K"],
) -> Events:
    """Lays out the start and the end, each object's entry, each one's exit, and each pair's collisions."""
    count, repeats = crossing_logits.shape[1], collision_logits.shape[1]
    alone = np.column_stack([np.r_[NO_OBJECT, NO_OBJECT, :count, :count], np.full(2 + 2 * count, NO_OBJECT)])
    return Events(
        kinds=jnp.array(np.repeat(list(EventKind), [1, 1, count, count, collision_logits.size])),
        objects=jnp.array(np.concatenate([alone, pairs.repeat(repeats, 0)])),
        frames=jnp.concatenate([jnp.array([0, length - 1]), crossing_frames.ravel(), collision_frames.ravel()]),
        logits=jnp.concatenate([jnp.full(2, CERTAIN), crossing_logits.ravel(), collision_logits.ravel()]),
    )
