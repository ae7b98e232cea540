"""CLEVRER's operators on plain facts, for the interpreter."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.programs.language import Node
from dcl_jax.programs.phrases import problem_with
from dcl_jax.programs.signatures import (
    Operator,
)


class Step(NamedTuple):
    """One operation's result: an object's index, an `Event`, a tuple of either, a frame, a count, a word or a bool."""

    token: str
    value: Any


def in_time_order(events: Iterable[Event]) -> tuple[Event, ...]:
    """By frame, then kind, then the given order. Timeless events keep theirs."""
    return tuple(sorted(events, key=lambda event: (event.frame or 0, event.kind)))


class BadReferentError(Exception):
    pass


def only(candidates: Sequence[Any], node: Node) -> Any:
    if len(candidates) != 1:
        raise BadReferentError(problem_with(node, ambiguous=len(candidates) > 1))
    return candidates[0]


def ranked(events: Sequence[Event], rank: slice, node: Node) -> Event:
    timed = [event for event in events if event.frame is not None]
    return only([event for event in timed if timed[rank] and event.frame == timed[rank][0].frame], node)


def earlier(first: Event, second: Event) -> bool:
    return first.frame is not None and second.frame is not None and first.frame < second.frame


def _leads_to(event: Event, later: Event) -> bool:
    return earlier(event, later) and not set(event.objects).isdisjoint(later.objects)


class Run:
    def __init__(self, facts: Facts, vocabulary: Vocabulary) -> None:
        self.facts, self.vocabulary = facts, vocabulary
        self.events = in_time_order(facts.events)
        self.end = self.boundary(EventKind.END)
        self.steps: list[Step] = []

    def evaluate(self, node: Node) -> Any:
        if node.signature.operator == Operator.LITERAL:
            return node.token
        value = self.apply(node, *map(self.evaluate, node.arguments))
        self.steps.append(Step(node.token, value))
        return value

    def apply(self, node: Node, *arguments: Any) -> Any:
        operands: list[Any] = [*arguments, None, None]
        facts, parameter, (first, second) = self.facts, node.signature.parameter, operands[:2]
        match node.signature.operator:
            case Operator.OBJECTS:
                return tuple(range(len(facts.objects)))
            case Operator.FILTER_ATTRIBUTE:
                attribute, _ = self.vocabulary.attributes[parameter]
                return tuple(n for n in first if facts.objects[n][attribute] == second)
            case Operator.UNIQUE:
                return only(first, node)
            case Operator.EVENTS:
                return tuple(event for event in self.events if not earlier(self.end, event))
            case Operator.UNSEEN_EVENTS:
                return tuple(event for event in self.events if earlier(self.end, event))
            case Operator.ALL_EVENTS:
                pairs = itertools.combinations(range(len(facts.objects)), 2)
                return tuple(Event(EventKind.COLLISION, pair, None) for pair in pairs)
            case Operator.BOUNDARY:
                return self.boundary(parameter)
            case Operator.FILTER_KIND:
                objects = set(second) if isinstance(second, tuple) else {second}
                return tuple(event for event in first if event.kind == parameter and objects & set(event.objects))
            case Operator.FILTER_MOTION_AT:
                holds = facts.motion[self.vocabulary.motion_names[parameter]]
                in_range = second < facts.visible.shape[1]
                return tuple(n for n in first if in_range and facts.visible[n, second] and holds[n, second])
            case Operator.FILTER_MOTION_OVERALL:
                return tuple(n for n in first if self.holds_overall(n, *self.vocabulary.motions[parameter]))
            case Operator.FILTER_BEFORE:
                return tuple(event for event in first if earlier(event, second))
            case Operator.FILTER_AFTER:
                return tuple(event for event in first if earlier(second, event))
            case Operator.FILTER_ORDER:
                return ranked(first, {"first": slice(1), "second": slice(1, 2), "last": slice(-1, None)}[second], node)
            case Operator.FILTER_ANCESTOR:
                chain = self.causal_chain(second)
                return tuple(event for event in first if any(_leads_to(event, later) for later in chain))
            case Operator.GET_FRAME:
                return only([] if first.frame is None else [first.frame], node)
            case Operator.GET_OBJECT:
                return only(first.objects, node)
            case Operator.GET_PARTNER:
                return only([n for n in first.objects if n != second], node)
            case Operator.GET_COUNTERFACT:
                return tuple(event for event in first if self.collides_without(second, event.objects))
            case Operator.QUERY:
                return facts.objects[first][self.vocabulary.attribute_names[parameter]]
            case Operator.COUNT:
                return len(first)
            case Operator.EXIST:
                return bool(first)
            case Operator.OBJECT_BELONGS:
                return any(first in event.objects for event in second)
            case Operator.EVENT_BELONGS:
                return any(event.kind == first.kind and set(event.objects) == set(first.objects) for event in second)
            case Operator.NEGATE:
                return not first
        raise NotImplementedError(node.token)

    def collides_without(self, removed: int, objects: Iterable[int]) -> bool:
        return set(objects) in [set(pair) for pair in self.facts.counterfactual.get(removed, ())]

    def boundary(self, kind: int) -> Event:
        (event,) = (event for event in self.events if event.kind == kind)
        return event

    def holds_overall(self, n: int, motion: str, reading: str) -> bool:
        observed = slice((self.end.frame or 0) + 1)
        while_visible = self.facts.motion[motion][n, observed][self.facts.visible[n, observed]]
        return bool(while_visible.any() and (reading == "ever" or while_visible.all()))

    def causal_chain(self, target: Event) -> list[Event]:
        """The target, and its transitive closure over strictly earlier events that share an object."""
        chain = [target]
        for event in reversed(self.events):
            if any(_leads_to(event, later) for later in chain):
                chain.append(event)
        return chain
