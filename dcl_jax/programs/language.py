"""The program language (tables 7 and 8): one typed table of tokens, derived from a vocabulary."""

import dataclasses
import enum
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind
from dcl_visa.errors import InputError

MAX_TOKENS = 256
NO_ANSWER = "error"  # As in CLEVRER's submissions.
ORDERS = ("first", "second", "last")


class Type(NamedTuple):
    """The type of a value on the stack. Not an enum, because each attribute adds one for its literals."""

    name: str


OBJECTS, OBJECT, EVENTS, EVENT = Type("objects"), Type("object"), Type("events"), Type("event")
FRAME, NULL, ORDER = Type("frame"), Type("null"), Type("order")
BOOL, COUNT, WORD = Type("yes or no"), Type("count"), Type("word")
ANSWER_TYPES = (BOOL, COUNT, WORD)


class Operator(enum.IntEnum):
    """What a token does once the types of its arguments are known."""

    LITERAL = 0
    OBJECTS = enum.auto()
    EVENTS = enum.auto()
    UNSEEN_EVENTS = enum.auto()
    ALL_EVENTS = enum.auto()
    BOUNDARY = enum.auto()
    FILTER_ATTRIBUTE = enum.auto()
    FILTER_MOTION_AT = enum.auto()
    FILTER_MOTION_OVERALL = enum.auto()
    FILTER_KIND = enum.auto()
    FILTER_BEFORE = enum.auto()
    FILTER_AFTER = enum.auto()
    FILTER_ORDER = enum.auto()
    FILTER_ANCESTOR = enum.auto()
    GET_FRAME = enum.auto()
    GET_OBJECT = enum.auto()
    GET_PARTNER = enum.auto()
    GET_COUNTERFACT = enum.auto()
    UNIQUE = enum.auto()
    QUERY = enum.auto()
    COUNT = enum.auto()
    EXIST = enum.auto()
    OBJECT_BELONGS = enum.auto()
    EVENT_BELONGS = enum.auto()
    NEGATE = enum.auto()


class Signature(NamedTuple):
    arguments: tuple[Type, ...]  # From the bottom of the stack to its top.
    result: Type
    operator: Operator
    parameter: int = 0  # Which concept, attribute, motion, order or kind of event the token names.


class Node(NamedTuple):
    """A typed expression."""

    token: str
    signature: Signature
    arguments: tuple["Node", ...]

    def postfix(self) -> Iterator["Node"]:
        """A node for each of the program's tokens, in their order."""
        for argument in self.arguments:
            yield from argument.postfix()
        yield self

    def operations(self) -> Iterator["Node"]:
        """Every node but the literals, in the order of execution."""
        return (node for node in self.postfix() if node.signature.operator != Operator.LITERAL)


def _rows(vocabulary: Vocabulary) -> Iterator[tuple[str, Signature]]:
    op = Operator
    for index, (attribute, values) in enumerate(vocabulary.attributes):
        literal = Type(f"{attribute} literal")
        for value in values:
            yield value, Signature((), literal, op.LITERAL, vocabulary.concepts.index(value))
        yield f"filter_{attribute}", Signature((OBJECTS, literal), OBJECTS, op.FILTER_ATTRIBUTE, index)
        yield f"query_{attribute}", Signature((OBJECT,), WORD, op.QUERY, index)
    for index, motion in enumerate(vocabulary.motion_names):
        yield f"filter_{motion}", Signature((OBJECTS, FRAME), OBJECTS, op.FILTER_MOTION_AT, index)
        yield f"filter_{motion}", Signature((OBJECTS, NULL), OBJECTS, op.FILTER_MOTION_OVERALL, index)
    for index, order in enumerate(ORDERS):
        yield order, Signature((), ORDER, op.LITERAL, index)
    yield "null", Signature((), NULL, op.LITERAL)
    yield "objects", Signature((), OBJECTS, op.OBJECTS)
    yield "events", Signature((), EVENTS, op.EVENTS)
    yield "unseen_events", Signature((), EVENTS, op.UNSEEN_EVENTS)
    yield "all_events", Signature((), EVENTS, op.ALL_EVENTS)
    for kind in (EventKind.START, EventKind.END):
        yield kind.name.lower(), Signature((), EVENT, op.BOUNDARY, kind)
    for kind in (EventKind.IN, EventKind.OUT, EventKind.COLLISION):
        for participants in (OBJECTS, OBJECT):
            yield f"filter_{kind.name.lower()}", Signature((EVENTS, participants), EVENTS, op.FILTER_KIND, kind)
    yield "filter_before", Signature((EVENTS, EVENT), EVENTS, op.FILTER_BEFORE)
    yield "filter_after", Signature((EVENTS, EVENT), EVENTS, op.FILTER_AFTER)
    yield "filter_order", Signature((EVENTS, ORDER), EVENT, op.FILTER_ORDER)
    yield "filter_ancestor", Signature((EVENTS, EVENT), EVENTS, op.FILTER_ANCESTOR)
    yield "get_frame", Signature((EVENT,), FRAME, op.GET_FRAME)
    yield "get_object", Signature((EVENT,), OBJECT, op.GET_OBJECT)
    yield "get_col_partner", Signature((EVENT, OBJECT), OBJECT, op.GET_PARTNER)
    yield "get_counterfact", Signature((EVENTS, OBJECT), EVENTS, op.GET_COUNTERFACT)
    for many, one in ((OBJECTS, OBJECT), (EVENTS, EVENT)):
        yield "unique", Signature((many,), one, op.UNIQUE)
        yield "count", Signature((many,), COUNT, op.COUNT)
        yield "exist", Signature((many,), BOOL, op.EXIST)
    yield "belong_to", Signature((OBJECT, EVENTS), BOOL, op.OBJECT_BELONGS)
    yield "belong_to", Signature((EVENT, EVENTS), BOOL, op.EVENT_BELONGS)
    yield "negate", Signature((BOOL,), BOOL, op.NEGATE)


