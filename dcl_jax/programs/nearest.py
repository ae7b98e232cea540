"""Finds programs like one that names something absent or ambiguous: other readings of it, and others to offer."""

import re
from collections.abc import Iterator, Mapping, Sequence

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs.language import Node
from dcl_jax.programs.signatures import EVENT, OBJECT, Operator

_TRIED = 4
# People say "comes in" of what is moving as the video starts, and "changes direction" of what is knocked from rest.
_LOOSELY_SAID = ("filter_in", "filter_change_of_course")


def readings(culprit: Node, matches: Sequence[Mapping[str, str]], vocabulary: Vocabulary) -> list[tuple[str, ...]]:
    """What may be meant by the `culprit`: each of the objects that it `matches`, or a first motion."""
    if culprit.signature.operator != Operator.UNIQUE:
        return []
    (members,) = culprit.arguments
    if members.token in _LOOSELY_SAID and members.arguments[1].signature.result == OBJECT:
        return [("motion_events", *members.arguments[1].tokens, "filter_first_motion", "unique")]
    described = [_description(item, vocabulary) for item in matches]
    return described if len(described) <= _TRIED and len(set(described)) == len(described) else []


def substituted(program: Sequence[str], old: Node, new: Sequence[str]) -> tuple[str, ...]:
    """In postfix order, an expression is wherever its tokens stand together."""
    return tuple(re.sub(rf"(?<!\S){re.escape(' '.join(old.tokens))}(?!\S)", " ".join(new), " ".join(program)).split())


def nearby_programs(
    root: Node, culprit: Node, objects: Sequence[Mapping[str, str]], vocabulary: Vocabulary
) -> Iterator[tuple[str, ...]]:
    """The program with the `culprit` made the first such event, or each of the objects that fit its words best."""
    if culprit.signature.operator != Operator.UNIQUE:
        return
    if culprit.signature.result == EVENT:
        yield substituted(root.tokens, culprit, (*culprit.tokens[:-1], "first", "filter_order"))
        return
    for item in sorted(objects, key=lambda item: -len({*item.values()} & {*culprit.tokens}))[:_TRIED]:
        yield substituted(root.tokens, culprit, _description(item, vocabulary))


def _description(item: Mapping[str, str], vocabulary: Vocabulary) -> tuple[str, ...]:
    told = [name for name in vocabulary.attribute_names if name in item]
    return ("objects", *(token for name in told for token in (item[name], f"filter_{name}")), "unique")
