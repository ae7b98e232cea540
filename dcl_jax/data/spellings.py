"""Brings the answers and programs of a question file to the official spelling: "Two" to "2", "Ball" to "sphere"."""

import functools
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import CORRECT, WRONG
from dcl_jax.programs.language import normalize
from dcl_visa.io.problems import malformed
from dcl_visa.io.schema import Id

_TRUTHS = {"yes": True, "true": True, CORRECT: True, "right": True}
_TRUTHS |= {"no": False, "false": False, WRONG: False, "incorrect": False}
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def _official_spelling(tokens: tuple[str, ...]) -> tuple[str, ...]:
    return normalize(token if token.startswith("<") else token.lower() for token in map(str.strip, tokens))


def _verdict(answer: str | None) -> str | None:
    if not (word := (answer or "").rstrip(".")):
        return None
    if word not in _TRUTHS:
        raise ValueError(f"must be '{CORRECT}' or '{WRONG}'")
    return CORRECT if _TRUTHS[word] else WRONG


Program = Annotated[tuple[str, ...], AfterValidator(_official_spelling)]
Answer = Annotated[
    Annotated[Id, AfterValidator(str.lower)] | None, BeforeValidator(lambda value: None if value == "" else value)
]
Verdict = Annotated[Answer, AfterValidator(_verdict)]  # On a choice.


def in_words_of(vocabulary: Vocabulary, answer: str, where: str) -> str:
    """The answer to a descriptive question, as the executor would give it."""
    if count := re.fullmatch(r"(\d{1,4})([.,]0*)?", answer, re.ASCII):
        return str(int(count[1]))
    if word := _answer_spellings(vocabulary).get(answer.rstrip(".")):
        return word
    concepts = ", ".join(vocabulary.concepts)
    raise malformed(where, f"the answer {answer!r:.40} is not a count, yes, no, or one of {concepts}")


@functools.cache
def _answer_spellings(vocabulary: Vocabulary) -> dict[str, str]:
    return {
        **{word: "yes" if holds else "no" for word, holds in _TRUTHS.items()},
        **{word: str(count) for count, word in enumerate(_NUMBERS)},
        **{concept: concept for concept in vocabulary.concepts},
        **{word: name for name, words in vocabulary.synonyms for word in words if name in vocabulary.concepts},
    }
