"""The losses on answers (eq. 10-11), which are the concepts' only supervision."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.programs.codes import COUNT_OPERATORS, NO, TRUTH_OPERATORS, WORD_OPERATORS, YES, ZERO
from dcl_jax.programs.compiler import Program
from dcl_jax.programs.executor import Execution
from dcl_jax.programs.tables import EXCLUDED


def answer_losses(
    execution: Execution, programs: Program, answers: Int[Array, "*Q"]
) -> tuple[Float[Array, "*Q"], Bool[Array, "*Q"]]:
    """Cross-entropy for a word and for yes or no, and the squared error for a count.

    Args:
        execution: The results of `execute`, in soft mode.
        programs: The programs that it ran.
        answers: The true answers, from `encode_answer`. One that its program could never give, such as -1 for
            padding, has a loss of 0.

    Returns:
        Each program's loss, and whether its likeliest answer is right.
    """
    last = jnp.asarray(programs.operators)[..., -1]
    c = execution.word_logits.shape[-1]
    word = jax.nn.one_hot(answers, c, dtype=bool) & (execution.word_logits > EXCLUDED)
    code = answers - c
    loss = jnp.select(
        [
            jnp.isin(last, WORD_OPERATORS),
            jnp.isin(last, TRUTH_OPERATORS) & ((code == NO) | (code == YES)),
            jnp.isin(last, COUNT_OPERATORS) & (code >= ZERO),
        ],
        [
            -jnp.sum(jax.nn.log_softmax(execution.word_logits), axis=-1, where=word),
            optax.sigmoid_binary_cross_entropy(execution.truth, code == YES),
            jnp.square(execution.count - (code - ZERO)),
        ],
    )
    return loss, (execution.answer == answers) & (answers >= 0)
