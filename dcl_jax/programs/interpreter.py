"""The plain Python reading of the language: the reference for the executor. Imports no JAX."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Facts
from dcl_jax.programs.language import NO_ANSWER, Language, Node
from dcl_jax.programs.plain_extended import ExtendedRun
from dcl_jax.programs.plain_operators import BadReferentError, Run, Step
from dcl_jax.programs.signatures import (
    ANSWER_TYPES,
    BOOL,
)


class Result(NamedTuple):
    answer: str  # NO_ANSWER after a problem, or if the program ends in objects or events: see the last step for those.
    steps: tuple[Step, ...]  # Up to the problem, if there is one.
    problem: str | None  # Names the first referent that is absent or ambiguous.


def interpret(tokens: Iterable[str], facts: Facts, vocabulary: Vocabulary) -> Result:
    """Runs a program in either spelling. For a choice, give its program followed by its question's."""
    root = _parse(tuple(tokens), vocabulary)
    run = (ExtendedRun if root.is_extended else Run)(facts, vocabulary)
    try:
        value = run.evaluate(root)
    except BadReferentError as error:
        return Result(NO_ANSWER, tuple(run.steps), str(error))
    return Result(answer_text(root, value), tuple(run.steps), None)


def answer_text(root: Node, value: Any) -> str:
    if root.signature.result == BOOL:
        return "yes" if value else "no"
    return str(value) if root.signature.result in ANSWER_TYPES else NO_ANSWER


@functools.lru_cache(maxsize=1 << 14)
def _parse(tokens: tuple[str, ...], vocabulary: Vocabulary) -> Node:
    return Language(vocabulary).parse(tokens)
