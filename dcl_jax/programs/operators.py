"""The operators of table 9, for one instruction.

A set is a probability for each slot, and a single object or event is a distribution over the slots. A frame is the
event that marks it. Probabilities of 0 and 1 give the interpreter's results.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.programs.language import ORDERS, Operator
from dcl_jax.programs.tables import Tables

# How "and" is read: as independent probabilities, or as the paper's minimum. "Or" is the dual.
Conjunction: TypeAlias = Literal["product", "min"]
_BOTH = {"product": jnp.multiply, "min": jnp.minimum}

# These give candidates, of which the executor keeps one.
CHOOSING = (Operator.UNIQUE, Operator.FILTER_ORDER, Operator.GET_FRAME, Operator.GET_OBJECT, Operator.GET_PARTNER)

_DOUBT = 1e-5  # Keeps the logarithm of a complement finite.
TINY = 1e-12  # Guards divisions. Its square, which their gradients hold, is still a normal float32.


class Instruction(NamedTuple):
    operator: Int[Array, ""]
    literal: Int[Array, ""]

    def among(self, *operators: Operator) -> Bool[Array, ""]:
        return jnp.any(self.operator == jnp.array(operators))

    def select(self, cases: Mapping[Operator, Array]) -> Array:
        """The case of this instruction's operator, or zero if it has none."""
        result = jnp.zeros(())
        for operator, value in cases.items():
            result = jnp.where(self.operator == operator, value, result)
        return result


class Operands(NamedTuple):
    """Those that an instruction does not read are zero."""

    objects: Float[Array, " N"]  # A set of objects, or a single one.
    events: Float[Array, " X"]
    event: Float[Array, " X"]


def filter_objects(
    instruction: Instruction, tables: Tables, objects: Float[Array, " N"], conjunction: Conjunction
) -> Float[Array, " N"]:
    """The operators that need nothing but attributes."""
    filtered = _BOTH[conjunction](objects, _row(tables.concepts, instruction.literal))
    return instruction.select({Operator.FILTER_ATTRIBUTE: filtered, Operator.UNIQUE: objects})


def to_objects(
    instruction: Instruction, tables: Tables, operands: Operands, conjunction: Conjunction
) -> Float[Array, " N"]:
    """The operators that give objects; zero for the others."""
    both, (objects, _, event) = _BOTH[conjunction], operands
    motion_then = jnp.tensordot(event[: len(tables.motion_at)], tables.motion_at, axes=1)
    participants = event @ tables.participants
    cases = {
        Operator.FILTER_MOTION_AT: both(objects, _row(motion_then, instruction.literal)),
        Operator.FILTER_MOTION_OVERALL: both(objects, _row(tables.motion_overall, instruction.literal)),
        Operator.GET_OBJECT: participants,
        Operator.GET_PARTNER: both(participants, 1 - objects),
    }
    return instruction.select(cases) + filter_objects(instruction, tables, objects, conjunction)


def to_events(
    instruction: Instruction, tables: Tables, operands: Operands, conjunction: Conjunction
) -> Float[Array, " X"]:
    """The operators that give events or a frame; zero for the others."""
    objects, events, event = operands
    e = len(tables.earlier)
    in_time = {  # Expectations over the reference event. No timeless event passes.
        Operator.FILTER_BEFORE: event[:e] @ tables.later,
        Operator.FILTER_AFTER: event[:e] @ tables.earlier,
        Operator.FILTER_ANCESTOR: event[:e] @ tables.ancestors,
        Operator.FILTER_ORDER: _has_rank(events[:e], tables.precedes, instruction.literal),
        Operator.GET_FRAME: jnp.ones(()),
    }
    timeless = {
        Operator.FILTER_KIND: _involves(tables, objects, conjunction) * (tables.kinds == instruction.literal),
        Operator.GET_COUNTERFACT: objects @ tables.counterfactual,
        Operator.UNIQUE: jnp.ones(()),
    }
    passes = jnp.pad(instruction.select(in_time), (0, len(events) - e)) + instruction.select(timeless)
    return _BOTH[conjunction](jnp.where(instruction.operator == Operator.GET_FRAME, event, events), passes)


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
    witnesses = jnp.concatenate(
        [_BOTH[conjunction](events, instruction.select(cases)), objects * (instruction.operator == Operator.EXIST)]
    )
    log_none = _log_complement(witnesses).sum() if conjunction == "product" else _log_complement(witnesses.max())
    return jnp.log(TINY - jnp.expm1(log_none)) - log_none


def _row(table: Float[Array, "rows N"], index: Int[Array, ""]) -> Float[Array, " N"]:
    """A product in place of indexing, whose gradient would be a scatter."""
    return (jnp.arange(len(table)) == index).astype(float) @ table


def _involves(tables: Tables, objects: Float[Array, " N"], conjunction: Conjunction) -> Float[Array, " X"]:
    first, second = objects @ tables.roles[0], objects @ tables.roles[1]
    return first + second - _BOTH[conjunction](first, second)


def _log_complement(probabilities: Float[Array, "*slots"]) -> Float[Array, "*slots"]:
    return jnp.log1p(-(1 - _DOUBT) * probabilities)


def _has_rank(events: Float[Array, " E"], precedes: Float[Array, "E E"], order: Int[Array, ""]) -> Float[Array, " E"]:
    """For each event, the probability that none comes before it, that exactly one does, or that none comes after."""
    log_absent = _log_complement(events)
    log_none_before = log_absent @ precedes
    log_none_after = log_absent.sum() - log_none_before - log_absent
    none = jnp.exp(jnp.where(order == ORDERS.index("last"), log_none_after, log_none_before))
    odds = events / (1 - (1 - _DOUBT) * events)
    return none * jnp.where(order == ORDERS.index("second"), odds @ precedes, 1.0)
