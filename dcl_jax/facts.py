"""A video in plain symbols, for the interpreter. Imports no JAX, so that worker processes start quickly."""

import dataclasses
import enum
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool


class EventKind(enum.IntEnum):
    """Events on one frame are ordered by kind, then by slot."""

    START = 0
    END = 1
    IN = 2
    OUT = 3
    COLLISION = 4


class Event(NamedTuple):
    kind: EventKind
    objects: tuple[int, ...]  # Indices into `Facts.objects`.
    frame: int | None  # None only for the timeless collisions of `all_events`.


@dataclasses.dataclass(frozen=True, eq=False)
class Facts:
    """The counterpart of `Scene` without scores or padding."""

    objects: Sequence[Mapping[str, str]]  # Each object's value for each attribute.
    visible: Bool[np.ndarray, "N T"]
    motion: Mapping[str, Bool[np.ndarray, "N T"]]  # By motion concept. Read only where visible.
    events: Sequence[Event]  # In any order, one START and one END among them. Those after END's frame are unseen.
    # For each removed object, the pairs that then collide, in either order.
    counterfactual: Mapping[int, Collection[Collection[int]]] = dataclasses.field(default_factory=dict)
