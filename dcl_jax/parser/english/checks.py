"""Reasons to refuse a sketch that the network is sure of. Each check gives the cause, or None."""

from collections.abc import Sequence

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import MotionKind
from dcl_jax.parser.english import mentions
from dcl_jax.parser.english.mentions import Word
from dcl_jax.parser.english.sketches import NO_POINTER, Step
from dcl_jax.programs.language import Node
from dcl_jax.programs.signatures import EVENTS, OBJECT, Operator

_SMALL_NUMBERS = {"two": "2", "twice": "2"}  # The network writes these without a pointer.
_BEFORE_A_GROUP = ("the", "all", "any", "which", "what", "these", "those", "do", "did", "there", "between", "are")
_ONE_EACH = [f"filter_{kind.name.lower()}" for kind in MotionKind]
_OF_EVENTS = (
    "filter_in",
    "filter_out",
    "filter_collision",
    "filter_between",
    "get_partners",
    "unseen_events",
    "all_events",
)


def left_out(words: Sequence[Word], steps: Sequence[Step]) -> str | None:
    """Every object, motion and number of the text must show in the sketch."""
    used = {words[pointer] for _, pointer in steps if pointer != NO_POINTER}
    options = [step.pointer for step in steps if step.symbol == "query_attribute"]
    for index, word in enumerate(words):
        if word in used or Step(_SMALL_NUMBERS.get(word.form, "")) in steps:
            continue
        if word.form in _SMALL_NUMBERS or (
            word.values and word.form == mentions.CARDINAL
        ):  # "The two balls" needs no 2.
            following = [later.form for later in words[index + 1 : index + 2]]
            matters = (
                word.form == "twice"
                or following == ["frame"]
                or (index > 0 and words[index - 1].form not in _BEFORE_A_GROUP)
            )
        else:  # In "red or blue", the first stands for the attribute.
            offered = any(
                words[first].form in mentions.DESCRIPTIONS and "or" in (w.form for w in words[first:index])
                for first in options
            )
            matters = bool(word.values) and word.form not in mentions.ATTRIBUTES and not offered
        if matters:
            return f"no reading accounts for {word.typed!r}."
    return None


def unknown_events(root: Node, vocabulary: Vocabulary) -> str | None:
    """Events that are never in a scene would give a "no" or a 0 that means nothing."""
    if not vocabulary.events and set(_OF_EVENTS).intersection(root.tokens):
        return "this model knows no entries, exits or collisions."
    for node in root.operations():
        source = node
        while source.arguments and source.signature.result == EVENTS:
            source = source.arguments[0]
        is_predicted = source.signature.operator in (Operator.UNSEEN_EVENTS, Operator.ALL_EVENTS)
        if is_predicted and node.signature.operator == Operator.FILTER_KIND and node.token != "filter_collision":
            return "only collisions are predicted."
        counted = node.arguments[0] if node.signature.operator == Operator.COUNT else node
        if counted is not node and counted.token in _ONE_EACH and counted.arguments[1].signature.result == OBJECT:
            return "only an object's first start, stop and turn are found, so they cannot be counted."
    return None
