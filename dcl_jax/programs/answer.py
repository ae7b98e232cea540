"""Runs the hard executor from the host, and reads its registers back. Every answer of a model comes from here."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind, MotionKind
from dcl_jax.programs import language, signatures
from dcl_jax.programs.codes import decode_answer
from dcl_jax.programs.compiler import (
    DEFAULT_LENGTH,
    OBJECT_TYPES,
    Program,
    compile_program,
    compiles,
    lay_out,
    stack_programs,
)
from dcl_jax.programs.executor import Execution, execute
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.motion_events import motion_slots
from dcl_jax.programs.phrases import problem_with
from dcl_jax.programs.plain_operators import in_time_order
from dcl_jax.programs.plain_tracks import default_geometry
from dcl_jax.programs.signatures import Operator
from dcl_jax.programs.tables import EVEN_ODDS, Thresholds
from dcl_jax.scene import LIMITS, Scene, Sizes, event_in_slot, pad_scene, pair_slots, sizes_of
from dcl_visa.padding import padded_size
from dcl_visa.training.inference import predict_all

Tokens = Sequence[str]

# Each axis is padded to one of a few sizes, which bounds the number of compilations. All of CLEVRER fits the first.
MAX_LENGTH = 96
_BUCKETS = (8, 16, LIMITS.objects), (128, 2_048, LIMITS.frames), (80, 320, LIMITS.events)
_PROGRAMS_AT_ONCE = 32


class Answer(NamedTuple):
    """What one program gives on one scene. Objects are the scene's slots."""

    text: str  # After a problem, the answer for the likeliest referent. A choice's is "yes" or "no".
    problem: str | None  # Names the first referent that is absent or ambiguous.
    is_absent: bool  # Some referent is.
    root: Node
    values: dict[Node, Any]  # Each operation's, as in the interpreter's `Step`. None where nothing could be a referent.
    probability: float  # Of "yes".
    event_probabilities: dict[Event, float]  # If it needs dynamics: for each member of its last set of events.
    culprit: Node | None  # What the problem is with.
    member_probabilities: dict[Any, float]  # If it is extended and ends in objects or events: for each of them.


def answer_programs(
    scene: Scene, programs: Sequence[Tokens], vocabulary: Vocabulary, thresholds: Thresholds = EVEN_ODDS
) -> list[Answer]:
    """Runs complete programs on one scene. For a choice, give its program followed by its question's."""
    return answer_scenes([(scene, programs)], vocabulary, thresholds)[0]


def answer_scenes(
    work: Sequence[tuple[Scene, Sequence[Tokens]]],
    vocabulary: Vocabulary,
    thresholds: Thresholds = EVEN_ODDS,
    description: str | None = None,
) -> list[list[Answer]]:
    """Runs each scene's programs, on all devices.

    Args:
        work: Scenes, each with its complete programs.
        vocabulary: The concepts.
        thresholds: Above which a predicted collision happens.
        description: The label of a progress bar, if there should be one.

    Returns:
        For each scene, an answer for each of its programs.
    """
    jobs: dict[tuple[Sizes, int, bool], list[tuple[int, Scene, Program]]] = defaultdict(list)
    for index, (scene, programs) in enumerate(work):
        length, compiled = compile_programs(programs, vocabulary)
        extended = any(program.extended for program in compiled)
        sizes = sizes_of(padded := padded_scene(scene, extended))
        compiled += compiled[-1:] * (-len(compiled) % _PROGRAMS_AT_ONCE)
        for start in range(0, len(compiled), _PROGRAMS_AT_ONCE):
            jobs[sizes, length, extended].append(
                (index, padded, stack_programs(compiled[start : start + _PROGRAMS_AT_ONCE]))
            )
    answers: list[list[Answer]] = [[] for _ in work]
    for bucket in jobs.values():
        executions = predict_all(_batched(vocabulary), thresholds, [job[1:] for job in bucket], 1, description)
        for (index, scene, _), execution in zip(bucket, executions, strict=True):
            events, waiting = event_slots(scene, execution), work[index][1][len(answers[index]) :]
            for row, tokens in enumerate(waiting[:_PROGRAMS_AT_ONCE]):
                answers[index].append(_read(tokens, program_result(execution, row), events, vocabulary))
    return answers


def program_result(execution: Execution, row: int) -> Any:
    """One program's part of an `Execution` that is on the host."""
    return Execution(**{name: array[row] for name, array in vars(execution).items() if array is not None})


