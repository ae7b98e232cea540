"""Puts expressions back into words, for messages about absent and ambiguous referents."""

from dcl_jax.concepts.vocabulary import NOUN_ATTRIBUTE
from dcl_jax.facts import EventKind
from dcl_jax.programs.language import OBJECTS, Node, Operator

EVENT_NOUNS = {EventKind.IN: "entry", EventKind.OUT: "exit", EventKind.COLLISION: "collision"}


def problem_with(node: Node, *, ambiguous: bool) -> str:
    """Says that the one thing which `node` should pick out is absent or ambiguous."""
    if ambiguous and node.signature.operator == Operator.FILTER_ORDER:
        return f'"{_phrase(node)}" is ambiguous: it is a tie, since several such events happen in the same frame'
    if ambiguous:
        return f'"{_phrase(node)}" is ambiguous: several things in the video match it'
    return f'"{_phrase(node)}" is absent: nothing in the video matches it'


def _phrase(node: Node) -> str:
    arguments = node.arguments
    match node.signature.operator:
        case Operator.BOUNDARY:
            return f"the {node.token} of the video"
        case Operator.UNIQUE:
            return f"the {_member(arguments[0])}"
        case Operator.FILTER_ORDER:
            return f"the {arguments[1].token} {_member(arguments[0])}"
        case Operator.GET_FRAME:
            return f"the time of {_phrase(arguments[0])}"
        case Operator.GET_OBJECT:
            return f"the object in {_phrase(arguments[0])}"
        case Operator.GET_PARTNER:
            return f"the partner of {_phrase(arguments[1])} in {_phrase(arguments[0])}"
    return f"any {_member(node)}"


def _member(node: Node) -> str:
    """Words for a member of a set, without an article."""
    adjectives: list[str] = []
    clauses: list[str] = []
    participants: list[str] = []
    noun = "object" if node.signature.result == OBJECTS else "event"
    while node.arguments:
        source, other = node.arguments
        name = node.token.removeprefix("filter_")
        match node.signature.operator:
            case Operator.FILTER_ATTRIBUTE if name == NOUN_ATTRIBUTE and noun == "object":
                noun = other.token
            case Operator.FILTER_ATTRIBUTE:
                adjectives.insert(0, other.token)
            case Operator.FILTER_MOTION_OVERALL:
                clauses.insert(0, f"that is {name}")
            case Operator.FILTER_MOTION_AT:
                clauses.insert(0, f"that is {name} at {_phrase(other.arguments[0])}")
            case Operator.FILTER_KIND:
                noun = EVENT_NOUNS[EventKind(node.signature.parameter)]
                if other.token != "objects":
                    participants.insert(0, _phrase(other))
            case Operator.FILTER_BEFORE | Operator.FILTER_AFTER:
                clauses.insert(0, f"{name} {_phrase(other)}")
            case Operator.FILTER_ANCESTOR:
                clauses.insert(0, f"that leads to {_phrase(other)}")
            case Operator.GET_COUNTERFACT:
                clauses.insert(0, f"without {_phrase(other)}")
        node = source
    if node.signature.operator == Operator.UNSEEN_EVENTS:
        adjectives.insert(0, "future")
    if participants:
        clauses.insert(0, "of " + " and ".join(participants))
    return " ".join([*adjectives, noun, *clauses])
