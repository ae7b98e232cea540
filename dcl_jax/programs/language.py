"""Programs as typed expressions: checks their tokens against the table of `signatures`."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs.signatures import NUMBER_TOKEN, Operator, Signature, Type, signature_table
from dcl_visa.errors import InputError

MAX_TOKENS = 256
NO_ANSWER = "error"  # As in CLEVRER's submissions.
NUMERAL = re.compile("[0-9]{1,6}")
_MEASURING = (
    Operator.FILTER_TRACK,
    Operator.FILTER_COMPARED,
    Operator.GET_EXTREME,
    Operator.GET_NEAREST,
    Operator.TRACK_LABEL,
    Operator.PAIR_LABEL,
)
_REMOVALS = frozenset(("get_counterfact", "filter_moving_without", "get_causes", "get_other_causes"))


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

    @property
    def tokens(self) -> tuple[str, ...]:
        return tuple(node.token for node in self.postfix())

    @property
    def reads_tracks(self) -> bool:
        """Whether it is about a place, a direction or a speed."""
        measured = (node for node in self.postfix() if node.signature.operator in _MEASURING)
        return any(node.token not in ("filter_in_view", "get_most_hit") for node in measured)

    @property
    def is_extended(self) -> bool:
        """Whether it needs more than CLEVRER's operators."""
        return any(node.signature.is_extended for node in self.postfix())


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
    return not (_REMOVALS | {"unseen_events"}).isdisjoint(program)


def with_choice(choice: Sequence[str], question: Sequence[str]) -> tuple[str, ...]:
    """A choice's program and its question's, as one. A choice about motion is looked for among the motion events."""
    if choice[0] == "motion_events" and question[0] == "events":
        question = ("motion_events", *question[1:])
    return (*choice, *question)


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


@dataclasses.dataclass(frozen=True)
class Language:
    """Programs are postfix: a token pops its arguments and pushes one result."""

    vocabulary: Vocabulary

    @functools.cached_property
    def signatures(self) -> Mapping[str, tuple[Signature, ...]]:
        return signature_table(self.vocabulary)

    @functools.cached_property
    def tokens(self) -> tuple[str, ...]:
        return tuple(self.signatures)

    def resolve(self, stack: tuple[Type, ...], token: str) -> Signature | None:
        """The token's signature that fits the top of the stack, if any."""
        if NUMERAL.fullmatch(token):
            return self.signatures[NUMBER_TOKEN][0]._replace(parameter=int(token))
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
