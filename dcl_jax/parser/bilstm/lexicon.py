"""What the network reads and writes: word classes, program symbols, and their numbers."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.bilstm.grammar import output_tokens
from dcl_jax.parser.bilstm.network import Seq2Seq
from dcl_jax.parser.parser import ParserConfig, Words
from dcl_jax.parser.text import Sentence, chunks
from dcl_jax.programs.signatures import ORDERS

DESCRIPTION, STOP = "<description>", "<stop>"


@functools.cache
def copied_words(vocabulary: Vocabulary) -> Mapping[str, tuple[str, str]]:
    """Each word that names a program token, with its class and that token."""
    return {
        **{value: (f"<{attribute}>", value) for attribute, values in vocabulary.attributes for value in values},
        **{attribute: ("<attribute>", f"query_{attribute}") for attribute in vocabulary.attribute_names},
        **{motion: ("<motion>", f"filter_{motion}") for motion in vocabulary.motion_names},
        **{order: ("<order>", order) for order in ORDERS},
    }


def word_classes(sentence: Sentence, vocabulary: Vocabulary) -> Sentence:
    """The sentence as the network sees it: "the red cube" becomes "the <color> <shape>"."""
    copied = copied_words(vocabulary)
    return tuple(copied[word][0] if word in copied else word for word in sentence)


def outline(sentence: Sentence, vocabulary: Vocabulary) -> Sentence:
    """One class for each chunk: "the red cube is moving" becomes "the <description> is <motion>"."""
    concepts = set(vocabulary.concepts)
    heads = tuple(DESCRIPTION if concepts.intersection(chunk) else chunk[0] for chunk in chunks(sentence, vocabulary))
    return word_classes(heads, vocabulary)


def trigrams(sentence: Sentence, role: str, vocabulary: Vocabulary) -> list[str]:
    """The three classes in a row that end at each chunk, and then at the sentence's end."""
    padded = (f"<{role}>", f"<{role}>", *outline(sentence, vocabulary), STOP)
    return [" ".join(padded[start : start + 3]) for start in range(len(padded) - 2)]


def collect_words(sentences: Iterable[tuple[Sentence, str]], vocabulary: Vocabulary) -> dict[str, list[str]]:
    """The `Words` of some sentences with their roles: the network's inputs, and the trigrams that it is trained on."""
    words = {word_class for word_class, _ in copied_words(vocabulary).values()}
    seen: set[str] = set()
    for sentence, role in sentences:
        words.update(word_classes(sentence, vocabulary))
        seen.update(trigrams(sentence, role, vocabulary))
    return {"words": sorted(words), "phrases": sorted(seen)}


class Lexicon:
    """Numbers words and tokens, and sizes the network for them. An attribute can gain a value with no new weights."""

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words) -> None:
        self.config, self.vocabulary = config, vocabulary
        self.tokens = output_tokens(vocabulary)
        self.token_ids = {token: index for index, token in enumerate(self.tokens)}
        self.word_ids = {word: index for index, word in enumerate(words["words"], 1)}
        self._names = {word: self.token_ids[token] for word, (_, token) in copied_words(vocabulary).items()}

        classes = {token: word_class for word_class, token in copied_words(vocabulary).values()}
        symbols = [classes.get(token, token) for token in self.tokens]
        distinct = sorted(set(symbols))
        self.network = Seq2Seq(
            config,
            word_count=len(self.word_ids) + 1,
            symbols=tuple(distinct.index(symbol) for symbol in symbols),
            copied=tuple(token in classes for token in self.tokens),
        )

    def encode_sentence(self, sentence: Sentence) -> tuple[Int[np.ndarray, " S"], Int[np.ndarray, " S"]]:
        """The network's inputs: each word's class, and the token that it names or -1. Both are padded."""
        words = [self.word_ids[word] for word in word_classes(sentence, self.vocabulary)]
        names = [self._names.get(word, -1) for word in sentence]
        return _padded(words, self.config.max_words, 0), _padded(names, self.config.max_words, -1)

    def encode_tokens(self, tokens: Sequence[str]) -> Int[np.ndarray, " L"]:
        """Pads with END, which is token 0."""
        return _padded([self.token_ids[token] for token in tokens], self.config.max_tokens, 0)


def _padded(values: list[int], length: int, fill: int) -> Int[np.ndarray, " S"]:
    return np.array(values + [fill] * (length - len(values)), np.int32)
