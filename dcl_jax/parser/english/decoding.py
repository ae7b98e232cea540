"""Greedy decoding under the operators' types. The network runs under `jit`, and the loop on the host."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.parser.bilstm.network import Carry
from dcl_jax.parser.english.mentions import Word
from dcl_jax.parser.english.network import MAX_STEPS, MAX_WORDS, Memory, Sentences, SketchNetwork
from dcl_jax.parser.english.sketches import NO_POINTER, POINTING, REFUSALS, UNCLEAR, State, Step, advance, can_point
from dcl_jax.parser.parser import Words
from dcl_jax.parser.roles import END, ROLES
from dcl_visa.training.task import Params

Sketch = tuple[tuple[Step, ...], float]


class Decoder:
    """Writes sketches with a stored parser's word lists and weights."""

    def __init__(self, words: Words, params: Params) -> None:
        self.ids, self._symbols = {word: index for index, word in enumerate(words["words"])}, words["symbols"]
        self._vectors, self._network = params["vectors"], SketchNetwork(len(self._symbols))
        self._weights = jax.device_put(jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), params["network"]))
        self._cached = functools.lru_cache(maxsize=1 << 14)(self._decode)  # Most texts differ only in their concepts.

    def __call__(self, words: Sequence[Word], role: str, may_refuse: bool = True) -> Sketch:
        """Takes the likeliest step that the types allow, until the end.

        Returns:
            The steps before the end, and their probability. That is not renormalised over the allowed steps, so a step
            that only the types forced lowers it.
        """
        anonymous = tuple(Word(word.form, "", ("",) * min(len(word.values), 2)) for word in words)
        return self._cached(anonymous, role, may_refuse)

    def _decode(self, words: tuple[Word, ...], role: str, may_refuse: bool) -> Sketch:
        ids = np.pad([0, *(self.ids[word.form] for word in words)], (0, MAX_WORDS - 1 - len(words)))
        positions = np.arange(MAX_WORDS, dtype=np.int32)[None]
        roles, owners = np.full_like(positions, ROLES.index(role)), -(positions > len(words)).astype(np.int32)
        carry, memory = _encode(
            self._network, self._weights, Sentences(self._vectors[ids][None], positions, roles, owners)
        )
        targets = {symbol: [i for i, word in enumerate(words) if can_point(symbol, word)] for symbol in POINTING}
        barred = {symbol for symbol in POINTING if not targets[symbol]}.union(() if may_refuse else REFUSALS)
        state, steps, total, previous = State(role), list[Step](), 0.0, (0, NO_POINTER)
        for _ in range(MAX_STEPS):
            carry, outputs = _step(self._network, self._weights, carry, memory, np.array(previous, np.int32))
            scores, aims = np.split(np.asarray(outputs), [len(self._symbols)])
            ranked = ((index, self._symbols[index]) for index in np.argsort(-scores).tolist())
            index, symbol = next(
                (pair for pair in ranked if pair[1] not in barred and advance(state, pair[1])), (0, "")
            )
            pointer = max(targets.get(symbol, ()), key=lambda word: aims[word + 1], default=NO_POINTER)
            total += scores[index] + (aims[pointer + 1] if symbol in POINTING else 0)
            if symbol == END:
                return tuple(steps), float(np.exp(total))
            if not symbol:
                break
            steps.append(Step(symbol, pointer))
            state, previous = cast(State, advance(state, symbol)), (index, pointer + (symbol in POINTING))
        return (Step(UNCLEAR),), 0.0


@functools.partial(jax.jit, static_argnums=0)
def _encode(network: SketchNetwork, weights: Params, sentences: Sentences) -> Any:
    return network.apply({"params": weights}, sentences, method="encode")


@functools.partial(jax.jit, static_argnums=0)
def _step(
    network: SketchNetwork, weights: Params, carry: Carry, memory: Memory, previous: Int[Array, " 2"]
) -> tuple[Carry, Float[Array, " V+S"]]:
    outputs: Any = network.apply({"params": weights}, carry, memory, *previous.reshape(2, 1, 1, 1), method="decode")
    return outputs[0], jnp.concatenate([part.ravel() for part in outputs[1:]])
