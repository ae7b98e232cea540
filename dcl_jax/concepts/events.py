"""From scores along time to a scene's candidate events."""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.facts import EventKind
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events
from dcl_visa.errors import InputError

SEPARATION = 0.15  # World units, or 3/8 of an object's width. Occlusion moves a track by less.
SAME_COLLISION = 8  # Frames. An impact bends the measured tracks for about this long.
_DOUBT = 1.2  # A logit. A concept that knows gentle hits also sees them where one box drags on another.
_HARD = 0.05  # World units a frame, by which the closing speed drops.
_AT_ONCE = 3  # Frames.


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


def number_contacts(distances: Float[Array, "P T"]) -> Int[Array, "P T"]:
    """Counts up each time that a pair has drawn apart, and then together again, by `SEPARATION`."""

    def follow(carry: tuple[Array, Array], distance: Float[Array, " P"]) -> tuple[tuple[Array, Array], Array]:
        extreme, apart = carry  # The greatest distance since the last turn if they are apart, and else the least.
        extreme = jnp.where(apart, jnp.maximum(extreme, distance), jnp.minimum(extreme, distance))
        turns = abs(distance - extreme) > SEPARATION
        return (jnp.where(turns, distance, extreme), apart ^ turns), apart & turns

    # A pair that seems to part for a single frame is a tracker's error.
    padded = jnp.pad(distances, ((0, 0), (1, 1)), mode="edge")
    distances = jnp.minimum(distances, jnp.maximum(padded[:, :-2], padded[:, 2:]))
    _, returns = jax.lax.scan(follow, (distances[:, 0], jnp.zeros(len(distances), bool)), distances.T)
    # A short return may be complete only at the impact, whose candidate is often a frame early.
    return jnp.cumsum(jnp.concatenate([returns[1:], jnp.zeros_like(returns[:1])]), 0).T


def same_collision(
    frames: Int[Array, "P K"], contacts: Int[Array, "P K"], sharp: Bool[Array, "P K"]
) -> Bool[Array, "P K K"]:
    """Which of a pair's candidates stand for one collision.

    Args:
        frames: The candidates' frames.
        contacts: From `number_contacts`, at those frames.
        sharp: The impact is too hard to be a tracker's error. Two such are two collisions even if the pair never
            parted, as when a row of touching balls is struck again.

    Returns:
        A truth value for each two candidates.
    """
    struck_again = sharp[:, None] & sharp[..., None] & (abs(frames[:, None] - frames[..., None]) > SAME_COLLISION)
    return (contacts[:, None] == contacts[..., None]) & ~struck_again


def one_for_each_contact(scores: Float[Array, "P K"], same: Bool[Array, "P K K"]) -> Float[Array, "P K"]:
    """Non-maximum suppression: -CERTAIN for each candidate that has a better one for the `same` collision."""
    order = jnp.arange(scores.shape[1])
    better = jnp.where(
        order < order[:, None], scores[:, None] >= scores[..., None], scores[:, None] > scores[..., None]
    )
    return jnp.where((better & same).any(-1), -CERTAIN, scores)


def timing_loss(scores: Float[Array, "P K"], same: Bool[Array, "P K K"], cue: Float[Array, "P K"]) -> Float[Array, ""]:
    """Among each collision's candidates, the cross-entropy of the scores against a cue of its moment.

    Answers tell only the order of events, which the objects' parting keeps as well as their impact does. Without this
    loss, the concept may learn either. It says nothing of whether there is a collision.
    """
    rivals = same & (scores > -CERTAIN)[:, None]
    chosen, wanted = (jax.nn.log_softmax(jnp.where(rivals, logits[:, None], -1e4)) for logits in (scores, cue))
    happens = jax.lax.stop_gradient(jax.nn.sigmoid(one_for_each_contact(scores, same)))
    return -jnp.sum(happens[..., None] * jnp.exp(wanted) * chosen, where=rivals)


def event_slots(
    length: Int[Array, ""],
    crossing_logits: Float[Array, "2 N"],
    crossing_frames: Int[Array, "2 N"],
    pairs: Int[np.ndarray, "P 2"],
    collision_logits: Float[Array, "P K"],
    collision_frames: Int[Array, "P K"],
    room: int,
) -> Events:
    """Lays out the start, the end, each object's entry, each one's exit, and the `room` likeliest collisions."""
    count, room = crossing_logits.shape[1], min(room, collision_logits.size)
    logits, best = jax.lax.top_k(collision_logits.ravel(), room)
    pair, candidate = jnp.unravel_index(best, collision_logits.shape)
    frames = collision_frames[pair, candidate]
    alone = np.column_stack([np.r_[NO_OBJECT, NO_OBJECT, :count, :count], np.full(2 + 2 * count, NO_OBJECT)])
    return Events(
        kinds=jnp.array(np.repeat(list(EventKind), [1, 1, count, count, room])),
        objects=jnp.concatenate([alone, jnp.asarray(pairs)[pair]]),
        frames=jnp.concatenate([jnp.array([0, length - 1]), crossing_frames.ravel(), frames]),
        logits=jnp.concatenate([jnp.full(2, CERTAIN), crossing_logits.ravel(), logits]),
    )


def check_room(events: Events, name: str) -> None:
    """On the host: raises if every slot for a collision holds one, since others may then have been left out."""
    happens = np.asarray(events.logits)[events.kinds == EventKind.COLLISION] > 0
    if len(happens) and happens.all():
        raise InputError(f"{name} shows {len(happens)} collisions or more, which is the limit. Use a simpler video.")


def plausible_collisions(events: Any, positions: Float[np.ndarray, "N T 2"]) -> Events:
    """On the host: asks more of a gentle collision, and drops the third of a triangle.

    Where two objects strike a third at once, they seem to strike each other too, though they stay further apart.
    """
    is_collision, moments = events.kinds == EventKind.COLLISION, events.frames[:, None] + _AT_ONCE * np.arange(-1, 2)
    one, other = positions[events.objects.T[..., None] % len(positions), moments.clip(0, positions.shape[1] - 1)]
    is_gentle = np.diff(np.linalg.norm(one - other, axis=-1), 2)[:, 0] < _HARD * _AT_ONCE
    is_doubted = is_collision & is_gentle & (events.logits <= _DOUBT)
    logits = np.maximum(events.logits - np.float32(_DOUBT) * is_doubted, -CERTAIN)
    slots = np.flatnonzero(is_collision & (logits > 0))
    for slot in slots:
        near = slots[(abs(events.frames[slots] - events.frames[slot]) <= _AT_ONCE) & (slots > slot)]
        for triple in ([slot, *others] for others in itertools.combinations(near, 2)):
            if (logits[triple] > 0).all() and np.unique(events.objects[triple], return_counts=True)[1].tolist() == [
                2
            ] * 3:
                start = max(events.frames[triple].min() - _AT_ONCE, 0)
                one, other = positions[events.objects[triple].T, start : events.frames[triple].max() + _AT_ONCE]
                logits[triple[np.linalg.norm(one - other, axis=-1).min(1).argmax()]] *= -1
    return events.replace(logits=logits)
