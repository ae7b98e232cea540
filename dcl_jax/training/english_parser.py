"""Trains the packaged parser: `python -m dcl_jax.training.english_parser WORKDIR MODEL` puts it into that model.

It sees only sentences from its grammar. It needs no videos, and is never trained again for another vocabulary.
"""

import dataclasses
import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jaxtyping import Array, Float, Int, Key

from dcl_jax.parser.english.grammar import Sampler, grammar_words
from dcl_jax.parser.english.network import (
    LAYERS,
    MAX_STEPS,
    MAX_WORDS,
    VECTOR_STEP,
    Sentences,
    SketchNetwork,
)
from dcl_jax.parser.english.sketches import NO_POINTER, SYMBOLS
from dcl_jax.parser.parser import Words
from dcl_jax.parser.roles import ROLES
from dcl_visa.io import export, files, hub
from dcl_visa.runtime import configure_runtime
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.task import Batch, Example, Params
from dcl_visa.training.trainer import fit

PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
SCHEDULE = Schedule(8000, 8, 2.5e-3, warmup_fraction=0.03, log_every=100)
ROW_WORDS, ROW_SENTENCES = 64, 6
ENCODER_RATE = 0.12  # The pretrained weights are trained divided by this, so they move that much slower.
_COMMON_WORDS, _ALL_WORDS = 8000, 15_000  # After the commonest come those nearest to the grammar's words.
_FOREIGN = 0.4  # A word is foreign if its cosine with each word of the good sentences is lower.


