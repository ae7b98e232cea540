"""The operators of table 9, for one instruction.

A set is a probability for each slot, and a single object or event is a distribution over the slots. A frame is the
event that marks it. Probabilities of 0 and 1 give the interpreter's results.
"""

import functools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.programs.signatures import ORDERS, Operator
from dcl_jax.programs.tables import Tables

# How "and" is read: as independent probabilities, or as the paper's minimum. "Or" is the dual.
Conjunction: TypeAlias = Literal["product", "min"]
BOTH = {"product": jnp.multiply, "min": jnp.minimum}

# These give candidates, of which the executor keeps one.
CHOOSING = (Operator.UNIQUE, Operator.FILTER_ORDER, Operator.GET_FRAME, Operator.GET_OBJECT, Operator.GET_PARTNER)

_EPSILON = 1e-5  # Keeps the logarithm of a complement finite.
TINY = 1e-12  # Guards divisions. Its square, which their gradients hold, is still a normal float32.


class Instruction(struct.PyTreeNode):
    operator: Int[Array, ""]
    literal: Int[Array, ""]
    # What `operator` can be. XLA drops the work of every other.
    possible: tuple[Operator, ...] = struct.field(pytree_node=False, default=tuple(Operator))

    def among(self, *operators: Operator) -> Bool[Array, ""]:
        matches = (self.operator == operator for operator in operators if operator in self.possible)
        return functools.reduce(jnp.logical_or, matches, jnp.zeros((), bool))

    def select(self, cases: Mapping[Operator, Array]) -> Array:
        """The case of this instruction's operator, or zero if it has none."""
        possible = (operator for operator in cases if operator in self.possible)
        return sum((cases[operator] * (self.operator == operator) for operator in possible), jnp.zeros(()))


class Operands(NamedTuple):
    """Those that an instruction does not read are zero."""

    objects: Float[Array, " N"]  # A set of objects, or a single one.
    events: Float[Array, " X"]
    event: Float[Array, " X"]


def filter_all(filters: Int[Any, "l C"], tables: Tables, conjunction: Conjunction) -> Float[Array, "l N"]:
    """The objects that pass each row's filters."""
    present = tables.object_constants[1]
    if conjunction == "min":
        return jnp.minimum(present, jnp.where(filters[..., None] > 0, tables.concepts, 1.0).min(1))
    return present * jnp.exp(filters.astype(float) @ jnp.log(jnp.maximum(tables.concepts, TINY**2)))


def to_sets(
    instruction: Instruction, tables: Tables, operands: Operands, conjunction: Conjunction
) -> tuple[Float[Array, " N"], Float[Array, " X"]]:
    """The objects that an operator gives, and the events or the frame. One of the two is zero."""
    both, (objects, events, event), literal = BOTH[conjunction], operands, instruction.literal
    participants, motion_then = jnp.sum(event * tables.participants, 1), jnp.tensordot(event, tables.motion_at, axes=1)
    qualities = {
        Operator.FILTER_ATTRIBUTE: row(tables.concepts, literal),
        Operator.UNIQUE: jnp.ones(()),
    }
    if len(motion_then):  # A vocabulary may have no motions.
        qualities[Operator.FILTER_MOTION_AT] = row(motion_then, literal)
        qualities[Operator.FILTER_MOTION_OVERALL] = row(tables.motion_overall, literal)
    named = {Operator.GET_OBJECT: participants, Operator.GET_PARTNER: both(participants, 1 - objects)}

    passes = {  # Those in time are expectations over the reference event, and no timeless event passes them.
        Operator.FILTER_BEFORE: event @ tables.later,
        Operator.FILTER_AFTER: event @ tables.earlier,
        Operator.FILTER_ANCESTOR: event @ tables.ancestors,
        Operator.FILTER_ORDER: _has_rank(events * tables.timed, tables.precedes, literal) * tables.timed,
        Operator.GET_FRAME: tables.timed,
        Operator.FILTER_KIND: _involves(tables, objects, conjunction) * (tables.kinds == literal),
        Operator.GET_COUNTERFACT: objects @ tables.counterfactual,
        Operator.UNIQUE: jnp.ones(()),
    }
    return (
        both(objects, instruction.select(qualities)) + instruction.select(named),
        both(jnp.where(instruction.among(Operator.GET_FRAME), event, events), instruction.select(passes)),
    )


def to_truth(
    instruction: Instruction, tables: Tables, operands: Operands, conjunction: Conjunction
) -> Float[Array, ""]:
    """The logit of `exist` or `belong_to`."""
    objects, events, event = operands
    cases = {
        Operator.EXIST: jnp.ones(()),
        Operator.OBJECT_BELONGS: _involves(tables, objects, conjunction),
        Operator.EVENT_BELONGS: event @ tables.alike,
    }
    members = jnp.concatenate(
        [BOTH[conjunction](events, instruction.select(cases)), objects * (instruction.operator == Operator.EXIST)]
    )
    log_none = _log_complement(members).sum() if conjunction == "product" else _log_complement(members.max())
    return jnp.log(TINY - jnp.expm1(log_none)) - log_none


def any_of(probabilities: Array, axis: int, conjunction: Conjunction) -> Array:
    """The "or" along an axis. An instruction also computes the operators that it lacks, which may give sums over 1."""
    if conjunction == "min":
        return probabilities.max(axis)
    return -jnp.expm1(_log_complement(jnp.where(probabilities > 1, 1, probabilities)).sum(axis))


@jax.custom_jvp
def row(table: Float[Array, "rows ..."], index: Int[Array, ""]) -> Array:
    """Indexing, with the gradient of a masked sum. That of plain indexing is a scatter, which is slow."""
    return jnp.take(table, index, 0, mode="clip")


@row.defjvp
def _row_tangent(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    table, index = primals
    chosen = jnp.arange(len(table)) == jnp.minimum(index, len(table) - 1)
    return row(table, index), jnp.sum(tangents[0] * chosen.reshape(-1, *[1] * (table.ndim - 1)), 0)


def _involves(tables: Tables, objects: Float[Array, " N"], conjunction: Conjunction) -> Float[Array, " X"]:
    first, second = objects @ tables.roles[0], objects @ tables.roles[1]
    return first + second - BOTH[conjunction](first, second)


def _log_complement(probabilities: Float[Array, "*slots"]) -> Float[Array, "*slots"]:
    return jnp.log1p(-(1 - _EPSILON) * probabilities)


def _has_rank(events: Float[Array, " X"], precedes: Float[Array, "X X"], order: Int[Array, ""]) -> Float[Array, " X"]:
    """For each event, the probability that none comes before it, that exactly one does, or that none comes after."""
    log_absent = _log_complement(events)
    odds = events / (1 - (1 - _EPSILON) * events)
    log_none_before, odds_before = log_absent @ precedes, odds @ precedes
    log_none_after = log_absent.sum() - log_none_before - log_absent
    none = jnp.exp(jnp.where(order == ORDERS.index("last"), log_none_after, log_none_before))
    return none * jnp.where(order == ORDERS.index("second"), odds_before, 1.0)
