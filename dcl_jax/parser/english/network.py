"""The first layers of a pretrained BERT encoder, and an attention decoder that can point at words.

To train without padding, one row of S words holds K sentences. `owners` gives each word's sentence, or -1.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.parser.bilstm.network import LSTM, Carry
from dcl_jax.parser.roles import ROLES

WIDTH, HEADS, LAYERS = 384, 12, 3  # Of all-MiniLM-L6-v2, which has six layers.
MAX_WORDS, MAX_STEPS = 40, 24  # With the word that stands for the role; with the mark and the end.
VECTOR_STEP = 1 / 400  # The words' vectors are stored as multiples of this, in a byte each.
_HIDDEN, _DECODER_HEADS = 192, 4
_MASKED = -1e9


class Sentences(NamedTuple):
    vectors: Int[Any, "B S F"]
    positions: Int[Any, "B S"]  # Each sentence's first word, at 0, stands for its role.
    roles: Int[Any, "B S"]
    owners: Int[Any, "B S"]


class Memory(NamedTuple):
    """What the decoder reads of the words."""

    keys: Float[Array, "B S heads f"]
    values: Float[Array, "B S heads f"]
    targets: Float[Array, "B S F"]  # For the pointers.
    present: Bool[Array, "B K S"]


class EncoderLayer(nn.Module):
    """BERT's, which normalises after each residual sum."""

    @nn.compact
    def __call__(self, x: Float[Array, "B S F"], mask: Bool[Array, "B S S"]) -> Float[Array, "B S F"]:
        queries, keys, values = (
            part.reshape(*x.shape[:2], HEADS, -1) for part in jnp.split(nn.Dense(3 * WIDTH, name="attention")(x), 3, -1)
        )
        attended = nn.dot_product_attention(queries, keys, values, mask=mask[:, None]).reshape(x.shape)
        x = nn.LayerNorm(1e-12, name="attention_norm")(x + nn.Dense(WIDTH, name="attention_output")(attended))
        hidden = nn.gelu(nn.Dense(4 * WIDTH, name="intermediate")(x))
        return nn.LayerNorm(1e-12, name="output_norm")(x + nn.Dense(WIDTH, name="output")(hidden))


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, sentences: Sentences) -> Float[Array, "B S F"]:
        x = VECTOR_STEP * sentences.vectors + nn.Embed(MAX_WORDS, WIDTH, name="positions")(sentences.positions)
        x = nn.LayerNorm(1e-12, name="norm")(x)
        mask = sentences.owners[:, :, None] == sentences.owners[:, None]
        for index in range(LAYERS):
            x = EncoderLayer(name=f"layer_{index}")(x, mask)
        return x


class SketchNetwork(nn.Module):
    """Scores each step's symbol, and the word that it points at."""

    symbol_count: int

    def setup(self) -> None:
        self.encoder = Encoder()
        self.roles = nn.Embed(len(ROLES), WIDTH)
        self.memory = nn.Dense(3 * _HIDDEN)
        self.bridge = nn.Dense(2 * _HIDDEN)
        self.symbols = nn.Embed(self.symbol_count, _HIDDEN // 2)
        self.pointed = nn.Dense(_HIDDEN // 2, use_bias=False)
        self.decoder = LSTM(_HIDDEN)
        self.query = nn.Dense(_HIDDEN)
        self.mix = nn.Dense(2 * _HIDDEN)
        self.output = nn.Dense(self.symbol_count + _HIDDEN)

    def __call__(
        self, sentences: Sentences, symbols: Int[Array, "B K L"], pointers: Int[Array, "B K L"]
    ) -> tuple[Float[Array, "B K L V"], Float[Array, "B K L S"]]:
        """Scores the step that follows each of the given ones."""
        return self.decode(*self.encode(sentences, symbols.shape[1]), symbols, pointers)[1:]

    def encode(self, sentences: Sentences, count: int = 1) -> tuple[Carry, Memory]:
        """Gives the decoder's first state for each of a row's `count` sentences, and the encoded words."""
        encoded = self.encoder(sentences) + self.roles(sentences.roles)
        present = sentences.owners[:, None] == jnp.arange(count)[:, None]
        means = present / jnp.maximum(present.sum(-1, keepdims=True), 1) @ encoded
        firsts = (present & (sentences.positions == 0)[:, None]).astype(encoded.dtype) @ encoded
        cell, hidden = jnp.split(self.bridge(jnp.concatenate([means, firsts], -1)).reshape(-1, 2 * _HIDDEN), 2, -1)
        keys, values, targets = jnp.split(self.memory(encoded), 3, -1)
        by_head = (*keys.shape[:2], _DECODER_HEADS, -1)
        return (cell, jnp.tanh(hidden)), Memory(keys.reshape(by_head), values.reshape(by_head), targets, present)

    def decode(
        self, carry: Carry, memory: Memory, symbols: Int[Array, "B K L"], pointers: Int[Array, "B K L"]
    ) -> tuple[Carry, Float[Array, "B K L V"], Float[Array, "B K L S"]]:
        """Any number of steps. It is told what it last pointed at, so that it can go on to the next mention."""
        b, k, length = symbols.shape
        pointed = jax.nn.one_hot(pointers.reshape(b, -1), memory.targets.shape[1]) @ self.pointed(memory.targets)
        inputs = (self.symbols(symbols.reshape(b, -1)) + pointed).reshape(b * k, length, -1)
        carry, states = self.decoder(carry, inputs, jnp.ones(inputs.shape[:2], bool))
        states, mask = states.reshape(b, k * length, -1), jnp.repeat(memory.present, length, 1)
        queries = self.query(states).reshape(b, k * length, _DECODER_HEADS, -1)
        context = nn.dot_product_attention(queries, memory.keys, memory.values, mask=mask[:, None])
        hidden = nn.relu(self.mix(jnp.concatenate([states, context.reshape(states.shape)], -1)))
        logits, aims = jnp.split(self.output(hidden), [self.symbol_count], -1)
        scores = jnp.where(mask, aims @ memory.targets.swapaxes(1, 2) / _HIDDEN**0.5, _MASKED)
        logits, scores = (jax.nn.log_softmax(part).reshape(b, k, length, -1) for part in (logits, scores))
        return carry, logits, scores
