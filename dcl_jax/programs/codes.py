"""Answers as integers: the C concepts, then "no" and "yes", then the counts from 0. Labels count down from -2."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs.language import NO_ANSWER
from dcl_jax.programs.signatures import LABELS, Operator
from dcl_visa.errors import InputError

NO_CODE = -1
NO, YES, ZERO = range(3)  # Counted from C.
_TRUTHS = {"no": NO, "wrong": NO, "yes": YES, "correct": YES}
_MAX_DIGITS = 6
# The operators that can end a program, by what they give.
WORD_OPERATORS = np.array([Operator.QUERY, Operator.MOST_COMMON])
COUNT_OPERATORS = np.array([Operator.COUNT, Operator.COUNT_DISTINCT, Operator.COUNT_EXCESS])
TRUTH_OPERATORS = np.array(
    [
        Operator.EXIST,
        Operator.OBJECT_BELONGS,
        Operator.EVENT_BELONGS,
        Operator.IS_AMONG,
        Operator.MORE,
        Operator.FEWER,
        Operator.AS_MANY,
        Operator.ALL_SAME,
        Operator.SAME_TIME,
    ]
)
_LABEL_OPERATORS = np.array([Operator.TRACK_LABEL, Operator.PAIR_LABEL, Operator.ORDER_LABEL])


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
    if code < NO_CODE:
        return LABELS[NO_CODE - 1 - code]
    return words[code] if code < len(words) else str(code - len(words))


def likeliest(
    operator: Int[Array, ""],
    word_logits: Float[Array, " C"],
    truth: Float[Array, ""],
    count: Float[Array, ""],
    label: Int[Array, ""] | int,
) -> Int[Array, ""]:
    """The code of the answer that a program's last operator gives."""
    c = len(word_logits)
    return jnp.select(
        [jnp.isin(operator, kind) for kind in (WORD_OPERATORS, TRUTH_OPERATORS, COUNT_OPERATORS, _LABEL_OPERATORS)],
        [
            word_logits.argmax(),
            c + jnp.where(truth > 0, YES, NO),
            c + ZERO + jnp.round(count).astype(int),
            NO_CODE - 1 - label,
        ],
        NO_CODE,
    )
