"""A program, step by step: what the hard executor selected, and how surely by the soft one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import expit, softmax

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs import language
from dcl_jax.programs.answer import Tokens, answer_programs, compile_programs, event_slots, padded_scene
from dcl_jax.programs.compiler import OBJECT_TYPES, Layout, lay_out, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.programs.language import Language, Node, Operator
from dcl_jax.scene import Scene

_CLOSE_CALL = 0.1  # What is left out is still shown above this probability.


class Member(NamedTuple):
    thing: Any  # An object's slot, or an `Event`.
    probability: float
    selected: bool


class TracedStep(NamedTuple):
    token: str
    arguments: list[int | str]  # Earlier steps by their numbers from 1, and literals.
    members: list[Member]
    answer: str | None  # For a step that gives a word, a count, or yes or no.
    sureness: float  # The probability of just this result.


def trace(
    scene: Scene, judged: Scene, programs: Sequence[Tokens], vocabulary: Vocabulary
) -> Iterator[list[TracedStep]]:
    """`judged` is `scene` with its thresholds at a logit of zero. A repeated subexpression is listed once."""
    padded, (length, compiled) = padded_scene(scene), compile_programs(programs, vocabulary)
    executions = jax.device_get(execute(padded, stack_programs(compiled), vocabulary, False))
    for index, (tokens, answer) in enumerate(zip(programs, answer_programs(judged, programs, vocabulary), strict=True)):
        root = Language(vocabulary).parse(tokens)
        values = {node: step.value for node, step in zip(root.operations(), answer.steps, strict=True)}
        soft = jax.tree.map(lambda array, index=index: array[index], executions)
        reader = _Reader(soft, lay_out(root, length), event_slots(padded), answer.text, vocabulary)
        yield [reader.step(node, values) for node in values]


class _Reader(NamedTuple):
    soft: Any  # One program's `Execution`.
    layout: Layout
    events: Sequence[Any]
    answer: str
    vocabulary: Vocabulary

    def step(self, node: Node, values: dict[Node, Any]) -> TracedStep:
        order, value, result = list(values), values[node], node.signature.result
        arguments = [own.token if own not in values else order.index(own) + 1 for own in node.arguments]
        if result in language.ANSWER_TYPES:
            text = ("yes" if value else "no") if result == language.BOOL else str(value)
            return TracedStep(node.token, arguments, [], text, self._chance_of_answer(node, value))
        chances = self._chances(node)
        if result in (language.OBJECTS, language.EVENTS):
            chosen, sureness = value, math.prod([own if thing in value else 1 - own for thing, own in chances.items()])
        else:  # A frame is the event that marks it.
            chosen = (values[node.arguments[0]] if node.signature.operator == Operator.GET_FRAME else value,)
            sureness = chances.get(chosen[0], 0.0)
        members = [Member(thing, chances.get(thing, 0.0), True) for thing in chosen if thing is not None]
        members += [
            Member(thing, own, False) for thing, own in chances.items() if thing not in chosen and own > _CLOSE_CALL
        ]
        return TracedStep(node.token, arguments, members, None, float(sureness))

    def _chances(self, node: Node) -> dict[Any, float]:
        register = self.layout.registers[node]
        if node.signature.result in OBJECT_TYPES:
            return dict(enumerate(self.soft.objects[register].tolist()))
        # Several slots may stand for one event, and the likeliest comes last.
        return dict(sorted(zip(self.events, self.soft.events[register].tolist(), strict=True), key=lambda own: own[1]))

    def _chance_of_answer(self, node: Node, value: Any) -> float:
        if node.signature.result == language.BOOL:  # Negating changes the answer, and not how sure it is.
            return float(expit(self.soft.truth if self.answer == "yes" else -self.soft.truth))
        if node.signature.result == language.WORD:
            return float(softmax(self.soft.word_logits)[self.vocabulary.concepts.index(value)])
        counts = np.ones(1)
        for chance in self._chances(node.arguments[0]).values():
            counts = np.convolve(counts, [1 - chance, chance])
        return float(counts[value]) if value < len(counts) else 0.0
