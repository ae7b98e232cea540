"""Our operators on plain facts, for the interpreter."""

import collections
import itertools
import math
from collections.abc import Iterable
from typing import Any

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind, Facts, MotionKind
from dcl_jax.programs import plain_tracks as rules
from dcl_jax.programs.language import Node
from dcl_jax.programs.plain_operators import Run, earlier, in_time_order, only, ranked
from dcl_jax.programs.signatures import (
    MEASURES,
    ORDER_LABELS,
    PAIR_LABELS,
    TRACK_LABELS,
    TRACK_TESTS,
    Operator,
)


class ExtendedRun(Run):
    """With our operators too."""

    def __init__(self, facts: Facts, vocabulary: Vocabulary) -> None:
        super().__init__(facts, vocabulary)
        self.last, self.everything = self.end.frame or 0, range(len(facts.objects))
        self.tracks = rules.PlainTracks(facts, self.last)

    def apply(self, node: Node, *arguments: Any) -> Any:
        if node.signature.operator <= Operator.NEGATE:
            return super().apply(node, *arguments)
        first, second, third = (None if value == "null" else value for value in (*arguments, None, None, None)[:3])
        for reading in (self.on_sets, self.on_events, self.on_tracks):
            if (value := reading(node, first, second, third)) is not None:
                return value
        raise NotImplementedError(node.token)

    def on_sets(self, node: Node, first: Any, second: Any, _: Any) -> Any:
        def value(n: int) -> str:
            return self.facts.objects[n][self.vocabulary.attribute_names[node.signature.parameter]]

        others = _members(second)
        match node.signature.operator:
            case Operator.FILTER_AMONG:
                return tuple(member for member in first if member in others)
            case Operator.FILTER_OTHER:
                return tuple(member for member in first if member not in others)
            case Operator.UNION:
                members = (*_members(first), *(member for member in others if member not in _members(first)))
                return tuple(sorted(members, key=self.place_in_order))
            case Operator.IS_AMONG:
                return first in others
            case Operator.MORE | Operator.FEWER | Operator.AS_MANY | Operator.COUNT_EXCESS:
                excess = len(first) - (int(second) if isinstance(second, str) else len(second))
                results = {"more_than": excess > 0, "fewer_than": excess < 0, "as_many_as": excess == 0}
                return results.get(node.token, max(excess, 0))
            case Operator.FILTER_SAME:
                return tuple(n for n in first if any(value(n) == value(other) for other in others if other != n))
            case Operator.ALL_SAME:
                return only([len(set(map(value, first))) == 1] * (len(first) > 1), node)
            case Operator.COUNT_DISTINCT:
                return len(set(map(value, first)))
            case Operator.MOST_COMMON:
                counts = collections.Counter(map(value, first))
                return only([word for word, count in counts.items() if count == max(counts.values())], node)
        return None

    def on_events(self, node: Node, first: Any, second: Any, third: Any) -> Any:
        operator, parameter = node.signature.operator, node.signature.parameter
        match operator:
            case Operator.MOTION_EVENTS:
                return in_time_order(
                    [*(e for e in self.events if not earlier(self.end, e)), *self.tracks.motion_events]
                )
            case Operator.FILTER_BETWEEN:
                return tuple(
                    e for e in first if any(a in _members(second) and b in _members(third) for a, b in _pairs(e))
                )
            case Operator.GET_PARTNERS:
                return tuple(sorted({b for event in first for a, b in _pairs(event) if a in _members(second)}))
            case Operator.GET_OBJECTS:
                return tuple(sorted({n for event in _members(first) for n in event.objects}))
            case Operator.FILTER_UNTIL | Operator.FILTER_SINCE:
                sign = 1 if operator == Operator.FILTER_SINCE else -1
                return tuple(event for event in first if event.frame is not None and sign * (event.frame - second) > 0)
            case Operator.GET_NTH:
                return ranked(first, slice(max(int(second) - 1, 0), int(second)), node)
            case Operator.GET_TRIGGER:
                return only(self.triggers(first), node)
            case Operator.GET_CAUSES if parameter and not first:
                return only([], node)
            case Operator.GET_CAUSES:
                return tuple(k for k in self.everything if any(self.causes(k, e, parameter) for e in _members(first)))
            case Operator.FILTER_MOVING_WITHOUT:
                return tuple(n for n in first if n != second and self.moves_without(n, second))
            case Operator.ORDER_LABEL | Operator.SAME_TIME:
                gap = only([] if None in (first.frame, second.frame) else [first.frame - second.frame], node)
                return (
                    ORDER_LABELS[(gap >= 0) + (gap > 0)]
                    if operator == Operator.ORDER_LABEL
                    else abs(gap) <= rules.FRAME_SLACK
                )
        return None

    def on_tracks(self, node: Node, first: Any, second: Any, third: Any) -> Any:
        operator, parameter, tracks = node.signature.operator, node.signature.parameter, self.tracks
        match operator:
            case Operator.JUST_BEFORE | Operator.JUST_AFTER:
                frame = only([] if first.frame is None else [first.frame], node)
                shifted = frame + rules.SHIFT * (1 if operator == Operator.JUST_AFTER else -1)
                return frame if frame > self.last else min(max(shifted, 0), self.last)
            case Operator.AT_FRAME | Operator.AT_SECOND:
                is_second = operator == Operator.AT_SECOND
                gaps = abs(
                    (tracks.geometry.seconds if is_second else tracks.geometry.frame_ids)[: self.last + 1] - int(first)
                )
                return only(
                    [int(gaps.argmin())] * bool(gaps.min() <= (rules.SECOND_SLACK if is_second else rules.FRAME_SLACK)),
                    node,
                )
            case Operator.HALF_WAY:
                return self.last // 2
            case Operator.FILTER_MOTION_THEN:
                holds = self.facts.motion[self.vocabulary.motion_names[parameter]]
                return tuple(n for n in first if tracks.is_seen(n, second) and holds[n, second])
            case Operator.FILTER_TRACK:
                return tuple(n for n in first if tracks.passes(TRACK_TESTS[parameter], n, second))
            case Operator.FILTER_COMPARED:
                measures = self.measures(parameter, self.everything, third)
                bound = only([measures[second]] if second in measures else [], node)
                return tuple(n for n in first if n in measures and measures[n] > bound)
            case Operator.GET_EXTREME:
                return _highest(self.measures(parameter, first, second), node)
            case Operator.GET_NEAREST:
                places = {
                    n: tracks.place(n, third, tracks.geometry.ground)
                    for n in self.everything
                    if tracks.is_seen(n, third)
                }
                others = [n for n in first if n != second and n in places and second in places]
                return _highest({n: math.dist(places[n], places[second]) * (2 * parameter - 1) for n in others}, node)
            case Operator.TRACK_LABEL:
                return only(list(filter(None, [tracks.label(list(TRACK_LABELS)[parameter], first, second)])), node)
            case Operator.PAIR_LABEL:
                measures, labels = (
                    self.measures(2 * parameter, (first, second), third),
                    list(PAIR_LABELS.values())[parameter],
                )
                return only([labels[measures[first] <= measures[second]]] if len(measures) == 2 else [], node)
        return None

    def measures(self, index: int, objects: Iterable[int], frame: int | None) -> dict[int, float]:
        """Of the objects that are in view."""
        return {
            n: self.tracks.measure(list(MEASURES)[index], n, frame) for n in objects if self.tracks.is_seen(n, frame)
        }

    def place_in_order(self, member: int | Event) -> tuple[Any, ...]:
        if isinstance(member, int):
            return (member,)
        return (
            member.frame or 0,
            member.kind,
            self.events.index(member) if member in self.events else math.inf,
            member.objects,
        )

    def triggers(self, event: Event) -> list[Event]:
        """A collision itself. For an exit or a change of motion, the object's latest collision within reach."""
        if event.kind in (EventKind.COLLISION, EventKind.IN):
            return [event] * (event.kind == EventKind.COLLISION)
        frame = event.frame or 0
        earliest = 0 if event.kind == EventKind.OUT else frame - 2 * rules.SHIFT
        latest = min(frame + rules.WINDOW * (event.kind == MotionKind.STOP_MOVING), self.last)
        own = [e for e in self.events if e.kind == EventKind.COLLISION and {*e.objects} & {*event.objects}]
        near = [collision for collision in own if earliest <= (collision.frame or 0) <= latest]
        return [collision for collision in near if collision.frame == near[-1].frame]

    def causes(self, k: int, event: Event, others_only: int) -> bool:
        """An object causes what would not happen without it, but for its own exit or change of motion."""
        if k in event.objects and (others_only or event.kind != EventKind.COLLISION):
            return False
        return any(not self.collides_without(k, collision.objects) for collision in self.triggers(event))

    def moves_without(self, n: int, removed: int) -> bool:
        enters = any(e.kind == EventKind.IN and n in e.objects and not earlier(self.end, e) for e in self.events)
        is_launched = enters or any(self.tracks.moves(n, frame) for frame in self.tracks.frames(n)[:1])
        return is_launched or any(self.collides_without(removed, (n, other)) for other in self.everything if other != n)


def _members(value: Any) -> tuple[Any, ...]:
    """A set's, or the one thing."""
    return value if type(value) is tuple else (value,)


def _pairs(event: Event) -> Iterable[tuple[int, ...]]:
    return itertools.permutations(event.objects, 2)


def _highest(measures: dict[int, float], node: Node) -> int:
    return only([n for n, measure in measures.items() if measure == max(measures.values())], node)
