"""Finds programs like one that names something absent or ambiguous, to offer in its place."""

from collections.abc import Iterator, Mapping, Sequence

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs.language import Node
from dcl_jax.programs.signatures import EVENT, Operator

_TRIED = 4


def nearby_programs(
    root: Node, culprit: Node, objects: Sequence[Mapping[str, str]], vocabulary: Vocabulary
) -> Iterator[tuple[str, ...]]:
    """The program with the `culprit` made the first such event, or each of the objects that fit its words best."""
    if culprit.signature.operator != Operator.UNIQUE:
        return
    if culprit.signature.result == EVENT:
        yield _replaced(root, culprit, (*culprit.tokens[:-1], "first", "filter_order"))
        return
    for item in sorted(objects, key=lambda item: -len({*item.values()} & {*culprit.tokens}))[:_TRIED]:
        filters = (
            token for name in vocabulary.attribute_names if name in item for token in (item[name], f"filter_{name}")
        )
        yield _replaced(root, culprit, ("objects", *filters, "unique"))


def _replaced(node: Node, old: Node, new: tuple[str, ...]) -> tuple[str, ...]:
    if node == old:
        return new
    return (*(token for argument in node.arguments for token in _replaced(argument, old, new)), node.token)
