"""Our operators, beyond CLEVRER's, for one instruction. They follow the conventions of `operators`.

A program that has none of them is compiled without this file's code, and runs none of it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.facts import EventKind, MotionKind
from dcl_jax.programs import plain_tracks as rules
from dcl_jax.programs.operators import BOTH, Conjunction, Instruction, Operands, any_of, row
from dcl_jax.programs.signatures import LABELS, MEASURES, ORDER_LABELS, PAIR_LABELS, Operator
from dcl_jax.programs.tables import Tables
from dcl_jax.programs.tracks import NO_LABEL, TrackRow, Tracks

CHOOSING = (
    *(Operator.JUST_BEFORE, Operator.JUST_AFTER, Operator.GET_NTH),
    *(Operator.GET_EXTREME, Operator.GET_NEAREST, Operator.GET_TRIGGER),
)
_SHARPNESS = 16.0  # The logit that a comparison of counts gains with each member.


class MoreTables(NamedTuple):
    """What they read besides the `Tables`."""

    frames: Float[Array, " X"]
    moving: Float[Array, "T M N"]  # Each motion in each frame.
    moves_anyway: Float[Array, " N"]  # It enters, or moves when it is first seen.
    hits: Float[Array, " N"]  # The number of its observed collisions.
    triggers: Float[Array, "X X"]  # [a, b]: b is the collision that brings about a, or is a itself.
    causes: Float[Array, "2 X N"]  # The event would not happen without the object; and it is no participant.


class MoreOperands(NamedTuple):
    objects: Float[Array, " N"]  # The second of the kind.
    events: Float[Array, " X"]


class Now(NamedTuple):
    """The time that an instruction is about."""

    frame: Int[Array, ""]
    tracks: TrackRow


class Readout(NamedTuple):
    """What a last instruction gives. Each is zero for any other operator than its own."""

    truth: Float[Array, ""]
    number: Float[Array, ""]
    votes: Float[Array, " C"]  # How many of the objects have each concept, as logits.
    label: Int[Array, ""]
    matches: Int[Array, ""]  # Less than 1 if the answer has nothing to be about, and more if it is a tie.


def tabulate_more(
    tracks: Tracks, tables: Tables, frames: Int[Array, " E"], conjunction: Conjunction, hard: bool
) -> MoreTables:
    """`frames` are those of the events, with the motion events."""

    def probability(logits: Array) -> Array:
        return (logits > 0).astype(float) if hard else jax.nn.sigmoid(logits)

    kinds, participants, present = tables.kinds, tables.participants, tables.object_constants[1]
    frames, is_collision = jnp.pad(frames, (0, len(kinds) - len(frames))), kinds == EventKind.COLLISION
    observed, shared = tables.event_constants[1], participants.T @ participants > 0
    lead = frames[:, None] - frames
    in_reach = (lead >= -rules.WINDOW * (kinds == MotionKind.STOP_MOVING)[:, None]) & (kinds != EventKind.IN)[:, None]
    in_reach &= (lead <= 2 * rules.SHIFT) | (kinds == EventKind.OUT)[:, None]
    candidates = shared & in_reach & is_collision & (observed > 0.5)
    latest = candidates & (frames == jnp.where(candidates, frames, -1).max(1, keepdims=True))
    triggers = jnp.where(is_collision[:, None], jnp.eye(len(kinds)), latest * observed)
    causes = jnp.minimum(triggers @ (1 - tables.counterfactual.T), 1) * present
    first = jnp.take_along_axis(tracks.moving, tracks.first[:, None], 1)[:, 0]
    ways = probability(first) * tracks.seen.any(1), jnp.minimum(participants @ (observed * (kinds == EventKind.IN)), 1)
    return MoreTables(
        frames=frames.astype(float),
        moving=(probability(tracks.scene.motion) * tracks.seen[..., None]).transpose(1, 2, 0),
        moves_anyway=any_of(jnp.stack(ways), 0, conjunction),
        hits=participants @ (observed * is_collision),
        triggers=triggers,
        causes=causes * (1 - participants.T * jnp.stack([~is_collision, jnp.ones_like(is_collision)])[..., None]),
    )


def at(table: TrackRow, frame: Int[Array, ""], end: Int[Array, ""]) -> Now:
    """Nothing is seen in a predicted frame."""
    found, is_seen = TrackRow(*(array[jnp.minimum(frame, end)] for array in table)), frame <= end
    labels = jnp.where(is_seen, found.labels, NO_LABEL)
    return Now(frame, found._replace(seen=found.seen & is_seen, tests=found.tests & is_seen, labels=labels))


def to_frame(
    instruction: Instruction, tracks: Tracks, marked: Int[Array, ""]
) -> tuple[Int[Array, ""], Bool[Array, ""]]:
    """The frame that an operator gives, and whether the video lacks it. `marked` is that of the event that it chose."""
    is_second, geometry = instruction.operator == Operator.AT_SECOND, tracks.geometry
    gaps = abs(jnp.where(is_second, geometry.seconds, geometry.frame_ids) - instruction.literal)
    gaps = jnp.where(tracks.frames <= tracks.end, gaps, jnp.inf)
    shift = instruction.select(
        {Operator.JUST_BEFORE: jnp.array(-rules.SHIFT), Operator.JUST_AFTER: jnp.array(rules.SHIFT)}
    )
    shifted = jnp.where(marked > tracks.end, marked, jnp.clip(marked + shift.astype(int), 0, tracks.end))
    on_clock = instruction.among(Operator.AT_FRAME, Operator.AT_SECOND)
    frame = jnp.select([on_clock, instruction.operator == Operator.HALF_WAY], [gaps.argmin(), tracks.end // 2], shifted)
    return frame, on_clock & (gaps.min() > jnp.where(is_second, rules.SECOND_SLACK, rules.FRAME_SLACK))


def to_sets(
    instruction: Instruction,
    now: Now,
    membership: Bool[np.ndarray, "A C"],
    conjunction: Conjunction,
    tables: Tables,
    more: MoreTables,
    operands: Operands,
    seconds: MoreOperands,
) -> tuple[Float[Array, " N"], Float[Array, " X"]]:
    """The objects that an operator gives, and the events. One of the two is zero."""
    both, literal, (objects, events, event), others = BOTH[conjunction], instruction.literal, operands, seconds.objects

    def some(probabilities: Array, axis: int = 0) -> Array:
        return any_of(probabilities, axis, conjunction)

    seen, distinct, given = now.tracks.seen, 1 - jnp.eye(len(objects)), events + event
    distances = jnp.linalg.norm(now.tracks.ground[:, None] - now.tracks.ground, axis=-1) @ jax.lax.stop_gradient(others)
    is_near, measure = instruction.operator == Operator.GET_NEAREST, row(now.tracks.measures.T, literal)
    measure = jnp.where(is_near, jnp.where(literal == 0, -distances, distances), measure)
    # [i, j]: i is more so than j.
    ahead = jnp.where(
        ~is_near & (literal == len(MEASURES) - 1),
        (more.hits[:, None] - more.hits).clip(0, 1),
        measure[:, None] > measure,
    )
    entrants = objects * seen * jnp.where(is_near, (1 - others) * (others @ seen), 1)
    alike = (tables.concepts.T * row(jnp.asarray(membership), literal)) @ tables.concepts * distinct
    would_collide = some((others @ tables.counterfactual) * (1 - tables.timed) * tables.participants, 1)
    qualities = {
        Operator.FILTER_TRACK: row(now.tracks.tests.T, literal),
        Operator.FILTER_COMPARED: seen * (ahead @ (others * seen)),
        Operator.FILTER_SAME: some(both(alike, others), 1),
        Operator.FILTER_MOVING_WITHOUT: both(some(jnp.stack([more.moves_anyway, would_collide])), 1 - others),
        Operator.FILTER_AMONG: others,
        Operator.FILTER_OTHER: 1 - others,
    }
    if more.moving.shape[1]:  # A vocabulary may have no motions.
        qualities[Operator.FILTER_MOTION_THEN] = row(row(more.moving, now.frame), literal) * seen
    mine, theirs = objects @ tables.roles, others @ tables.roles  # For each event's first participant, and its second.
    best = both(entrants, 1 - some(both(ahead, entrants[:, None])))
    named = {
        Operator.UNION: some(jnp.stack([objects, others])),
        Operator.GET_OBJECTS: some(given * tables.participants, 1),
        Operator.GET_PARTNERS: some(some(both(events, mine[::-1])[:, None] * tables.roles, 2)),
        Operator.GET_CAUSES: some(both(given[:, None], row(more.causes, literal))),
        Operator.GET_EXTREME: best,
        Operator.GET_NEAREST: best,
    }
    rank = jnp.round((events * tables.timed) @ tables.precedes)
    passes = {
        Operator.FILTER_BETWEEN: some(both(mine, theirs[::-1])),
        Operator.FILTER_AMONG: seconds.events,
        Operator.FILTER_UNTIL: (more.frames < now.frame) * tables.timed,
        Operator.FILTER_SINCE: (more.frames > now.frame) * tables.timed,
        Operator.GET_NTH: (rank == literal - 1) * tables.timed,
    }
    others_named = {
        Operator.UNION: some(jnp.stack([given, seconds.events])),
        Operator.GET_TRIGGER: event @ more.triggers,
        Operator.JUST_BEFORE: event * tables.timed,
        Operator.JUST_AFTER: event * tables.timed,
    }
    return (
        both(objects, instruction.select(qualities)) + instruction.select(named),
        both(events, instruction.select(passes)) + instruction.select(others_named),
    )


def lacks_subject(
    instruction: Instruction, now: Now, operands: Operands, others: Float[Array, " N"]
) -> Bool[Array, ""]:
    """Whether it compares with an object that is out of view, or asks why of no event."""
    is_why = (instruction.operator == Operator.GET_CAUSES) & (instruction.literal == 1)
    is_gone = (instruction.operator == Operator.FILTER_COMPARED) & (others @ now.tracks.seen < 0.5)
    return is_gone | (is_why & ((operands.events + operands.event).sum() < 0.5))


def read_out(
    instruction: Instruction,
    now: Now,
    membership: Bool[np.ndarray, "A C"],
    conjunction: Conjunction,
    tables: Tables,
    more: MoreTables,
    operands: Operands,
    seconds: MoreOperands,
) -> Readout:
    """The answer of a last instruction."""
    both, literal, (objects, events, event), (others, later) = BOTH[conjunction], instruction.literal, operands, seconds
    having = both(tables.concepts, objects) * row(jnp.asarray(membership), literal)[:, None]
    votes, distinct = having.sum(1), any_of(having, 1, conjunction).sum()
    excess = objects.sum() + events.sum() - others.sum() - later.sum() - literal
    gap, are_timed = (event - later) @ more.frames, (event @ tables.timed) * (later @ tables.timed) > 0.5
    among = jnp.clip(both(objects, others).sum(), 1e-6, 1 - 1e-6)
    truths = {
        Operator.IS_AMONG: jax.scipy.special.logit(among),
        Operator.MORE: _SHARPNESS * (excess - 0.5),
        Operator.FEWER: _SHARPNESS * (-excess - 0.5),
        Operator.AS_MANY: _SHARPNESS * (0.5 - abs(excess)),
        Operator.ALL_SAME: _SHARPNESS * (1.5 - distinct),
        Operator.SAME_TIME: _SHARPNESS * (rules.FRAME_SLACK + 0.5 - abs(gap)),
    }
    one, other, measure = objects.argmax(), others.argmax(), row(now.tracks.measures.T, 2 * literal)
    pair_labels = jnp.array([list(map(LABELS.index, words)) for words in PAIR_LABELS.values()])
    labels = {
        Operator.TRACK_LABEL: row(now.tracks.labels[one], literal),
        Operator.PAIR_LABEL: row(pair_labels, literal)[(measure[one] <= measure[other]).astype(int)],
        Operator.ORDER_LABEL: jnp.array(list(map(LABELS.index, ORDER_LABELS)))[
            jnp.sign(jnp.round(gap)).astype(int) + 1
        ],
    }
    lacking = {
        Operator.TRACK_LABEL: labels[Operator.TRACK_LABEL] == NO_LABEL,
        Operator.PAIR_LABEL: ~(now.tracks.seen[one] & now.tracks.seen[other]) | (one == other),
        Operator.ORDER_LABEL: ~are_timed,
        Operator.SAME_TIME: ~are_timed,
        Operator.ALL_SAME: objects.sum() < 1.5,
        Operator.MOST_COMMON: 1 - jnp.sum((votes > votes.max() - 0.5) & (votes > 0.5)),
    }
    return Readout(
        truth=instruction.select(truths),
        number=instruction.select({Operator.COUNT_DISTINCT: distinct, Operator.COUNT_EXCESS: jnp.maximum(excess, 0)}),
        votes=instruction.select({Operator.MOST_COMMON: _SHARPNESS * votes}),
        label=instruction.select(labels).astype(int),
        matches=1 - instruction.select(lacking).astype(int),
    )
