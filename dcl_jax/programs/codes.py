"""Answers as integers: the C concepts, then "no" and "yes", then the counts from 0."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs.language import NO_ANSWER, Operator
from dcl_visa.errors import InputError

NO_CODE = -1
NO, YES, ZERO = range(3)  # Counted from C.
_TRUTHS = {"no": NO, "wrong": NO, "yes": YES, "correct": YES}
_MAX_DIGITS = 6


def encode_answer(answer: str | int, vocabulary: Vocabulary) -> int:
    """Turns an answer into the integer that `answer_losses` takes.

    Args:
        answer: A concept, a count, "yes" or "no". A choice's "correct" and "wrong" count as the last two.
        vocabulary: The concepts.

    Returns:
        The answer's code.
    """
    answer, concepts = str(answer), vocabulary.concepts
    if answer in concepts:
        return concepts.index(answer)
    if answer in _TRUTHS:
        return len(concepts) + _TRUTHS[answer]
    if answer.isdecimal() and len(answer) <= _MAX_DIGITS:
        return len(concepts) + ZERO + int(answer)
    raise InputError(
        f"The answer {answer!r:.40} is unknown. Give a count or one of {', '.join([*_TRUTHS, *concepts])}."
    )


def decode_answer(code: int, vocabulary: Vocabulary) -> str:
    """The inverse of `encode_answer`.

    Args:
        code: One program's `Execution.answer`.
        vocabulary: The concepts.

    Returns:
        The answer as text, or "error" for a program that ends in objects or events.
    """
    words = (*vocabulary.concepts, "no", "yes")
    if (code := int(code)) == NO_CODE:
        return NO_ANSWER
    return words[code] if code < len(words) else str(code - len(words))


def asks_for_truth(operator: Int[Array, "*Q"]) -> Bool[Array, "*Q"]:
    return jnp.isin(operator, jnp.array([Operator.EXIST, Operator.OBJECT_BELONGS, Operator.EVENT_BELONGS]))


def likeliest(
    operator: Int[Array, ""], word_logits: Float[Array, " C"], truth: Float[Array, ""], count: Float[Array, ""]
) -> Int[Array, ""]:
    """The code of the answer that a program's last operator gives."""
    c = len(word_logits)
    return jnp.select(
        [operator == Operator.QUERY, asks_for_truth(operator), operator == Operator.COUNT],
        [word_logits.argmax(), c + jnp.where(truth > 0, YES, NO), c + ZERO + jnp.round(count).astype(int)],
        NO_CODE,
    )