_NS_DR_SPELLINGS = {
    "query_frame": "get_frame",
    "query_object": "get_object",
    "query_collision_partner": "get_col_partner",
    "filter_counterfact": "get_counterfact",
}


def tokenize(program: str | Iterable[str]) -> tuple[str, ...]:
    """A program's tokens, from a list of them or from text with spaces between."""
    return tuple(program.split() if isinstance(program, str) else program)


def needs_dynamics(program: Iterable[str]) -> bool:
    """Whether it reads events that were not observed: those of the future, or those without an object."""
    return not {"unseen_events", "get_counterfact"}.isdisjoint(program)


def normalize(tokens: Iterable[str]) -> tuple[str, ...]:
    """Turns NS-DR's spelling into the official one, and drops a parser's markers and padding."""
    official: list[str] = []
    for token in tokens:
        if token in ("<END>", "<NULL>"):
            break
        if token in ("filter_start", "filter_end") and official[-1:] == ["events"]:
            official[-1] = token.removeprefix("filter_")
        elif token != "<START>":
            official.append(_NS_DR_SPELLINGS.get(token, token))
    return tuple(official)


@functools.cache
def _table(vocabulary: Vocabulary) -> Mapping[str, tuple[Signature, ...]]:
    table: dict[str, tuple[Signature, ...]] = {}
    for token, signature in _rows(vocabulary):
        table[token] = (*table.get(token, ()), signature)
    return table


@dataclasses.dataclass(frozen=True)
class Language:
    """Programs are postfix: a token pops its arguments and pushes one result."""

    vocabulary: Vocabulary

    @functools.cached_property
    def signatures(self) -> Mapping[str, tuple[Signature, ...]]:
        return _table(self.vocabulary)

    @functools.cached_property
    def tokens(self) -> tuple[str, ...]:
        return tuple(self.signatures)

    def resolve(self, stack: tuple[Type, ...], token: str) -> Signature | None:
        """The token's signature that fits the top of the stack, if any."""
        for signature in self.signatures.get(token, ()):
            if not signature.arguments or stack[-len(signature.arguments) :] == signature.arguments:
                return signature
        return None

    def step(self, stack: tuple[Type, ...], token: str) -> tuple[Type, ...] | None:
        """The types on the stack after a token, or None if it is ill-typed there."""
        signature = self.resolve(stack, token)
        return signature and (*stack[: len(stack) - len(signature.arguments)], signature.result)

    def parse(self, tokens: Iterable[str]) -> Node:
        """Checks a program in either spelling, and gives its expression. It may end in any value but a literal."""
        program = normalize(tokens)
        if len(program) > MAX_TOKENS:
            raise InputError(f"A program has {len(program)} tokens, over the limit of {MAX_TOKENS}. Shorten it.")
        nodes: list[Node] = []
        types: list[Type] = []
        for position, token in enumerate(program, 1):
            signature = self.resolve(tuple(types), token)
            if signature is None:
                raise _ill_formed(program, f"token {position}, '{token}', {self._mismatch(types, token)}")
            first = len(nodes) - len(signature.arguments)
            nodes[first:] = [Node(token, signature, tuple(nodes[first:]))]
            types[first:] = [signature.result]
        if len(nodes) != 1 or nodes[0].signature.operator == Operator.LITERAL:
            raise _ill_formed(program, f"it leaves {_names(types)} on the stack, and must leave one result")
        return nodes[0]

    def _mismatch(self, stack: list[Type], token: str) -> str:
        if token not in self.signatures:
            return "is not in the language"
        wanted = " or ".join(_names(signature.arguments) for signature in self.signatures[token])
        return f"takes {wanted} but the stack holds {_names(stack)}"


def _names(types: Iterable[Type]) -> str:
    return f"({', '.join(name for (name,) in types)})"


def _ill_formed(program: tuple[str, ...], cause: str) -> InputError:
    return InputError(f"The program {' '.join(program)!r:.400} is ill-formed: {cause}. Correct the program.")
