"""The order in which CLEVRER's programs use their operators, and where each takes its operands from.

Under `vmap` an instruction costs as much as all the operators that it might hold, and all the registers that it might
read. A step of this pipeline has few of either, so its ten steps together cost far less than the instructions that they
stand in for. A program that does not fit runs on those instructions, with the same result.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dcl_jax.programs.signatures import Operator

FILLED = -1  # In place of a step: a constant, or a result of the first section.


class Step(NamedTuple):
    """The operators that it may hold, and the steps that each of its operands may come from."""

    operators: tuple[Operator, ...]
    objects: tuple[int, ...] = ()
    events: tuple[int, ...] = ()
    event: tuple[int, ...] = ()
    gives_objects: bool = False  # Or else events.


_KIND, _UNIQUE = (Operator.FILTER_KIND,), (Operator.UNIQUE,)
_RELATED = Operator.FILTER_BEFORE, Operator.FILTER_AFTER, Operator.FILTER_ANCESTOR, Operator.GET_COUNTERFACT
_OBJECTS = Operator.FILTER_MOTION_AT, Operator.FILTER_MOTION_OVERALL, Operator.GET_OBJECT, Operator.GET_PARTNER
STEPS = (
    # 0 to 2 name an event, by up to two participants.
    Step(_KIND, objects=(FILLED,), events=(FILLED,)),
    Step(_KIND, objects=(FILLED,), events=(0,)),
    Step((*_UNIQUE, Operator.FILTER_ORDER), events=(0, 1)),
    # 3 to 5 name another, which may share its first filter.
    Step(_KIND, objects=(FILLED,), events=(FILLED, 0)),
    Step(_KIND, objects=(FILLED,), events=(3,)),
    Step(_UNIQUE, events=(0, 3, 4)),
    # 6 and 7 go on to other events, and 8 and 9 to objects.
    Step((*_RELATED, Operator.GET_FRAME), objects=(FILLED,), events=(FILLED,), event=(FILLED, 2, 5)),
    Step(_KIND, objects=(FILLED,), events=(6,)),
    Step(_OBJECTS, objects=(FILLED,), event=(2, 6), gives_objects=True),
    Step(_UNIQUE, objects=(8,), gives_objects=True),
)
LAST = Step((), objects=(FILLED, 8, 9), events=(FILLED, 0, 1, 6, 7), event=(2,))  # Reads off the answer.


def assign_steps(operators: Mapping[int, int], reads: Sequence[Sequence[int | None]]) -> dict[int, int] | None:
    """Gives each slot of the middle section its step, if they all fit.

    Args:
        operators: Each slot's, in order. The last slot is the one that reads off the answer.
        reads: For each slot, the slots that its objects, events and event come from. None for an operand that it lacks.
    """
    assigned: dict[int, int] = {}

    def is_wired(slot: int, step: Step) -> bool:
        pairs = zip(reads[slot], (step.objects, step.events, step.event), strict=True)
        return all(source is None or assigned.get(source, FILLED) in allowed for source, allowed in pairs)

    steps, (*middle, last) = iter(enumerate(STEPS)), operators
    for slot in middle:
        fitting = (index for index, step in steps if operators[slot] in step.operators and is_wired(slot, step))
        if (index := next(fitting, None)) is None:
            return None
        assigned[slot] = index
    return assigned if is_wired(last, LAST) else None
