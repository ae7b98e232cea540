"""Finds what an expression may refer to, in many scenes at once (section 4.4).

The executor takes it for granted that "the cube" exists, and picks the likeliest. Here there may be none, or
several. So each object and event gets the logit of its best reading: "and" is a minimum, and "some" a maximum. A logit
is positive just where `describe` would agree. Arrays have the scenes on their last axis, along which NumPy is quickest.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind
from dcl_jax.programs.language import Node
from dcl_jax.programs.signatures import ORDERS, Operator
from dcl_jax.scene import CERTAIN, NO_OBJECT, Scene, end_frame
from dcl_visa.errors import InputError

NEVER = np.float32(-CERTAIN)
Logits = Float[np.ndarray, "slots B"]  # For each object, or for each event.


class Summary(NamedTuple):
    """All that matching reads of a scene, in a few KB. Events are in time order. A stack adds the axis B."""

    present: Float[np.ndarray, "N ..."]
    concepts: Float[np.ndarray, "C N ..."]  # The lead over the attribute's best other value.
    motion_overall: Float[np.ndarray, "M N ..."]
    motion_at: Float[np.ndarray, "M E N ..."]
    happens: Float[np.ndarray, "E ..."]
    kinds: Int[np.ndarray, "E ..."]
    objects: Int[np.ndarray, "2 E ..."]
    frames: Int[np.ndarray, "E ..."]


def summarize(scene: Scene, vocabulary: Vocabulary) -> Summary:
    """The present objects must fill the first slots, as they do in any encoded video."""
    arrays: Any = scene  # In NumPy.
    count, events = int(arrays.present.sum()), arrays.events
    end = end_frame(scene)  # Nothing that is predicted can be named.
    order = np.lexsort((events.kinds, events.frames))
    order = order[(events.logits[order] > -CERTAIN) & (events.frames[order] <= end)]
    rivals = vocabulary.membership.T @ vocabulary.membership & ~np.eye(len(vocabulary.concepts), dtype=bool)
    attributes, visible = arrays.attributes[:count].T, arrays.visible[:count, : end + 1]
    motion = arrays.motion[:count, : end + 1].transpose(2, 0, 1)
    ever, always = np.where(visible, motion, NEVER).max(-1), np.where(visible, motion, -NEVER).min(-1)
    needs_all = np.array([reading == "always" for _, reading in vocabulary.motions])[:, None] & visible.any(1)
    return Summary(
        present=np.full(count, -NEVER),
        concepts=(attributes - np.where(rivals[..., None], attributes, NEVER).max(1)).clip(NEVER, -NEVER),
        motion_overall=np.where(needs_all, always, ever),
        motion_at=np.where(visible, motion, NEVER)[..., events.frames[order]].swapaxes(1, 2),
        happens=events.logits[order],
        kinds=events.kinds[order],
        objects=events.objects[order].T,
        frames=events.frames[order],
    )


def stacked(summaries: Sequence[Summary]) -> Summary:
    """Pads them to one size, and stacks them on a last axis B."""

    def stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
        shape, is_logit = np.max([array.shape for array in arrays], 0).clip(1), arrays[0].dtype.kind == "f"
        whole = np.full((*shape, len(arrays)), NEVER if is_logit else NO_OBJECT, np.float32 if is_logit else np.int32)
        for index, array in enumerate(arrays):
            whole[..., index][tuple(slice(size) for size in array.shape)] = array
        return whole

    return Summary(*map(stack, zip(*summaries, strict=True)))


def match(expression: Node, scenes: Summary) -> Logits:
    """In each of the stacked scenes, the logit that each object, or each event, is what the expression names."""
    return _Matcher(scenes).logits(expression)


@dataclasses.dataclass(frozen=True)
class _Matcher:
    scenes: Summary

    def logits(self, node: Node) -> Logits:
        scenes, (_, _, operator, parameter) = self.scenes, node.signature
        first: Any = self.logits(node.arguments[0]) if node.arguments else None
        match operator:
            case Operator.OBJECTS:
                return scenes.present
            case Operator.EVENTS | Operator.ALL_EVENTS:
                return scenes.happens
            case Operator.BOUNDARY:
                return np.where(scenes.kinds == parameter, scenes.happens, NEVER)
            case Operator.UNIQUE | Operator.GET_FRAME:
                return first
            case Operator.GET_OBJECT:
                return self.participants(np.stack([first, first]))
            case Operator.GET_PARTNER:
                return self.participants(np.minimum(first, self.in_roles(node.arguments[1])[::-1]))
        return np.minimum(first, self.passes(node, first))

    def passes(self, node: Node, members: Logits) -> Logits:
        """A filter's condition."""
        scenes, (_, _, operator, parameter), other = self.scenes, node.signature, node.arguments[-1:]
        match operator:
            case Operator.FILTER_ATTRIBUTE:
                return scenes.concepts[other[0].signature.parameter]
            case Operator.FILTER_MOTION_OVERALL:
                return scenes.motion_overall[parameter]
            case Operator.FILTER_MOTION_AT:
                return np.minimum(self.logits(*other)[:, None], scenes.motion_at[parameter]).max(0)
            case Operator.FILTER_KIND:
                roles, source = self.in_roles(*other), node.arguments[0]
                if parameter == EventKind.COLLISION and source.token == node.token:  # Between two distinct objects.
                    roles = np.minimum(roles, self.in_roles(source.arguments[1])[::-1])
                return np.where(scenes.kinds == parameter, roles.max(0), NEVER)
            case Operator.FILTER_BEFORE | Operator.FILTER_AFTER:
                compare = np.greater if operator == Operator.FILTER_BEFORE else np.less
                return np.where(
                    compare(scenes.frames[:, None], scenes.frames), self.logits(*other)[:, None], NEVER
                ).max(0)
            case Operator.FILTER_ORDER:
                return _has_rank(members, scenes.frames, ORDERS[other[0].signature.parameter])
        raise InputError(f"An expression names something that is seen, so it cannot use {node.token}. Ask a question.")

    def in_roles(self, objects: Node) -> Float[np.ndarray, "2 E B"]:
        """Whether each event's first participant is among the objects, and whether its second is."""
        slots, logits = self.scenes.objects, self.logits(objects)
        return np.where(slots == NO_OBJECT, NEVER, logits[slots, np.arange(slots.shape[-1])])

    def participants(self, roles: Float[np.ndarray, "2 E B"]) -> Logits:
        slots = range(len(self.scenes.present))
        return np.stack([np.where(self.scenes.objects == slot, roles, NEVER).max((0, 1)) for slot in slots])


def _has_rank(events: Logits, frames: Int[np.ndarray, "E B"], order: str) -> Logits:
    """No event is earlier, or at most one is, or none is later. Events that tie in time all have the rank."""
    ahead = frames[:, None] > frames if order == "last" else frames[:, None] < frames
    rivals = np.where(ahead, events[:, None], NEVER)
    if order != "second":
        return -rivals.max(0)
    not_later = (frames[:, None] <= frames) & ~np.eye(len(frames), dtype=bool)[..., None]
    return np.minimum(-np.sort(rivals, 0)[-2], np.where(not_later, events[:, None], NEVER).max(0))
