"""The attention BiLSTM of eq. 7-8, which copies concepts from the words that it attends to."""

from typing import TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.parser.parser import ParserConfig

Carry: TypeAlias = tuple[Float[Array, "B F"], Float[Array, "B F"]]

_MASKED = -1e9
_EPSILON = 1e-12
_KERNEL = nn.initializers.lecun_uniform()
_EMBEDDING = nn.initializers.variance_scaling(1.0, "fan_in", "uniform", in_axis=(), out_axis=(0, 1))  # Variance 1.


def attend(
    queries: Float[Array, "B L F"], encoded: Float[Array, "B S F"], present: Bool[Array, "B S"]
) -> tuple[Float[Array, "B L S"], Float[Array, "B L F"]]:
    """Eq. 8's weights, and the weighted sum of the encoded words."""
    scores = jnp.einsum("blf,bsf->bls", queries, encoded)
    weights = jax.nn.softmax(jnp.where(present[:, None], scores, _MASKED))
    return weights, jnp.einsum("bls,bsf->blf", weights, encoded)


class LSTM(nn.Module):
    """Skips absent steps. Unlike Flax's cell, it projects all inputs before the scan, as one product."""

    hidden: int
    reverse: bool = False

    @nn.compact
    def __call__(
        self, carry: Carry, inputs: Float[Array, "B S F"], present: Bool[Array, "B S"]
    ) -> tuple[Carry, Float[Array, "B S F"]]:
        projected = nn.Dense(4 * self.hidden, kernel_init=_KERNEL, name="input")(inputs)
        recurrent = self.param("recurrent", _KERNEL, (self.hidden, 4 * self.hidden))

        def step(carry: Carry, row: tuple[Array, Array]) -> tuple[Carry, Array]:
            (cell, hidden), (projection, is_present) = carry, row
            input_gate, forget_gate, candidate, output_gate = jnp.split(projection + hidden @ recurrent, 4, -1)
            updated = nn.sigmoid(forget_gate) * cell + nn.sigmoid(input_gate) * jnp.tanh(candidate)
            cell = jnp.where(is_present, updated, cell)
            hidden = jnp.where(is_present, nn.sigmoid(output_gate) * jnp.tanh(cell), hidden)
            return (cell, hidden), hidden

        rows = projected.swapaxes(0, 1), present.T[..., None]
        carry, outputs = jax.lax.scan(step, carry, rows, reverse=self.reverse)
        return carry, outputs.swapaxes(0, 1)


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
        self.word_embedding = nn.Embed(self.word_count, self.config.embedding, embedding_init=_EMBEDDING)
        self.symbol_embedding = nn.Embed(symbol_count, self.config.embedding, embedding_init=_EMBEDDING)
        self.forward_encoder = LSTM(hidden)
        self.backward_encoder = LSTM(hidden, reverse=True)
        self.decoder = LSTM(hidden)
        self.bridge = nn.Dense(2 * hidden, kernel_init=_KERNEL)
        self.query = nn.Dense(2 * hidden, kernel_init=_KERNEL)
        self.output = nn.Dense(symbol_count, kernel_init=_KERNEL)

    def __call__(
        self, words: Int[Array, "B S"], names: Int[Array, "B S"], previous: Int[Array, "B L"]
    ) -> Float[Array, "B L V"]:
        """Scores the token that follows each of the `previous` ones."""
        carry, encoded = self.encode(words)
        return self.decode(carry, encoded, words, names, previous)[1]

    def encode(self, words: Int[Array, "B S"]) -> tuple[Carry, Float[Array, "B S F"]]:
        """Eq. 7. Gives the decoder's first state, and the encoded words."""
        embedded, zeros = self.word_embedding(words), jnp.zeros((len(words), self.config.hidden))
        (_, last), forward = self.forward_encoder((zeros, zeros), embedded, words > 0)
        (_, first), backward = self.backward_encoder((zeros, zeros), embedded, words > 0)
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
        carry, states = self.decoder(carry, self.symbol_embedding(symbols[previous]), jnp.ones(previous.shape, bool))
        weights, context = attend(self.query(states), encoded, words > 0)
        log_symbols = jax.nn.log_softmax(self.output(jnp.concatenate([states, context], -1)))
        naming = jax.nn.one_hot(names, len(self.symbols))
        attention = jnp.einsum("bls,bsv->blv", weights, naming, precision=jax.lax.Precision.HIGHEST)
        log_copy = jnp.where(jnp.array(self.copied), jnp.log(attention + _EPSILON), 0.0)
        return carry, log_symbols[..., symbols] + log_copy
