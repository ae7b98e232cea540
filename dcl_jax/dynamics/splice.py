"""Rollouts that splice observation and prediction: an object keeps to its observed track until a removal can affect it.

That is when a partner in one of its observed collisions is removed or predicted, or when a predicted object hits it.
The paper predicts every object from its entry instead, so its errors grow even where the removal changes nothing.

It serves any model whose state is a tree of arrays with the objects on their last axis. A frame here is one of the
model's steps. The axis P is in the order of `pair_slots`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from dcl_jax.scene import pair_slots

# From a state and the pairs that may touch, to the next frame's state and the pairs that collide.
Step = Callable[[PyTree, Bool[Array, " P"]], tuple[PyTree, Bool[Array, " P"]]]

LEAD = 4  # A track bends this many frames before and after its collision, since neither is exactly known.
NEVER = 1 << 30


class Observed(NamedTuple):
    """What was observed. The axis T runs on past the video, and its frames there are never followed."""

    states: PyTree[Float[Array, "T ... N"]]
    exists: Bool[Array, "T N"]  # In view or not. False for padding, and after the last frame to predict.
    collides: Bool[Array, "T P"]
    entries: Int[Array, " N"]  # Each object's first frame in view.
    end: Int[Array, ""]


class Outcome(NamedTuple):
    kept: Bool[Array, "*runs P"]  # An observed collision of the pair still happens.
    first_contact: Int[Array, "*runs P"]  # The frame of the pair's first predicted collision, or NEVER.


class Trace(NamedTuple):
    states: PyTree[Float[Array, "..."]]  # What the model made of each frame's next one.
    free: Bool[Array, "*runs T N"]  # The object has left its track: that next state is used, not the observed one.
    hits: Bool[Array, "*runs T P"]  # The pair collides on the way to that state.


def incidence(count: int) -> Float[np.ndarray, "N P"]:
    """Each pair's column is -1 at its first object and 1 at its second."""
    first, second = np.eye(count, dtype=np.float32)[pair_slots(count).T]
    return (second - first).T


def roll_out(
    step: Step, observed: Observed, removed: Bool[Array, " N"], splice: bool | Bool[Array, ""], lead: int
) -> tuple[Outcome, Trace]:
    """Makes one rollout.

    Args:
        step: The model.
        observed: The states and collisions that were seen.
        removed: The objects to take out. With none, only the future is predicted.
        splice: Without it, a removal has every object predicted from just after its entry.
        lead: How many frames before an observed collision its objects are handed to the model, if they must be.

    Returns:
        Which pairs collide, and the states frame by frame.
    """
    frames, belongs = jnp.arange(len(observed.exists)), abs(incidence(len(removed)))

    def pairs_with(objects: Bool[Array, "... N"]) -> Bool[Array, "... P"]:
        return objects.astype(float) @ belongs > 0

    def objects_in(pairs: Bool[Array, "... P"]) -> Bool[Array, "... N"]:
        return pairs.astype(float) @ belongs.T > 0

    coming = jnp.pad(observed.collides, ((lead, lead), (0, 0)))
    starting = coming[2 * lead :] | (frames == 0)[:, None] & observed.collides[:lead].any(0)
    bending = jnp.stack([coming[shift : shift + len(frames)] for shift in range(lead, 2 * lead + 1)]).any(0)
    # The video may end before it shows how a collision turns out.
    unfinished = objects_in(starting) & (frames + 2 * lead > observed.end)[:, None]
    deadlines = jnp.where(splice | ~removed.any(), observed.end, jnp.minimum(observed.entries + lead, observed.end))
    released = unfinished | (frames[:, None] >= deadlines)
    others = ~pairs_with(removed)

    def advance(carry: tuple[Array, Array, Outcome], now: tuple[Array, ...]) -> tuple[tuple, Trace]:
        state, free, outcome = carry
        frame, seen, exists, starts, bends, release = now
        state = jax.tree.map(lambda predicted, given: jnp.where(free, predicted, given), state, seen)
        disturbed = pairs_with(free)
        kept = outcome.kept | starts & ~disturbed
        free |= release | objects_in(bends & disturbed)  # Its partner will not be where it was seen.
        state, hits = step(state, others & exists & pairs_with(free))
        first_contact = jnp.minimum(outcome.first_contact, jnp.where(hits, frame + 1, NEVER))
        free |= objects_in(hits)
        return (state, free, Outcome(kept, first_contact)), Trace(state, free, hits)

    first = jax.tree.map(lambda states: states[0], observed.states)
    start = first, removed, Outcome(jnp.zeros_like(others), jnp.full(others.shape, NEVER))
    inputs = frames, observed.states, ~pairs_with(~observed.exists), starting, bending, released
    (_, _, outcome), trace = jax.lax.scan(advance, start, inputs)
    return outcome, trace


def roll_out_all(
    step: Step, observed: Observed, splice: bool | Bool[Array, ""], lead: int = LEAD
) -> tuple[Outcome, Trace]:
    """The rollout without each object in turn, and then the factual one. They make the axis `runs`."""
    removals = jnp.eye(len(observed.entries) + 1, len(observed.entries), dtype=bool)
    return jax.vmap(lambda removed: roll_out(step, observed, removed, splice, lead))(removals)
