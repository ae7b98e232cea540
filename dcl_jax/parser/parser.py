"""From questions, choices and expressions to programs, or to the reason for refusing them."""

import abc
import dataclasses
import textwrap
from collections.abc import Mapping, Sequence
from typing import Annotated, TypeAlias

from pydantic import Field

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.roles import DESCRIPTIVE, EXPRESSION, QUESTION, ROLES
from dcl_visa.training.task import Params

MAX_CHARACTERS = 10_000
Words: TypeAlias = Mapping[str, Sequence[str]]  # The lists that a parser stores beside its weights. Plain JSON.


@dataclasses.dataclass(frozen=True)
class ParserConfig:
    """`config.model.parser`. All but the last are the BiLSTM's, whose sizes in the paper are 300 and 256."""

    embedding: int = 32
    hidden: int = 64
    max_words: int = 24
    max_tokens: int = 32  # Of a program, with its opening and closing marks.
    paraphrase_rate: Annotated[float, Field(ge=0, le=1)] = 0.7  # The share of training examples that are reworded.
    min_confidence: Annotated[float, Field(ge=0, le=1)] = 0.5  # A less probable program is refused.


@dataclasses.dataclass(frozen=True)
class Parse:
    """One text's result. With a `problem`, the program is an unsafe guess, or empty."""

    program: tuple[str, ...]
    confidence: float  # The program's probability.
    problem: str | None = None
    kind: str | None = None  # A question's type, one of `roles.KINDS`.

    @property
    def needs_choices(self) -> bool:
        return self.kind not in (None, DESCRIPTIVE)


class Parser(abc.ABC):
    """A trained parser. It refuses a text rather than guess at it.

    Args:
        config: The limits, and the BiLSTM's sizes.
        vocabulary: The concepts. They may be more than in training.
        words: The words that it knows.
        params: The network's weights.
    """

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words, params: Params) -> None:
        self.config, self.vocabulary, self.words, self.params = config, vocabulary, words, params

    def parse(self, texts: Sequence[str], roles: Sequence[str]) -> list[Parse]:
        """Parses texts in batches, each distinct one once.

        Args:
            texts: As people type them.
            roles: For each text, "question", "choice" or "expression".

        Returns:
            A `Parse` for each text. A refused one has a `problem`, which gives the cause and the remedy.
        """
        if not set(roles) <= set(ROLES):
            raise ValueError(f"Each role must be one of {ROLES}.")
        requests = list(zip(texts, roles, strict=True))
        short = [(text, role) for text, role in dict.fromkeys(requests) if len(text) <= MAX_CHARACTERS]
        parses = dict(zip(short, self.parse_distinct(short), strict=True))

        def result(text: str, role: str) -> Parse:
            too_long = f"it has {len(text)} characters, over the limit of {MAX_CHARACTERS}. Shorten it."
            parse = parses.get((text, role)) or Parse((), 0.0, too_long)
            if not parse.problem:
                return parse
            shown = textwrap.shorten(text[:MAX_CHARACTERS], 120, placeholder="...")
            return dataclasses.replace(parse, problem=f"The {role} {shown!r} was not understood: {parse.problem}")

        return [result(*request) for request in requests]

    @abc.abstractmethod
    def parse_distinct(self, requests: Sequence[tuple[str, str]]) -> list[Parse]:
        """Takes texts with their roles. A `problem` is only the cause and the remedy."""

    @abc.abstractmethod
    def with_names(self, names: Mapping[str, str], vocabulary: Vocabulary) -> "Parser":
        """A parser that also reads these names, each as its value of the `vocabulary`'s last attribute."""


def example_remedy(role: str) -> str:
    """The end of a refusal. It has no quotation marks, which are kept for the user's own words."""
    if role == QUESTION:
        return "Try: How many objects are there?"
    if role == EXPRESSION:
        return "Name one object or one event, as in: The first collision."
    return "Name one event or one object, as in: The cube collides with the sphere."