@dataclasses.dataclass(frozen=True, eq=False)
class SketchTask:
    """An example is a row of new sentences. The decoder is fed the true steps (teacher forcing)."""

    ids: Mapping[str, int]
    vectors: Int[np.ndarray, "words F"]  # They stay as they are, so that a word outside the grammar keeps its place.
    foreign: Sequence[str]
    wide_layers = "^encoder/layer"

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        columns = np.zeros((4, ROW_WORDS), np.int32)
        (words, positions, roles, owners), used, count = columns, 0, 0
        symbols, pointers = (np.full((ROW_SENTENCES, MAX_STEPS), fill, np.int32) for fill in (0, NO_POINTER))
        owners[:] = -1
        for sample in itertools.islice(Sampler(int(rng.integers(2**62)), self.foreign), ROW_SENTENCES + 1):
            size, steps = len(sample.words) + 1, sample.steps
            if count < ROW_SENTENCES and size <= min(MAX_WORDS, ROW_WORDS - used) and len(steps) <= MAX_STEPS:
                place = slice(used, used + size)
                words[place], positions[place] = [0, *map(self.ids.__getitem__, sample.words)], range(size)
                roles[place], owners[place] = ROLES.index(sample.role), count
                symbols[count, : len(steps)] = [SYMBOLS.index(step.symbol) for step in steps]
                pointers[count, : len(steps)] = [p if p == NO_POINTER else used + 1 + p for _, p in steps]
                used, count = used + size, count + 1
        sentences = Sentences(self.vectors[words], positions, roles, owners)
        return {"sentences": sentences, "symbols": symbols, "pointers": pointers}

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return SketchNetwork(len(SYMBOLS)).init(key, batch["sentences"], batch["symbols"], batch["pointers"])["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        targets = symbols, pointers = batch["symbols"], batch["pointers"]
        previous = [jnp.roll(part, 1, -1).at[..., 0].set(first) for part, first in ((symbols, 0), (pointers, -1))]
        outputs = SketchNetwork(len(SYMBOLS)).apply(
            {"params": _scaled(params, ENCODER_RATE)}, batch["sentences"], *previous
        )
        scored = (symbols > 0) | (previous[0] > 0), pointers != NO_POINTER
        loss, right = jnp.zeros(()), symbols[..., 0] > 0
        for scores, target, mask in zip(cast(tuple[Array, Array], outputs), targets, scored, strict=True):
            loss -= jnp.sum(scores * jax.nn.one_hot(target, scores.shape[-1]) * mask[..., None], (1, 2, 3))
            right &= (scores.argmax(-1) == target).all(-1, where=mask)
        return {"loss": loss / ROW_SENTENCES, "exact": right.sum(-1) / jnp.maximum((symbols[..., 0] > 0).sum(-1), 1)}


def pretrained_encoder(weights: Mapping[str, np.ndarray]) -> Params:
    """The `Encoder`'s weights, from those of a BERT in PyTorch."""

    def dense(*names: str) -> Params:
        kernel, bias = (np.concatenate([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
        return {"kernel": kernel.T, "bias": bias}

    def norm(name: str) -> Params:
        return {"scale": weights[f"{name}.LayerNorm.weight"], "bias": weights[f"{name}.LayerNorm.bias"]}

    positions, types = (weights[f"embeddings.{name}_embeddings.weight"] for name in ("position", "token_type"))
    params = {"positions": {"embedding": positions[:MAX_WORDS] + types[0]}, "norm": norm("embeddings")}
    for index in range(LAYERS):
        layer = f"encoder.layer.{index}"
        params[f"layer_{index}"] = {
            "attention": dense(*(f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))),
            "attention_output": dense(f"{layer}.attention.output.dense"),
            "attention_norm": norm(f"{layer}.attention.output"),
            "intermediate": dense(f"{layer}.intermediate.dense"),
            "output": dense(f"{layer}.output.dense"),
            "output_norm": norm(f"{layer}.output"),
        }
    return params


def trimmed_words(tokenizer: Any, table: Float[np.ndarray, "pieces F"]) -> tuple[dict[str, np.ndarray], list[str]]:
    """A vector for each word that is kept, from its pieces, and the foreign words among them."""

    def vector(word: str) -> Float[np.ndarray, " F"]:
        pieces = table[tokenizer.encode(word, add_special_tokens=False).ids]
        return pieces.sum(0) / len(pieces) ** 0.5

    def directions(words: Sequence[str]) -> Float[np.ndarray, "words F"]:
        centred = np.stack(list(map(vector, words))) - table.mean(0)
        return centred / np.linalg.norm(centred, axis=1, keepdims=True)

    pieces = sorted(ids := tokenizer.get_vocab(), key=ids.get)  # BERT's are in order of frequency.
    whole = [word for word in pieces if word.isascii() and word.isalpha() and len(word) > 1]
    nearness = dict(zip(whole, (directions(whole) @ directions(sorted(grammar_words(False))).T).max(1), strict=True))
    rare = sorted(whole[_COMMON_WORDS:], key=nearness.__getitem__, reverse=True)[: _ALL_WORDS - _COMMON_WORDS]
    kept = ["[CLS]", *sorted({*grammar_words(True), *whole[:_COMMON_WORDS], *rare})]
    vectors = {word: (vector(word) / VECTOR_STEP).round().clip(-127, 127).astype(np.int8) for word in kept}
    return vectors, [word for word in kept if nearness.get(word, 1) < _FOREIGN]


def train_english_parser(workdir: files.PathLike, schedule: Schedule = SCHEDULE) -> tuple[Words, Params]:
    """Trains or resumes, and gives the word lists and the weights as a model stores them."""
    weights = safetensors.numpy.load_file(hub.model_file(PRETRAINED, "model.safetensors"))
    with files.reading(hub.model_file(PRETRAINED, "tokenizer.json")) as file:
        tokenizer = hub.load_tokenizer(file.read(), PRETRAINED)
    vectors, foreign = trimmed_words(tokenizer, weights["embeddings.word_embeddings.weight"])
    task = SketchTask({word: index for index, word in enumerate(vectors)}, np.stack(list(vectors.values())), foreign)
    start = _scaled({"encoder": pretrained_encoder(weights)}, 1 / ENCODER_RATE)
    params = fit(task, range(1024), schedule, workdir=workdir, stage="parser", seed=0, params=start)
    network = jax.tree.map(lambda leaf: leaf.astype(np.float16), _scaled(params, ENCODER_RATE))
    expected, refused = sorted(grammar_words(False)), sorted(grammar_words(True) - grammar_words(False))
    words = {"words": list(vectors), "expected": expected, "refused": refused, "symbols": list(SYMBOLS)}
    return words, {"vectors": task.vectors, "network": network}


def _scaled(params: Params, factor: float) -> Params:
    return {**params, "encoder": jax.tree.map(lambda leaf: leaf * factor, params["encoder"])}


if __name__ == "__main__":
    configure_runtime()
    workdir, folder = sys.argv[1:]
    model = export.load_model(folder, kind="dcl")
    model.metadata["words"], parser = train_english_parser(workdir)
    export.save_model(
        folder, kind="dcl", config=model.config, metadata=model.metadata, params={**model.params, "parser": parser}
    )
