"""Lays out the causal graph: an event follows from its objects, and from their earlier events."""

from collections.abc import Sequence
from typing import NamedTuple

from dcl_jax.facts import Event


class Cause(NamedTuple):
    """A node: an object's presence, or an event."""

    thing: int | Event
    column: int
    row: float
    parents: list[tuple[int, int]]  # Each is an earlier node, and the object that links the two.
    ancestors: frozenset[int]


def causal_graph(objects: int, events: Sequence[Event]) -> list[Cause]:
    """`events` are in time order. The ancestors are those of `filter_ancestor`, with the objects in them."""
    nodes = [Cause(slot, 0, slot, [], frozenset()) for slot in range(objects)]
    for column, event in enumerate(events, 1):
        parents = []
        for slot in event.objects:
            earlier = {
                objects + index: other.frame or 0
                for index, other in enumerate(events)
                if slot in other.objects and (other.frame or 0) < (event.frame or 0)
            }
            latest = [node for node, frame in earlier.items() if frame == max(earlier.values())]
            parents += [(node, slot) for node in latest or [slot]]
        ancestors = frozenset(cause for node, _ in parents for cause in (node, *nodes[node].ancestors))
        nodes.append(Cause(event, column, sum(event.objects) / len(event.objects), parents, ancestors))
    return nodes
