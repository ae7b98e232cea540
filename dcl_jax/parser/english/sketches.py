"""What the network writes: a program in which pointers to the text's mentions stand for concepts and numbers."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.english import mentions
from dcl_jax.parser.english.mentions import Word
from dcl_jax.parser.roles import END, MARKS, MULTIPLE_CHOICE, ONE_THING, OPEN_ENDED, QUESTION
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.signatures import (
    ANSWER_TYPES,
    BOOL,
    EVENT,
    EVENTS,
    FRAME,
    OBJECT,
    OBJECTS,
    TRACK_TESTS,
    Operator,
    Type,
)

# In a mark's place, these say why there is no program.
UNKNOWABLE, UNSEEN_THING, UNSUPPORTED, UNCLEAR = REFUSALS = ("<unknowable>", "<unseen>", "<unsupported>", "<unclear>")
NO_POINTER = -1
MAX_DEPTH = 8

# A sketch has the types of a program in this language.
_LANGUAGE = Language(Vocabulary((("attribute", ()),), (("moving", ""), ("stationary", ""), ("motion", ""))))
_TYPED_AS = {"$objects": "objects", "$number": "0"}
# The symbols that point, with the stand-ins that each may point at.
POINTING = {
    "$objects": mentions.DESCRIPTIONS,
    "$number": mentions.NUMBERS,
    "filter_motion": (mentions.MOTION,),
    **{
        f"{prefix}_attribute": (*mentions.ATTRIBUTES, *mentions.DESCRIPTIONS)
        for prefix in ("query", "filter_same", "all_same", "count_distinct", "most_common")
    },
}
_WRITTEN = [token for token in _LANGUAGE.tokens if token != "get_quadrant"]  # That one only judges choices.
SYMBOLS = (*MARKS, *REFUSALS, *_TYPED_AS, "1", "2", *_WRITTEN)
_OF_MOTION = (
    "filter_moving",
    "filter_stationary",
    "get_direction",
    "get_fastest",
    "get_slowest",
    "filter_faster_than",
    "filter_slower_than",
    *(f"filter_{test}" for test in TRACK_TESTS if test.startswith("going")),
)
_RESULTS = {OPEN_ENDED: (*ANSWER_TYPES, OBJECTS, OBJECT, EVENTS, EVENT, FRAME), ONE_THING: (OBJECT, EVENT)}


class Step(NamedTuple):
    symbol: str
    pointer: int = NO_POINTER  # The index of a word.


class State(NamedTuple):
    """How far a sketch has come."""

    role: str
    mark: str | None = None
    stack: tuple[Type, ...] = ()


@functools.lru_cache(maxsize=1 << 16)
def advance(state: State, symbol: str) -> State | None:
    """The state after a symbol, or None if the types forbid it there."""
    role, mark, stack = state
    if mark is None:
        marks = (OPEN_ENDED, MULTIPLE_CHOICE) if role == QUESTION else (ONE_THING,)
        return State(role, symbol) if symbol in (*marks, *REFUSALS) else None
    if symbol == END:
        results = _RESULTS.get(mark, (BOOL,))
        return state if mark in REFUSALS or (len(stack) == 1 and stack[0] in results) else None
    if mark in REFUSALS or (symbol == "belong_to" and (mark, stack) != (MULTIPLE_CHOICE, (EVENTS,))):
        return None
    following = (BOOL,) if symbol == "belong_to" else _LANGUAGE.step(stack, _TYPED_AS.get(symbol, symbol))
    if following and mark == MULTIPLE_CHOICE and following[-1] == BOOL and symbol not in ("belong_to", "negate"):
        return None
    return State(role, mark, following) if following and len(following) <= MAX_DEPTH else None


def can_point(symbol: str, word: Word) -> bool:
    """A description stands for an attribute if it has just one, as in "red or blue"."""
    is_plain = symbol == "$objects" or len(word.values) == 1
    return word.form in POINTING[symbol] and bool(word.values) and is_plain


def expand(steps: Sequence[Step], words: Sequence[Word], vocabulary: Vocabulary) -> tuple[Node, tuple[str, ...]]:
    """The expression and the program of a sketch, whose first step is its mark."""
    attribute_of = {value: name for name, values in vocabulary.attributes for value in (name, *values)}
    (mark, _), *body = steps
    tokens: list[str] = []
    for symbol, pointer in body:
        values = words[pointer].values
        if symbol == "$objects":
            ordered = (concept for concept in vocabulary.concepts if concept in values)
            tokens += ["objects", *(token for value in ordered for token in (value, f"filter_{attribute_of[value]}"))]
        elif symbol in POINTING:
            prefix = symbol.removesuffix("attribute").removesuffix("motion").removesuffix("$number")
            tokens.append(prefix + attribute_of.get(values[0], values[0]))
        else:
            tokens.append(symbol)
    chosen = ("start",) * (mark == MULTIPLE_CHOICE)
    program = _simplified(Language(vocabulary).parse((*chosen, *tokens)), mark)
    return Language(vocabulary).parse(program), program[len(chosen) :]


def _simplified(node: Node, mark: str) -> tuple[str, ...]:
    """Says the same with CLEVRER's operators where that is possible, and reads motion "at" an impact just before it."""
    parts = [_simplified(argument, mark) for argument in node.arguments]
    if node.token in _OF_MOTION and mark == OPEN_ENDED and _is_impact(node.arguments[-1]):
        parts[-1] = (*parts[-1][:-1], "just_before")  # In the frame of the impact, what is hit moves already.
    if node.token == "filter_among" and _is_description(node.arguments[1]):
        return (*parts[0], *parts[1][1:])
    if node.token == "filter_between" and mark != OPEN_ENDED and parts[1][-1] == parts[2][-1] == "unique":
        return (*parts[0], *parts[1], "filter_collision", *parts[2], "filter_collision")
    return (*(token for part in parts for token in part), node.token)


def _is_impact(time: Node) -> bool:
    if time.token != "get_frame" or not time.arguments[0].arguments:
        return False
    return time.arguments[0].arguments[0].token in ("filter_collision", "filter_between")


def _is_description(node: Node) -> bool:
    return all(part.signature.operator in (Operator.OBJECTS, Operator.FILTER_ATTRIBUTE) for part in node.operations())
