"""Turns postfix tokens into the fixed-size instruction arrays that the executor runs.

Under `vmap` an instruction costs as much as all the operators that it might hold, and operators on events cost far
more than those on objects. So a program has three sections: two thirds of its slots only filter objects by attribute
and pick one, the last slot reads off the answer, and the slots between hold anything. Each slot of the first section
lists all the filters that lead to it, so those slots run side by side. The slots between run as the steps of the
`pipeline`, if they fit it.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs import language, pipeline, signatures
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.signatures import Operator
from dcl_visa.errors import InputError

DEFAULT_LENGTH = 24  # Just holds CLEVRER's longest program: an explanatory choice followed by its negated question.

# Registers that are filled before the first instruction. Register 0 is the empty set, which unused sources name.
OBJECT_CONSTANTS = ("", "objects")
EVENT_CONSTANTS = ("", "events", "unseen_events", "all_events", "start", "end", "motion_events")

OBJECT_TYPES = (signatures.OBJECTS, signatures.OBJECT)
# An instruction reads objects, events and a single event; a second of the objects, or of the events; and a time.
_FIRST_SOURCE = {signatures.OBJECTS: 0, signatures.OBJECT: 0, signatures.EVENTS: 1, signatures.EVENT: 2}
_SECOND_SOURCE = {signatures.OBJECTS: 3, signatures.OBJECT: 3, signatures.EVENTS: 4, signatures.EVENT: 4}
_TIME_SOURCE = 5


class Program(struct.PyTreeNode):
    """A compiled program: a pytree of instructions, whose empty slots hold Operator.LITERAL. Several stack on Q."""

    operators: Int[Array | np.ndarray, "*Q L"]
    sources: Int[Array | np.ndarray, "*Q L 6"]  # The registers read. A time has its event register's number.
    literals: Int[Array | np.ndarray, "*Q L"]  # A concept, attribute, motion, order, number or kind of event.
    filters: Int[Array | np.ndarray, "*Q l C"]  # For each slot of the first section, how often each concept is asked.
    negated: Bool[Array | np.ndarray, "*Q"]  # Whether an odd number of `negate` follows the last instruction.
    steps: Int[Array | np.ndarray, "*Q S"]  # The slot that each step of the pipeline runs, or L for none.
    # Whether any needs more than CLEVRER's operators, and whether all fit the pipeline. Both are static, so that a
    # program pays only for what it or its stack uses.
    extended: bool = struct.field(pytree_node=False, default=False)
    pipelined: bool = struct.field(pytree_node=False, default=False)


class Layout(NamedTuple):
    """Where the operations of a program run, and where their results stay. Repeated subexpressions share both."""

    slots: Mapping[Node, int]
    registers: Mapping[Node, int]  # Into the object or the event registers, by the node's type.


class ProgramTooLongError(InputError):
    pass


def attribute_slots(length: int) -> int:
    """The size of the first section."""
    return 2 * length // 3


def compile_program(program: str | Iterable[str], vocabulary: Vocabulary, length: int = DEFAULT_LENGTH) -> Program:
    """Compiles a program for `execute`. It runs on the host, and its arrays can be passed to any JAX function.

    Args:
        program: Postfix tokens, in a list or with spaces between, such as "objects red filter_color count". For a
            choice, give its program followed by its question's.
        vocabulary: The concepts that the program may name.
        length: The number of instruction slots. The executor compiles up to three times for each length.

    Returns:
        The instructions, as NumPy arrays.

    Raises:
        InputError: If the program is ill-formed, or needs more slots.
    """
    return _compile(language.tokenize(program), vocabulary, length)


@functools.lru_cache(maxsize=2**16)
def compiles(tokens: tuple[str, ...], vocabulary: Vocabulary, length: int = DEFAULT_LENGTH) -> bool:
    try:
        compile_program(tokens, vocabulary, length)
    except InputError:
        return False
    return True


def stack_programs(programs: Sequence[Program]) -> Program:
    """Joins programs, so that one call of `execute` runs them all.

    Args:
        programs: Compiled programs of one length.

    Returns:
        Their arrays, with a new leading axis Q.
    """
    extended, pipelined = any(each.extended for each in programs), all(each.pipelined for each in programs)
    alike = (program.replace(extended=extended, pipelined=pipelined) for program in programs)
    return jax.tree.map(lambda *arrays: np.stack(arrays), *alike)


def lay_out(root: Node, length: int) -> Layout:
    """Gives each operation a slot and a register."""
    split = attribute_slots(length)
    first_section, middle_section = iter(range(split)), iter(range(split, length - 1))
    slots: dict[Node, int] = {}
    registers: dict[Node, int] = {}
    for node in dict.fromkeys(root.operations()):
        gives_objects = node.signature.result in OBJECT_TYPES
        if node.token in (*OBJECT_CONSTANTS, *EVENT_CONSTANTS):
            registers[node] = (OBJECT_CONSTANTS if gives_objects else EVENT_CONSTANTS).index(node.token)
        elif node.signature.result not in signatures.ANSWER_TYPES:
            slot = next(first_section, None) if _needs_only_attributes(node) else None
            slot = next(middle_section, None) if slot is None else slot
            if slot is None:
                words = " ".join(operation.token for operation in root.operations())
                raise ProgramTooLongError(
                    f"The program '{words:.200}' does not fit in {length} instructions. Ask something simpler."
                )
            slots[node] = slot
            registers[node] = len(OBJECT_CONSTANTS) + slot if gives_objects else len(EVENT_CONSTANTS) + slot - split
        elif node.signature.operator != Operator.NEGATE:
            slots[node] = length - 1
    return Layout(slots, registers)


def _needs_only_attributes(node: Node) -> bool:
    allowed = (Operator.OBJECTS, Operator.FILTER_ATTRIBUTE, Operator.UNIQUE)
    return all(operation.signature.operator in allowed for operation in node.operations())


@functools.lru_cache(maxsize=1 << 17)
def _compile(tokens: tuple[str, ...], vocabulary: Vocabulary, length: int) -> Program:
    root = Language(vocabulary).parse(tokens)
    layout = lay_out(root, length)
    table = np.zeros((length, 8), np.int32)
    operators, sources, literals = table[:, 0], table[:, 1:7], table[:, 7]
    filters = np.zeros((attribute_slots(length), len(vocabulary.concepts)), np.int8)
    for node, slot in layout.slots.items():
        operators[slot], literals[slot] = node.signature.operator, node.signature.parameter
        read: set[int] = set()
        for argument in node.arguments:
            kind = argument.signature.result
            if kind in _FIRST_SOURCE:
                is_second = node.signature.is_extended and _SECOND_SOURCE[kind] in read
                sources[slot, (_SECOND_SOURCE if is_second else _FIRST_SOURCE)[kind]] = layout.registers[argument]
                read.add(_SECOND_SOURCE[kind])
            elif kind in (signatures.FRAME, signatures.MOMENT):
                sources[slot, [_FIRST_SOURCE[signatures.EVENT], _TIME_SOURCE]] = layout.registers[argument]
            elif kind != signatures.NULL:
                literals[slot] = argument.signature.parameter
        if slot < len(filters):
            for operation in node.operations():
                if operation.signature.operator == Operator.FILTER_ATTRIBUTE:
                    filters[slot, operation.arguments[1].signature.parameter] += 1
    negations = sum(node.signature.operator == Operator.NEGATE for node in root.operations())
    steps = None if root.is_extended else _pipeline_steps(operators, sources)
    slots = np.array(steps or [length] * len(pipeline.STEPS), np.int32)
    arrays = operators, sources, literals, filters, np.array(negations % 2 == 1), slots
    for array in arrays:
        array.flags.writeable = False  # The cache hands the same arrays to every caller.
    return Program(*arrays, root.is_extended, steps is not None)


def _pipeline_steps(operators: Int[np.ndarray, " L"], sources: Int[np.ndarray, "L 6"]) -> list[int] | None:
    """`Program.steps`, if the program fits the pipeline."""
    length, split = len(operators), attribute_slots(len(operators))
    # The slot that wrote each register. A constant's lies before the middle section.
    writers = sources[:, :3] - np.array([len(OBJECT_CONSTANTS), *[len(EVENT_CONSTANTS) - split] * 2])
    reads = np.ma.array(writers, mask=sources[:, :3] == 0).tolist()  # None for the empty register.
    late = [slot for slot in range(split, length) if operators[slot] or slot == length - 1]
    if (assigned := pipeline.assign_steps({slot: operators[slot] for slot in late}, reads)) is None:
        return None
    slots = {step: slot for slot, step in assigned.items()}
    return [slots.get(step, length) for step in range(len(pipeline.STEPS))]
