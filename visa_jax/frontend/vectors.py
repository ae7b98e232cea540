"""Frozen vectors for words and sentences. Each source gives one to any text, seen in training or not."""

import dataclasses
import functools
import logging
import os
import string
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float

from dcl_visa.errors import InputError
from dcl_visa.extras import require
from dcl_visa.io import files
from dcl_visa.io.cache import cpu_count
from dcl_visa.io.hub import load_tokenizer, model_file
from dcl_visa.io.problems import malformed
from dcl_visa.padding import pad_to
from visa_jax.frontend.text_cache import cached_by_text

MAX_TOKENS = 254
_BATCH = 64
_log = logging.getLogger(__name__)


class Vectors(Protocol):
    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "S F"]:
        """Of unit length."""


@dataclasses.dataclass(frozen=True)
class HashedVectors:
    """Random vectors that carry no meaning and need no download. A phrase's is the sum of its words'."""

    width: int

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "S F"]:
        return _sum_words(texts, {}, self.width)


@dataclasses.dataclass(frozen=True)
class GloveVectors:
    """A text file with a word and its numbers on each line. A word that it lacks gets a hashed vector."""

    path: files.PathLike

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "S F"]:
        wanted = {word for text in texts for word in _words(text)}
        table, width, count = {}, 0, len(wanted)
        for number, line in enumerate(files.stream_lines(self.path), 1):
            word, _, rest = line.strip().replace("\t", " ", 1).partition(" ")
            if word and (word in wanted or not width):
                values, where = rest.split(), f"{self.path}, line {number}"
                if not width and len(values) == 1 and (word + values[0]).isdigit():
                    continue  # The header of word2vec's and fastText's files.
                width = width or len(values)
                if len(values) > width and not _is_number(values[0]):
                    continue  # The largest GloVe has a few entries with spaces inside.
                if not width or len(values) != width or not all(map(_is_number, values)):
                    raise malformed(where, f"expected a word and {width or 'its'} numbers, not {line.strip()!r:.40}")
                table[word] = np.array(values, np.float32)
                wanted.discard(word)
            if width and not wanted:
                break
        if not width:
            raise malformed(str(self.path), "there is no vector")
        if len(wanted) > count / 2:
            _log.warning("%s lacks %d of the %d words, which get random vectors.", self.path, len(wanted), count)
        return _sum_words(texts, table, width)


@dataclasses.dataclass(frozen=True)
class HubVectors:
    """The mean token of a sentence encoder, from a hub model or a folder with onnx/model.onnx and tokenizer.json."""

    model: str = "Xenova/all-MiniLM-L6-v2"
    cache: files.PathLike | None = None

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "S F"]:
        rows = cached_by_text(texts or [""], self._embed, self.cache, "vectors", self._loaded[2])
        return np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1)[: len(texts)]

    def _embed(self, texts: list[str]) -> Iterator[bytes]:
        tokenizer, session, _ = self._loaded
        for start in range(0, len(texts), _BATCH):
            # A long text is read in pieces, and all their tokens are averaged.
            pieces = [_pieces(tokenizer.encode(text).ids) for text in texts[start : start + _BATCH]]
            rows = [piece for text in pieces for piece in text]
            length = max(map(len, rows))
            ids = np.stack([pad_to(row, length) for row in rows]).astype(np.int64)
            mask = np.stack([pad_to(np.ones(len(row), np.int64), length) for row in rows])
            offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            tokens = session.run(None, {slot.name: offered[slot.name] for slot in session.get_inputs()})[0]
            firsts = np.cumsum([0, *map(len, pieces[:-1])])
            sums = np.add.reduceat(np.einsum("stf,st->sf", tokens, mask.astype(np.float32)), firsts)
            yield from (row.tobytes() for row in _unit(sums))

    @functools.cached_property
    def _loaded(self) -> tuple[Any, Any, str]:
        """The tokenizer, the network, and a fingerprint of both."""
        words, network = (self._read(name) for name in ("tokenizer.json", "onnx/model.onnx"))
        runtime = require("onnxruntime", "language")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = cpu_count()  # Left alone, it counts cores that this process may not use.
        try:
            session = runtime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # The library raises its own types.
            raise InputError(f"{self.model} is no sentence encoder ({error}). Download it again.") from None
        return load_tokenizer(words, self.model), session, files.fingerprint(words, network)

    def _read(self, name: str) -> bytes:
        if os.path.isfile(self.model):
            raise InputError(
                f"{self.model} is a file, and these vectors come from an encoder. Give its name or folder."
            )
        with files.reading(model_file(self.model, name, "--vectors FOLDER")) as file:
            return file.read()


def _pieces(ids: Sequence[int]) -> list[list[int]]:
    """Each keeps the special tokens that open and close a text."""
    first, *body, last = ids
    return [[first, *body[start : start + MAX_TOKENS], last] for start in range(0, max(len(body), 1), MAX_TOKENS)]


def _words(text: str) -> list[str]:
    return [word.strip(string.punctuation + "\u201c\u201d") or word for word in text.lower().split()]


def _sum_words(texts: Sequence[str], table: dict[str, np.ndarray], width: int) -> Float[np.ndarray, "S F"]:
    sums = np.zeros((len(texts), width))
    for text, row in zip(texts, sums, strict=True):
        for word in _words(text):
            if word not in table:
                table[word] = _unit(np.random.default_rng(zlib.crc32(word.encode())).standard_normal(width))
            row += table[word]
    return _unit(sums)


def _unit(vectors: Float[np.ndarray, "... F"]) -> Float[np.ndarray, "... F"]:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)).astype(np.float32)


def _is_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
