"""All that operators need to know about a scene, as probabilities that are computed once for all its programs.

The axis X holds the scene's E event slots, then one timeless collision for each unordered pair of object slots.
A table's rows are indexed by the operand, which spares each instruction a transposition.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.scipy.special import logit
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind
from dcl_jax.scene import CERTAIN, Scene, pair_slots

EXCLUDED = -1e9  # A finite logit below any score.


class Thresholds(NamedTuple):
    """The probabilities above which the hard executor takes a predicted collision to happen."""

    future: float = 0.5
    counterfactual: float = 0.5


EVEN_ODDS = Thresholds()


class Tables(struct.PyTreeNode):
    object_constants: Float[Array, "2 N"]  # In the order of the compiler's constants, as are those of events.
    event_constants: Float[Array, "7 X"]
    concepts: Float[Array, "C N"]
    motion_overall: Float[Array, "M N"]
    motion_at: Float[Array, "X M N"]  # At each event's frame.
    timed: Float[Array, " X"]  # 0 for the timeless slots, as are their rows and columns in the tables about time.
    kinds: Int[Array, " X"]
    participants: Float[Array, "N X"]
    roles: Float[Array, "2 N X"]  # The object is the event's first participant, or its second.
    earlier: Float[Array, "X X"]  # [a, b]: a is on an earlier frame than b.
    later: Float[Array, "X X"]
    simultaneous: Float[Array, "X X"]
    precedes: Float[Array, "X X"]  # As `earlier`, with ties broken by kind and then by slot.
    ancestors: Float[Array, "X X"]  # [a, b]: if both happen, b is an ancestor of a.
    alike: Float[Array, "X X"]  # The same kind and the same participants.
    counterfactual: Float[Array, "N X"]  # The event is a collision of a pair that collides once the object is removed.


def within_attribute(
    logits: Float[Array, "... C"], members: Bool[Array | np.ndarray, "... C"]
) -> Float[Array, "... C"]:
    return jnp.where(members, logits, EXCLUDED)


def tabulate(scene: Scene, vocabulary: Vocabulary, thresholds: Thresholds, *, hard: bool) -> Tables:
    """With `hard`, every probability is 0 or 1."""

    def probability(logits: Array, threshold: Any = 0.0) -> Array:
        # Padding must weigh exactly nothing, or it would shift the choice among unlikely candidates.
        return (logits > threshold).astype(float) if hard else jnp.where(logits > -CERTAIN, jax.nn.sigmoid(logits), 0.0)

    events, present = scene.events, scene.present.astype(float)
    n, e = len(present), len(events.kinds)
    pairs = pair_slots(n)
    kinds = jnp.concatenate([events.kinds, jnp.full(len(pairs), EventKind.COLLISION)])
    objects = jnp.concatenate([events.objects, pairs])
    roles = jax.nn.one_hot(objects.T, n, axis=1)
    participants = roles.sum(axis=0).T

    is_start, is_end = ((events.kinds == kind) & (events.logits > 0) for kind in (EventKind.START, EventKind.END))
    end = jnp.sum(events.frames * is_end)
    seen = events.frames <= end
    happens = probability(events.logits, jnp.where(seen, 0.0, logit(thresholds.future)))
    stored = happens * (events.kinds <= EventKind.COLLISION)  # The motion events are not among the `events`.
    timed = jnp.stack([stored * seen, stored * ~seen, is_start, is_end, happens * seen])
    timed = jnp.pad(timed, ((0, 0), (0, len(pairs))))
    timeless = jnp.pad(present[pairs].prod(axis=-1), (e, 0))

    earlier = events.frames[:, None] < events.frames
    tie_order = events.kinds * e + jnp.arange(e)
    simultaneous = events.frames[:, None] == events.frames
    precedes = earlier | (simultaneous & (tie_order[:, None] < tie_order))
    causes = earlier.T & (participants[:e] @ participants[:e].T > 0)
    identity = (kinds * (n + 1) + objects.min(axis=-1) + 1) * (n + 1) + objects.max(axis=-1) + 1

    visible = scene.visible & scene.present[:, None]
    at_events = jnp.take(scene.motion, events.frames, axis=1, mode="clip")
    visible_at_events = jnp.take(visible, events.frames, axis=1, mode="fill", fill_value=False)
    observed = visible & (jnp.arange(visible.shape[1]) <= end)
    would_collide = probability(scene.counterfactual[:, objects[:, 0], objects[:, 1]], logit(thresholds.counterfactual))

    def on_all_slots(table: Array, axes: int = 2) -> Array:
        """Padding each instruction's result instead would keep a CPU from vectorising it."""
        return jnp.pad(table.astype(float), [(0, len(pairs))] * axes + [(0, 0)] * (table.ndim - axes))

    return Tables(
        object_constants=jnp.stack([jnp.zeros(n), present]),
        event_constants=jnp.stack([jnp.zeros_like(timeless), timed[0], timed[1], timeless, *timed[2:]]),
        concepts=_concepts(scene.attributes, vocabulary, hard).T,
        motion_overall=probability(_overall(scene.motion, observed, vocabulary)).T,
        motion_at=on_all_slots((probability(at_events) * visible_at_events[..., None]).transpose(1, 2, 0), 1),
        timed=on_all_slots(jnp.ones(e), 1),
        kinds=kinds,
        participants=participants.T,
        roles=roles,
        earlier=on_all_slots(earlier),
        later=on_all_slots(earlier.T),
        simultaneous=on_all_slots(simultaneous),
        precedes=on_all_slots(precedes),
        ancestors=on_all_slots(_closure(causes.astype(float), stored, n)),
        alike=(identity[:, None] == identity).astype(float),
        counterfactual=would_collide * (kinds == EventKind.COLLISION),
    )


def _concepts(logits: Float[Array, "N C"], vocabulary: Vocabulary, hard: bool) -> Float[Array, "N C"]:
    """The values of an attribute exclude each other."""
    scores = within_attribute(logits[:, None], vocabulary.membership)
    shares = jax.nn.one_hot(scores.argmax(axis=-1), scores.shape[-1]) if hard else jax.nn.softmax(scores)
    return shares.sum(axis=1)


def _overall(motion: Float[Array, "N T M"], visible: Bool[Array, "N T"], vocabulary: Vocabulary) -> Float[Array, "N M"]:
    # A minimum over time is a maximum with both signs flipped.
    signs = np.array([1.0 if reading == "ever" else -1.0 for _, reading in vocabulary.motions])
    signed = jnp.where(visible[..., None], signs * motion, EXCLUDED)
    # An object at rest has many frames that tie, and with `max`, rounding would then move the gradient by 1%.
    extreme = signs * jnp.take_along_axis(signed, signed.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    return jnp.where(visible.any(axis=1, keepdims=True), extreme, -CERTAIN)


def _closure(causes: Float[Array, "E E"], happens: Float[Array, " E"], n: int) -> Float[Array, "E E"]:
    """Chains of causes through events that happen. Each link of a shortest chain brings in one of the n objects."""
    links = causes * happens

    def extend(_: int, reach: Array) -> Array:
        return jnp.minimum(causes + links @ reach, 1.0)

    return jax.lax.fori_loop(0, n - 1, extend, causes)
