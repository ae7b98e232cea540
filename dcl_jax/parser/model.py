"""The attention BiLSTM of eq. 7-8, which copies concepts from the words that it attends to."""

import dataclasses
from typing import TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Carry: TypeAlias = tuple[Float[Array, "B F"], Float[Array, "B F"]]

_MASKED = -1e9
_LEAST_ATTENTION = 1e-12


@dataclasses.dataclass(frozen=True)
class ParserConfig:
    """The paper's sizes are `embedding=300, hidden=256`."""

    embedding: int = 32
    hidden: int = 64
    max_words: int = 24
    max_tokens: int = 28  # Of a program, with its opening and closing marks.
    paraphrase_rate: float = 0.5  # The share of training examples that are reworded.
    min_confidence: float = 0.5


def attend(
    queries: Float[Array, "B L F"], encoded: Float[Array, "B S F"], present: Bool[Array, "B S"]
) -> tuple[Float[Array, "B L S"], Float[Array, "B L F"]]:
    """Eq. 8's weights, and the weighted sum of the encoded words."""
    scores = jnp.einsum("blf,bsf->bls", queries, encoded)
    weights = jax.nn.softmax(jnp.where(present[:, None], scores, _MASKED))
    return weights, jnp.einsum("bls,bsf->blf", weights, encoded)


class Seq2Seq(nn.Module):
    """Gives log-probabilities of the V program tokens.

    The network reads and writes classes: every colour is one word to it, and one output symbol. A copied token's
    probability is its symbol's times the attention on the words that name it, so no weight belongs to one concept.
    Word 0 is padding, and `names` holds the token that each word names, or -1.
    """

    config: ParserConfig
    word_count: int
    symbols: tuple[int, ...]  # Each token's symbol.
    copied: tuple[bool, ...]  # Whether each token is copied from the text.

    def setup(self) -> None:
        hidden, symbol_count = self.config.hidden, max(self.symbols) + 1
        unit_variance = nn.initializers.normal(1.0)

        def lstm() -> nn.OptimizedLSTMCell:
            return nn.OptimizedLSTMCell(hidden, recurrent_kernel_init=nn.initializers.lecun_normal())

        self.word_embedding = nn.Embed(self.word_count, self.config.embedding, embedding_init=unit_variance)
        self.symbol_embedding = nn.Embed(symbol_count, self.config.embedding, embedding_init=unit_variance)
        self.forward_encoder = nn.RNN(lstm(), return_carry=True)
        self.backward_encoder = nn.RNN(lstm(), return_carry=True, reverse=True, keep_order=True)
        self.decoder = nn.RNN(lstm(), return_carry=True)
        self.bridge = nn.Dense(2 * hidden)
        self.query = nn.Dense(2 * hidden)
        self.output = nn.Dense(symbol_count)

    def __call__(
        self, words: Int[Array, "B S"], names: Int[Array, "B S"], previous: Int[Array, "B L"]
    ) -> Float[Array, "B L V"]:
        carry, encoded = self.encode(words)
        return self.decode(carry, encoded, words, names, previous)[1]

    def encode(self, words: Int[Array, "B S"]) -> tuple[Carry, Float[Array, "B S F"]]:
        """Eq. 7. Gives the decoder's first state, and the encoded words."""
        embedded, lengths = self.word_embedding(words), jnp.maximum((words > 0).sum(-1), 1)
        (_, last), forward = self.forward_encoder(embedded, seq_lengths=lengths)
        (_, first), backward = self.backward_encoder(embedded, seq_lengths=lengths)
        cell, hidden = jnp.split(self.bridge(jnp.concatenate([last, first], -1)), 2, -1)
        return (cell, jnp.tanh(hidden)), jnp.concatenate([forward, backward], -1)

    def decode(
        self,
        carry: Carry,
        encoded: Float[Array, "B S F"],
        words: Int[Array, "B S"],
        names: Int[Array, "B S"],
        previous: Int[Array, "B L"],
    ) -> tuple[Carry, Float[Array, "B L V"]]:
        """Eq. 8, for any number of steps."""
        symbols = jnp.array(self.symbols)
        carry, states = self.decoder(self.symbol_embedding(symbols[previous]), initial_carry=carry)
        weights, context = attend(self.query(states), encoded, words > 0)
        log_symbols = jax.nn.log_softmax(self.output(jnp.concatenate([states, context], -1)))
        naming = jax.nn.one_hot(names, len(self.symbols))
        attention = jnp.einsum("bls,bsv->blv", weights, naming, precision=jax.lax.Precision.HIGHEST)
        log_copy = jnp.where(jnp.array(self.copied), jnp.log(attention + _LEAST_ATTENTION), 0.0)
        return carry, log_symbols[..., symbols] + log_copy
