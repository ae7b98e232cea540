"""A video in plain symbols, for the interpreter. Imports no JAX, so that worker processes start quickly."""

import dataclasses
import enum
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float


class EventKind(enum.IntEnum):
    """Events on one frame are ordered by kind, then by slot."""

    START = 0
    END = 1
    IN = 2
    OUT = 3
    COLLISION = 4


class MotionKind(enum.IntEnum):
    """Events that no scene stores: they follow from an object's motion. It has at most one of each."""

    START_MOVING = 5  # From rest.
    STOP_MOVING = 6
    FIRST_MOTION = 7  # It is first seen moving, from rest or not.
    CHANGE_OF_COURSE = 8  # Just after the first collision that it meets while it moves.


class Geometry(NamedTuple):
    """What only the video's camera and clock tell of a scene. The arrays are NumPy's or JAX's."""

    ground: Float[Any, "N T 2"]  # On the floor, in world units. An object is 0.4 wide.
    aspect: Float[Any, ""]  # The image's width over its height.
    frame_ids: Float[Any, " T"]  # The input's own number for each frame.
    seconds: Float[Any, " T"]


class Event(NamedTuple):
    kind: EventKind | MotionKind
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
    # Only the operators on places, directions and speeds read these two. See `Scene`.
    centers: Float[np.ndarray, "N T 2"] | None = None
    geometry: Geometry | None = None
