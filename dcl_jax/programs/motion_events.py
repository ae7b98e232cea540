"""Finds when each object starts, stops and changes course, as further events with logits. See `plain_tracks`."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.facts import EventKind, MotionKind
from dcl_jax.programs.plain_tracks import NEAR_IMPACT, SHIFT, SUSTAINED
from dcl_jax.programs.tracks import Tracks
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events


def motion_slots(n: int) -> tuple[Int[np.ndarray, " 4*N"], Int[np.ndarray, "4*N 2"]]:
    """The kinds and the objects of the slots that follow a scene's own."""
    objects = np.stack([np.tile(np.arange(n), len(MotionKind)), np.full(n * len(MotionKind), NO_OBJECT)], -1)
    return np.repeat(list(MotionKind), n), objects


def with_motion_events(tracks: Tracks) -> Events:
    """The scene's events, and then those of `motion_slots`. "And" is a minimum of logits, and "some" a maximum."""
    events, end, slots = tracks.scene.events, tracks.end, jnp.arange(len(tracks.seen))

    def lasting(sign: int, step: int) -> Float[Array, "N T"]:
        spans = tracks.frames[:, None] + step * np.arange(SUSTAINED)
        logits = jnp.where(tracks.seen, sign * tracks.moving, -CERTAIN)
        return jnp.where(tracks.seen, logits[:, spans.clip(0, end)].min(-1), -CERTAIN)

    def first_change(sign: int) -> tuple[Float[Array, " N"], Int[Array, " N"]]:
        earlier = jnp.pad(_best_so_far(lasting(-sign, -1))[:, :-1], ((0, 0), (1, 0)), constant_values=-CERTAIN)
        return _first(jnp.minimum(earlier, lasting(sign, 1)), tracks.frames)

    is_own = (events.objects == slots[:, None, None]).any(-1) & (events.kinds == EventKind.COLLISION)
    hits = jnp.where(is_own & (events.frames <= end), events.logits, -CERTAIN)
    (starts, start), (moves, first) = first_change(1), _first(lasting(1, 1), tracks.frames)
    is_pushed, push = _first(
        jnp.where(abs(events.frames - start[:, None]) <= NEAR_IMPACT, hits, -CERTAIN), events.frames
    )
    pushed = jnp.where(is_pushed > 0, jnp.minimum(push + 1, end), start)
    was_moving = jnp.where(tracks.seen, tracks.moving, -CERTAIN)[:, (events.frames - SHIFT).clip(0, end)]
    turns, turn = _first(jnp.minimum(hits, was_moving), events.frames)
    found = (
        (starts, pushed),
        first_change(-1),
        (moves, jnp.where((starts > 0) & (first == start), pushed, first)),
        (turns, jnp.minimum(turn + 1, end)),
    )
    logits, frames = (jnp.concatenate(column) for column in zip(*found, strict=True))
    kinds, objects = map(jnp.asarray, motion_slots(len(slots)))
    more = Events(kinds, objects, frames, logits)
    return jax.tree.map(lambda old, new: jnp.concatenate([old, new], dtype=old.dtype), events, more)


def _best_so_far(logits: Float[Array, "N T"]) -> Float[Array, "N T"]:
    """A running maximum, found without gradients and then gathered: `cummax`'s own gradient is slow to compile."""
    fixed = jax.lax.stop_gradient(logits)
    records = jnp.where(fixed == jax.lax.cummax(fixed, axis=1), jnp.arange(logits.shape[1]), 0)
    return jnp.take_along_axis(logits, jax.lax.cummax(records, axis=1), 1)


def _first(logits: Float[Array, "N K"], frames: Int[Array, " K"]) -> tuple[Float[Array, " N"], Int[Array, " N"]]:
    """Whether any holds, and the frame of the earliest that does, or else of the likeliest."""
    best = logits.max(1)
    return best, jnp.where(best > 0, jnp.where(logits > 0, frames, frames.max()).min(1), frames[logits.argmax(1)])
