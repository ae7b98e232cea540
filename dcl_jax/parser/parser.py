"""From questions, choices and expressions to programs, or to the reason for refusing them."""

import dataclasses
import textwrap
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser import checks
from dcl_jax.parser.decoding import decode
from dcl_jax.parser.grammar import DESCRIPTIVE, END, EXPRESSION, MULTIPLE_CHOICE, ONE_THING, ROLES, grammar
from dcl_jax.parser.lexicon import Lexicon, Words
from dcl_jax.parser.model import ParserConfig
from dcl_jax.parser.text import Sentence, bare_expression, normalise
from dcl_visa.training.task import Params

MAX_CHARACTERS = 10_000
_SMALL_BATCH, _LARGE_BATCH = 8, 256  # Two sizes, so at most two compilations.


@dataclasses.dataclass(frozen=True)
class Parse:
    """One text's result. With a `problem`, the program is an unsafe guess, or empty if the text was unreadable."""

    program: tuple[str, ...]
    confidence: float  # The program's probability.
    problem: str | None = None
    kind: str | None = None  # A question's type, one of `grammar.KINDS`.

    @property
    def needs_choices(self) -> bool:
        return self.kind not in (None, DESCRIPTIVE)


def parameter_shapes(config: ParserConfig, vocabulary: Vocabulary, words: Words) -> Params:
    """The tree of `jax.ShapeDtypeStruct` that a parser's weights must match."""
    blank = jnp.zeros((1, 1), jnp.int32)
    network = Lexicon(config, vocabulary, words).network
    return jax.eval_shape(network.init, jax.random.key(0), blank, blank, blank)["params"]


class Parser:
    """A trained parser. It refuses a text rather than guess at it.

    Args:
        config: The network's sizes and the limits.
        vocabulary: The concepts. It may have more values and motions than in training, but no more attributes.
        words: The words and trigrams of training.
        params: The network's weights.
    """

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words, params: Params) -> None:
        self.config, self.vocabulary, self.words, self.params = config, vocabulary, words, params
        self._lexicon = Lexicon(config, vocabulary, words)
        self._trigrams = frozenset(words["phrases"])
        self._constants = jax.device_put((params, grammar(vocabulary)))

    def parse(self, texts: Sequence[str], roles: Sequence[str]) -> list[Parse]:
        """Parses texts in batches, each distinct one once.

        Args:
            texts: As people type them.
            roles: For each text, "question", "choice" or "expression".

        Returns:
            A `Parse` for each text. A refused one has a `problem`, which gives the cause and the remedy.
        """
        if not set(roles) <= set(ROLES):
            raise ValueError(f"Each role must be one of {ROLES}.")
        requests = list(zip(texts, roles, strict=True))
        parses: dict[tuple[str, str], Parse] = {}
        readable: dict[tuple[str, str], Sentence] = {}
        for text, role in dict.fromkeys(requests):
            sentence, cause = self._read(text, role)
            if cause:
                parses[text, role] = Parse((), 0.0, _refusal(text, role, cause))
            else:
                readable[text, role] = sentence
        decoded = self._decode([(sentence, role) for (_, role), sentence in readable.items()])
        for ((text, role), sentence), (tokens, confidence) in zip(readable.items(), decoded, strict=True):
            mark, program = tokens[0], tokens[1:]
            cause = self._check(sentence, role, program, confidence)
            parses[text, role] = Parse(program, confidence, cause and _refusal(text, role, cause), _kind(mark, program))
        return [parses[request] for request in requests]

    def _read(self, text: str, role: str) -> tuple[Sentence, str | None]:
        """The words for the network, or why there are none."""
        if len(text) > MAX_CHARACTERS:
            return (), f"it has {len(text)} characters, over the limit of {MAX_CHARACTERS}. Shorten it."
        sentence = normalise(text, self.vocabulary)
        sentence = bare_expression(sentence) if role == EXPRESSION else sentence
        if not sentence:
            return (), f"it is empty. {checks.example_remedy(role)}"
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
            return f"its best reading has a probability of only {confidence:.2f}. {checks.example_remedy(role)}"
        return cause


def _kind(mark: str, program: tuple[str, ...]) -> str | None:
    if mark != MULTIPLE_CHOICE:
        return None if mark == ONE_THING else DESCRIPTIVE
    if "get_counterfact" in program:
        return "counterfactual"
    return "predictive" if "unseen_events" in program else "explanatory"


def _refusal(text: str, role: str, cause: str) -> str:
    shown = textwrap.shorten(text[:MAX_CHARACTERS], 120, placeholder="...")
    return f"The {role} {shown!r} was not understood: {cause}"
