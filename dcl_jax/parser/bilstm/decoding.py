"""Greedy decoding under the operators' types."""

import functools
from typing import Any, cast

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.parser.bilstm.grammar import Grammar
from dcl_jax.parser.bilstm.network import Carry, Seq2Seq
from dcl_visa.training.task import Params


@functools.partial(jax.jit, static_argnums=0)
def decode(
    network: Seq2Seq,
    params: Params,
    grammar: Grammar,
    words: Int[Array, "B S"],
    names: Int[Array, "B S"],
    roles: Int[Array, " B"],
) -> tuple[Int[Array, "B L"], Float[Array, " B"]]:
    """Writes each sentence's program, one likeliest token at a time, among those that can still end in time.

    Args:
        network: The parser's network.
        params: Its weights.
        grammar: The tokens that may follow each state.
        words: The sentences, from `Lexicon.encode_sentence`.
        names: The token that each word names, from the same.
        roles: Each sentence's index in `roles.ROLES`.

    Returns:
        The tokens, padded with END, and their probability. That is not renormalised over the allowed tokens, so a token
        that only the types forced lowers it.
    """
    length = network.config.max_tokens
    successors, distances = jnp.asarray(grammar.successors), jnp.asarray(grammar.distances)
    carry, encoded = cast(tuple[Carry, Array], network.apply({"params": params}, words, method="encode"))

    def unfinished(loop: tuple[Any, ...]) -> Bool[Array, ""]:
        return (distances[loop[1]] > 0).any() & (loop[0] < length)

    def step(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        position, states, carry, previous, tokens, total = loop
        outputs = network.apply({"params": params}, carry, encoded, words, names, previous[:, None], method="decode")
        carry, log_probabilities = cast(tuple[Carry, Array], outputs)
        allowed = distances[successors[states]] < length - position
        scores = jnp.where(allowed, log_probabilities[:, 0], -jnp.inf)
        chosen = scores.argmax(-1).astype(tokens.dtype)
        total += jnp.where(distances[states] > 0, scores.max(-1), 0.0)
        return position + 1, successors[states, chosen], carry, chosen, tokens.at[:, position].set(chosen), total

    tokens = jnp.zeros((len(words), length), jnp.int32)
    first = (0, roles, carry, tokens[:, 0], tokens, jnp.zeros(len(words)))
    *_, tokens, total = jax.lax.while_loop(unfinished, step, first)
    return tokens, jnp.exp(total)
