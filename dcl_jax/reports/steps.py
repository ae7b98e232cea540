"""A program, step by step: what the hard executor selected, and how surely by the soft one."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import expit, softmax

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs import signatures
from dcl_jax.programs.answer import Answer, by_event, compile_programs, event_slots, padded_scene, program_result
from dcl_jax.programs.compiler import OBJECT_TYPES, Layout, lay_out, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.programs.language import Node
from dcl_jax.programs.signatures import Operator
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
    confidence: float  # The probability of just this result.


def trace(scene: Scene, answers: Sequence[Answer], vocabulary: Vocabulary) -> Iterator[list[TracedStep]]:
    """The steps of each answer on the scene. A repeated subexpression is listed once."""
    programs = [answer.root.tokens for answer in answers]
    length, compiled = compile_programs(programs, vocabulary)
    padded = padded_scene(scene, compiled[0].extended)
    events = event_slots(padded, soft := jax.device_get(execute(padded, stack_programs(compiled), vocabulary)))
    for row, answer in enumerate(answers):
        reader = _Reader(
            program_result(soft, row),
            lay_out(answer.root, length),
            events,
            answer.text,
            vocabulary,
            padded.geometry and padded.geometry.frame_ids,
        )
        yield [reader.step(node, answer.values) for node in answer.values]


class _Reader(NamedTuple):
    soft: Any  # One program's `Execution`.
    layout: Layout
    events: Sequence[Any]
    answer: str
    vocabulary: Vocabulary
    frame_ids: Any

    def step(self, node: Node, values: dict[Node, Any]) -> TracedStep:
        order, value, result = list(values), values[node], node.signature.result
        arguments = [order.index(part) + 1 if part in values else part.token for part in node.arguments]
        if result in signatures.ANSWER_TYPES:
            text = ("yes" if value else "no") if result == signatures.BOOL else str(value)
            return TracedStep(node.token, arguments, [], text, self._chance_of_answer(node, value))
        if result == signatures.MOMENT:
            return TracedStep(
                node.token, arguments, [], f"frame {int(self.frame_ids[min(value, len(self.frame_ids) - 1)])}", 1.0
            )
        chances = self._chances(node)
        if result in (signatures.OBJECTS, signatures.EVENTS):
            chosen, confidence = (
                value,
                math.prod([chance if thing in value else 1 - chance for thing, chance in chances.items()]),
            )
        else:  # A frame is the event that marks it.
            chosen = (values[node.arguments[0]] if node.signature.operator == Operator.GET_FRAME else value,)
            confidence = chances.get(chosen[0], 0.0)
        members = [Member(thing, chances.get(thing, 0.0), True) for thing in chosen if thing is not None]
        members += [
            Member(thing, chance, False)
            for thing, chance in chances.items()
            if thing not in chosen and chance > _CLOSE_CALL
        ]
        return TracedStep(node.token, arguments, members, None, float(confidence))

    def _chances(self, node: Node) -> dict[Any, float]:
        register = self.layout.registers[node]
        if node.signature.result in OBJECT_TYPES:
            return dict(enumerate(self.soft.objects[register].tolist()))
        return by_event(self.events, self.soft.events[register])

    def _chance_of_answer(self, node: Node, value: Any) -> float:
        if node.signature.result == signatures.BOOL:  # Negating changes the answer, and not how sure it is.
            return float(expit(self.soft.truth if self.answer == "yes" else -self.soft.truth))
        if node.signature.result == signatures.WORD:
            return float(softmax(self.soft.word_logits)[self.vocabulary.concepts.index(value)])
        if node.signature.is_extended:  # A label is measured, and these counts have no closed form.
            return (
                1.0 if node.signature.result == signatures.LABEL else max(1 - abs(float(self.soft.count) - value), 0.0)
            )
        counts = np.ones(1)
        for chance in self._chances(node.arguments[0]).values():
            counts = np.convolve(counts, [1 - chance, chance])
        return float(counts[value]) if value < len(counts) else 0.0
