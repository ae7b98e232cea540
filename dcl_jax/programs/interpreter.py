"""The plain Python reading of the language: the reference for the executor. Imports no JAX."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.programs.language import ANSWER_TYPES, BOOL, NO_ANSWER, Language, Node, Operator
from dcl_jax.programs.phrases import problem_with


class Step(NamedTuple):
    """One operation's result: an object's index, an `Event`, a tuple of either, a frame, a count, a word or a bool."""

    token: str
    value: Any


class Result(NamedTuple):
    answer: str  # NO_ANSWER after a problem, or if the program ends in objects or events: see the last step for those.
    steps: tuple[Step, ...]  # Up to the problem, if there is one.
    problem: str | None  # Names the first referent that is absent or ambiguous.


def interpret(tokens: Iterable[str], facts: Facts, vocabulary: Vocabulary) -> Result:
    """Runs a program in either spelling. For a choice, give its program followed by its question's."""
    root = _parse(tuple(tokens), vocabulary)
    run = _Run(facts, vocabulary)
    try:
        value = run.evaluate(root)
    except _BadReferentError as error:
        return Result(NO_ANSWER, tuple(run.steps), str(error))
    return Result(answer_text(root, value), tuple(run.steps), None)


def answer_text(root: Node, value: Any) -> str:
    if root.signature.result == BOOL:
        return "yes" if value else "no"
    return str(value) if root.signature.result in ANSWER_TYPES else NO_ANSWER


def in_time_order(events: Iterable[Event]) -> tuple[Event, ...]:
    """By frame, then kind, then the given order. Timeless events keep theirs."""
    return tuple(sorted(events, key=lambda event: (event.frame or 0, event.kind)))


@functools.lru_cache(maxsize=1 << 14)
def _parse(tokens: tuple[str, ...], vocabulary: Vocabulary) -> Node:
    return Language(vocabulary).parse(tokens)


class _BadReferentError(Exception):
    pass


def _only(candidates: Sequence[Any], node: Node) -> Any:
    if len(candidates) != 1:
        raise _BadReferentError(problem_with(node, ambiguous=len(candidates) > 1))
    return candidates[0]


def _earlier(first: Event, second: Event) -> bool:
    return first.frame is not None and second.frame is not None and first.frame < second.frame


class _Run:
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

    def apply(self, node: Node, first: Any = None, second: Any = None) -> Any:
        facts, parameter = self.facts, node.signature.parameter
        match node.signature.operator:
            case Operator.OBJECTS:
                return tuple(range(len(facts.objects)))
            case Operator.FILTER_ATTRIBUTE:
                attribute, _ = self.vocabulary.attributes[parameter]
                return tuple(n for n in first if facts.objects[n][attribute] == second)
            case Operator.UNIQUE:
                return _only(first, node)
            case Operator.EVENTS:
                return tuple(event for event in self.events if not _earlier(self.end, event))
            case Operator.UNSEEN_EVENTS:
                return tuple(event for event in self.events if _earlier(self.end, event))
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
                return tuple(event for event in first if _earlier(event, second))
            case Operator.FILTER_AFTER:
                return tuple(event for event in first if _earlier(second, event))
            case Operator.FILTER_ORDER:
                timed = [event for event in first if event.frame is not None]
                ranked = {"first": timed[:1], "second": timed[1:2], "last": timed[-1:]}[second]
                return _only([event for event in timed if ranked and event.frame == ranked[0].frame], node)
            case Operator.FILTER_ANCESTOR:
                ancestors = self.ancestors(second)
                return tuple(event for event in first if event in ancestors)
            case Operator.GET_FRAME:
                return _only([] if first.frame is None else [first.frame], node)
            case Operator.GET_OBJECT:
                return _only(first.objects, node)
            case Operator.GET_PARTNER:
                return _only([n for n in first.objects if n != second], node)
            case Operator.GET_COUNTERFACT:
                colliding = [set(pair) for pair in facts.counterfactual.get(second, ())]
                return tuple(event for event in first if set(event.objects) in colliding)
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

    def boundary(self, kind: int) -> Event:
        (event,) = (event for event in self.events if event.kind == kind)
        return event

    def holds_overall(self, n: int, motion: str, reading: str) -> bool:
        observed = slice((self.end.frame or 0) + 1)
        while_visible = self.facts.motion[motion][n, observed][self.facts.visible[n, observed]]
        return bool(while_visible.any() and (reading == "ever" or while_visible.all()))

    def ancestors(self, target: Event) -> list[Event]:
        """The transitive closure over strictly earlier events that share an object."""
        chain = [target]
        for event in reversed(self.events):
            if any(_earlier(event, later) and set(event.objects) & set(later.objects) for later in chain):
                chain.append(event)
        return chain[1:]
