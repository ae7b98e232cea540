"""Reads a text with the BiLSTM, and checks its program against its words."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from dcl_jax.concepts.vocabulary import NOUN_ATTRIBUTE, Vocabulary
from dcl_jax.parser.bilstm import checks
from dcl_jax.parser.bilstm.decoding import decode
from dcl_jax.parser.bilstm.grammar import grammar
from dcl_jax.parser.bilstm.lexicon import Lexicon
from dcl_jax.parser.parser import Parse, Parser, ParserConfig, Words, example_remedy
from dcl_jax.parser.roles import END, EXPRESSION, ROLES, kind_of
from dcl_jax.parser.text import Sentence, bare_expression, normalise
from dcl_visa.training.task import Params

_SMALL_BATCH, _LARGE_BATCH = 8, 256  # Two sizes, so at most two compilations.


class BiLSTMParser(Parser):
    """Its vocabulary may have more values and motions than in training, but no more attributes."""

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words, params: Params) -> None:
        super().__init__(config, vocabulary, words, params)
        self._lexicon = Lexicon(config, vocabulary, words)
        self._trigrams = frozenset(words["phrases"])
        self._constants = jax.device_put((params, grammar(vocabulary)))

    @staticmethod
    def parameter_shapes(config: ParserConfig, vocabulary: Vocabulary, words: Words) -> Params:
        blank = jnp.zeros((1, 1), jnp.int32)
        network = Lexicon(config, vocabulary, words).network
        return jax.eval_shape(network.init, jax.random.key(0), blank, blank, blank)["params"]

    def with_names(self, names: Mapping[str, str], vocabulary: Vocabulary) -> Parser:
        return _NamedParser(self, names, vocabulary)

    def parse_distinct(self, requests: Sequence[tuple[str, str]]) -> list[Parse]:
        read = [(*self._read(text, role), role) for text, role in requests]
        decoded = iter(self._decode([(sentence, role) for sentence, cause, role in read if not cause]))

        def parse(sentence: Sentence, role: str) -> Parse:
            (mark, *program), confidence = next(decoded)
            cause = self._check(sentence, role, tuple(program), confidence)
            return Parse(tuple(program), confidence, cause, kind_of(mark, program))

        return [Parse((), 0.0, cause) if cause else parse(sentence, role) for sentence, cause, role in read]

    def _read(self, text: str, role: str) -> tuple[Sentence, str | None]:
        """The words for the network, or why there are none."""
        sentence = normalise(text, self.vocabulary)
        sentence = bare_expression(sentence) if role == EXPRESSION else sentence
        if not sentence:
            return (), f"it is empty. {example_remedy(role)}"
        if len(sentence) > self.config.max_words:
            return (), f"it has {len(sentence)} words, over the limit of {self.config.max_words}. Shorten it."
        cause = checks.unknown_word(sentence, self._lexicon.word_ids, self.vocabulary)
        cause = cause or checks.unclear_removal(sentence, self.vocabulary)
        cause = cause or checks.contradiction(sentence, self.vocabulary)
        return sentence, cause

    def _decode(self, requests: list[tuple[Sentence, str]]) -> list[tuple[tuple[str, ...], float]]:
        """Each sentence's tokens, with their probability."""
        size = _SMALL_BATCH if len(requests) <= _LARGE_BATCH else _LARGE_BATCH
        decoded = []
        for start in range(0, len(requests), size):
            batch = requests[start : start + size]
            rows = [(*self._lexicon.encode_sentence(sentence), np.int32(ROLES.index(role))) for sentence, role in batch]
            inputs = map(np.stack, zip(*rows, *rows[:1] * (size - len(rows)), strict=True))
            ids, confidences = jax.device_get(decode(self._lexicon.network, *self._constants, *inputs))
            for row, confidence in zip(ids[: len(batch)].tolist(), confidences.tolist(), strict=False):
                tokens = tuple(self._lexicon.tokens[index] for index in row)
                decoded.append((tokens[: tokens.index(END)], confidence))
        return decoded

    def _check(self, sentence: Sentence, role: str, program: tuple[str, ...], confidence: float) -> str | None:
        """Why a decoded program cannot be trusted, if it cannot."""
        cause = checks.unfamiliar_phrase(sentence, role, self._trigrams, self.vocabulary)
        cause = cause or checks.mismatch(sentence, role, program, self.vocabulary)
        if cause is None and not confidence >= self.config.min_confidence:
            return f"its best reading has a probability of only {confidence:.2f}. {example_remedy(role)}"
        return cause


class _NamedParser(Parser):
    """The network has no weights for the names' attribute, and reads each name as a further shape."""

    def __init__(self, parser: Parser, names: Mapping[str, str], vocabulary: Vocabulary) -> None:
        super().__init__(parser.config, vocabulary, parser.words, parser.params)
        known, self._names = parser.vocabulary, names
        noun = NOUN_ATTRIBUTE if NOUN_ATTRIBUTE in known.attribute_names else known.attribute_names[-1]
        attributes = tuple((name, values + (*names.values(),) * (name == noun)) for name, values in known.attributes)
        self._parser = BiLSTMParser(
            self.config, dataclasses.replace(known, attributes=attributes), self.words, self.params
        )

    def with_names(self, names: Mapping[str, str], vocabulary: Vocabulary) -> Parser:
        return self._parser.with_names(names, vocabulary)

    def parse_distinct(self, requests: Sequence[tuple[str, str]]) -> list[Parse]:
        parses = self._parser.parse_distinct([(self._joined(text), role) for text, role in requests])
        return [dataclasses.replace(parse, program=self._filtering_names(parse.program)) for parse in parses]

    def _joined(self, text: str) -> str:
        for name in sorted(self._names, key=len, reverse=True):  # "red ball" before "ball".
            pattern = r"\b{}(?:e?s)?\b".format(r"\W+".join(re.findall(r"[^\W_]+", name)))
            text = re.sub(pattern, self._names[name], text, flags=re.IGNORECASE)
        return text

    def _filtering_names(self, program: tuple[str, ...]) -> tuple[str, ...]:
        pairs, by_name = zip(("", *program), program, strict=False), f"filter_{self.vocabulary.attribute_names[-1]}"
        return tuple(by_name if before in self._names.values() else token for before, token in pairs)