@functools.cache
def _batched(vocabulary: Vocabulary) -> Callable[[Thresholds, tuple[Scene, Program]], Execution]:
    def run(thresholds: Thresholds, job: tuple[Scene, Program]) -> Execution:
        return execute(*job, vocabulary, hard=True, thresholds=thresholds)

    return jax.vmap(run, (None, 0))


def padded_scene(scene: Scene, extended: bool) -> Scene:
    """It has a geometry just if the programs can read one, so that all scenes share a compilation."""
    geometry = (scene.geometry or default_geometry(np.asarray(scene.centers))) if extended else None
    return pad_scene(scene.replace(geometry=geometry), Sizes(*map(padded_size, sizes_of(scene), _BUCKETS)))


def compile_programs(programs: Sequence[Tokens], vocabulary: Vocabulary) -> tuple[int, list[Program]]:
    """The shorter of two lengths that holds them all, and the programs at that length. If one is extended, all are."""
    length = DEFAULT_LENGTH if all(compiles(tuple(tokens), vocabulary) for tokens in programs) else MAX_LENGTH
    compiled = [compile_program(tokens, vocabulary, length) for tokens in programs]
    extended = any(program.extended for program in compiled)
    # The pipeline would save less than its compilation costs.
    return length, [program.replace(extended=extended, pipelined=False) for program in compiled]


def event_slots(scene: Scene, execution: Any) -> list[Event]:
    """What each place of an event register stands for, in an `Execution` of several programs."""
    timed = [event_in_slot(scene.events, slot) for slot in range(len(scene.events.kinds))]
    if execution.event_frames is not None:
        rows = zip(*motion_slots(len(scene.present)), execution.event_frames[0, len(timed) :].tolist(), strict=True)
        timed += [Event(MotionKind(kind), (int(objects[0]),), frame) for kind, objects, frame in rows]
    return timed + [Event(EventKind.COLLISION, (i, j), None) for i, j in pair_slots(len(scene.present)).tolist()]


def _read(tokens: Tokens, result: Any, events: list[Event], vocabulary: Vocabulary) -> Answer:
    root = Language(vocabulary).parse(tokens)
    layout, text = lay_out(root, len(result.absent)), decode_answer(result.answer, vocabulary)

    def value(node: Node) -> Any:
        kind = node.signature.result
        if kind == signatures.BOOL:  # Only `negate` can follow, so the steps between it and the end tell its value.
            return (text == "yes") ^ ((_negations(root) - _negations(node)) % 2 == 1)
        if kind in signatures.ANSWER_TYPES:
            return int(text) if kind == signatures.COUNT else text
        if kind == signatures.MOMENT:
            return int(result.frames[layout.registers[node]])
        if kind in OBJECT_TYPES:
            members: tuple[Any, ...] = tuple(np.flatnonzero(result.objects[layout.registers[node]] > 0.5).tolist())
        else:
            slots = np.flatnonzero(result.events[layout.registers[node]] > 0.5)
            members = in_time_order(events[slot] for slot in slots)
        if kind in (signatures.OBJECTS, signatures.EVENTS):
            return members
        if not members:
            return None
        return members[0].frame if kind == signatures.FRAME else members[0]

    culprit = next((node for node, slot in layout.slots.items() if result.absent[slot] or result.ambiguous[slot]), None)
    problem = culprit and problem_with(culprit, ambiguous=bool(result.ambiguous[layout.slots[culprit]]))
    is_absent = any(result.absent[slot] for slot in layout.slots.values())
    values = {node: value(node) for node in root.operations()}

    def probabilities(node: Node) -> dict[Any, float]:
        if node.signature.result in OBJECT_TYPES:
            return dict(enumerate(result.object_probabilities[layout.registers[node]].tolist()))
        return by_event(events, result.event_probabilities[layout.registers[node]])

    sets = [node for node in values if node.signature.result == signatures.EVENTS]
    predicted = probabilities(sets[-1]) if sets and language.needs_dynamics(tokens) else {}
    members = probabilities(root) if root.is_extended and root in layout.registers else {}
    return Answer(text, problem, is_absent, root, values, float(result.probability), predicted, culprit, members)


def by_event(events: Sequence[Event], register: Float[np.ndarray, " X"]) -> dict[Event, float]:
    """A register's probabilities. Where several slots stand for one event, the likeliest counts."""
    return {events[slot]: float(register[slot]) for slot in np.argsort(register, kind="stable") if register[slot] > 0}


def _negations(node: Node) -> int:
    return 1 + _negations(node.arguments[0]) if node.signature.operator == Operator.NEGATE else 0
