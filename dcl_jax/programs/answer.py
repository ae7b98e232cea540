"""Answers programs on scenes with the hard executor, from the host."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind
from dcl_jax.programs import language
from dcl_jax.programs.codes import NO_CODE, decode_answer
from dcl_jax.programs.compiler import (
    DEFAULT_LENGTH,
    OBJECT_TYPES,
    Program,
    ProgramTooLongError,
    compile_program,
    lay_out,
    stack_programs,
)
from dcl_jax.programs.executor import execute
from dcl_jax.programs.interpreter import NO_ANSWER, Step, in_time_order
from dcl_jax.programs.language import Language, Node, Operator
from dcl_jax.programs.phrases import problem_with
from dcl_jax.scene import LIMITS, Scene, Sizes, event_in_slot, pad_scene, pair_slots, sizes_of
from dcl_visa.padding import padded_size
from dcl_visa.training.inference import predict_all

Tokens = Sequence[str]

# Each axis is padded to one of a few sizes, which bounds the number of compilations. All of CLEVRER fits the first.
MAX_LENGTH = 96
_BUCKETS = (8, 16, LIMITS.objects), (128, 2_048, LIMITS.frames), (80, 320, LIMITS.events)
_PROGRAMS_AT_ONCE = 32


class Answer(NamedTuple):
    text: str  # After a problem, the answer for the likeliest referent. A choice's is "yes" or "no".
    problem: str | None  # Names the first referent that is absent or ambiguous.
    steps: tuple[Step, ...]  # Objects are the scene's slots. The value is None where nothing could be a referent.


def answer_programs(scene: Scene, programs: Sequence[Tokens], vocabulary: Vocabulary) -> list[Answer]:
    """Runs complete programs on one scene. For a choice, give its program followed by its question's."""
    return answer_scenes([(scene, programs)], vocabulary)[0]


def answer_scenes(
    work: Sequence[tuple[Scene, Sequence[Tokens]]], vocabulary: Vocabulary, description: str | None = None
) -> list[list[Answer]]:
    """Runs each scene's programs, on all devices. With a description, shows a progress bar."""
    jobs: dict[tuple[Sizes, int], list[tuple[int, Scene, Program]]] = defaultdict(list)
    for index, (scene, programs) in enumerate(work):
        sizes = sizes_of(padded := padded_scene(scene))
        length, compiled = compile_programs(programs, vocabulary)
        compiled += compiled[-1:] * (-len(compiled) % _PROGRAMS_AT_ONCE)
        for start in range(0, len(compiled), _PROGRAMS_AT_ONCE):
            jobs[sizes, length].append((index, padded, stack_programs(compiled[start : start + _PROGRAMS_AT_ONCE])))

    answers: list[list[Answer]] = [[] for _ in work]
    for bucket in jobs.values():
        outcomes = predict_all(_runner(vocabulary), {}, [job[1:] for job in bucket], 1, description)
        for (index, scene, _), outcome in zip(bucket, outcomes, strict=True):
            events = event_slots(scene)
            waiting = work[index][1][len(answers[index]) :]
            for tokens, *row in zip(waiting, *outcome, strict=False):  # Ends with the programs or with this job.
                answers[index].append(_decode(tokens, _Outcome(*row), events, vocabulary))
    return answers


class _Outcome(NamedTuple):
    """An `Execution` cut down to what the host reads."""

    answer: Int[Array, "*Q"]
    objects: Bool[Array, "*Q object_registers N"]
    events: Bool[Array, "*Q event_registers X"]
    absent: Bool[Array, "*Q L"]
    ambiguous: Bool[Array, "*Q L"]


@functools.cache
def _runner(vocabulary: Vocabulary) -> Callable[[Any, tuple[Scene, Program]], _Outcome]:
    def run(scene: Scene, programs: Program) -> _Outcome:
        result = execute(scene, programs, vocabulary, hard=True)
        return _Outcome(result.answer, result.objects > 0.5, result.events > 0.5, result.absent, result.ambiguous)

    return lambda _, batch: jax.vmap(run)(*batch)


def padded_scene(scene: Scene) -> Scene:
    return pad_scene(scene, Sizes(*map(padded_size, sizes_of(scene), _BUCKETS)))


def compile_programs(programs: Sequence[Tokens], vocabulary: Vocabulary) -> tuple[int, list[Program]]:
    """Gives the length that they share, too."""
    try:
        return DEFAULT_LENGTH, [compile_program(tokens, vocabulary, DEFAULT_LENGTH) for tokens in programs]
    except ProgramTooLongError:
        return MAX_LENGTH, [compile_program(tokens, vocabulary, MAX_LENGTH) for tokens in programs]


def event_slots(scene: Scene) -> list[Event]:
    """What each place of an event register stands for."""
    timed = [event_in_slot(scene.events, slot) for slot in range(len(scene.events.kinds))]
    return timed + [Event(EventKind.COLLISION, (i, j), None) for i, j in pair_slots(len(scene.present)).tolist()]


def _decode(tokens: Tokens, outcome: _Outcome, events: list[Event], vocabulary: Vocabulary) -> Answer:
    root = Language(vocabulary).parse(tokens)
    layout = lay_out(root, len(outcome.absent))
    text = NO_ANSWER if outcome.answer == NO_CODE else decode_answer(int(outcome.answer), vocabulary)

    def value(node: Node) -> Any:
        result = node.signature.result
        if result == language.BOOL:  # Only `negate` can follow, so the steps between it and the end tell its value.
            return (text == "yes") ^ ((_negations(root) - _negations(node)) % 2 == 1)
        if result in language.ANSWER_TYPES:
            return int(text) if result == language.COUNT else text
        if result in OBJECT_TYPES:
            members: tuple[Any, ...] = tuple(np.flatnonzero(outcome.objects[layout.registers[node]]).tolist())
        else:
            members = in_time_order(events[slot] for slot in np.flatnonzero(outcome.events[layout.registers[node]]))
        if result in (language.OBJECTS, language.EVENTS):
            return members
        if not members:
            return None
        return members[0].frame if result == language.FRAME else members[0]

    problems = (
        problem_with(node, ambiguous=bool(outcome.ambiguous[slot]))
        for node, slot in layout.slots.items()
        if outcome.absent[slot] or outcome.ambiguous[slot]
    )
    return Answer(text, next(problems, None), tuple(Step(node.token, value(node)) for node in root.operations()))


def _negations(node: Node) -> int:
    return 1 + _negations(node.arguments[0]) if node.signature.operator == Operator.NEGATE else 0
