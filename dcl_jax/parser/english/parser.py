"""Reads a text with the pretrained network, and refuses what it cannot trust."""

import contextlib
import functools
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.english import checks, mentions, sketches
from dcl_jax.parser.english.decoding import Decoder
from dcl_jax.parser.english.mentions import Reader, UnreadableError, Word
from dcl_jax.parser.english.network import MAX_WORDS, WIDTH, Sentences, SketchNetwork
from dcl_jax.parser.english.sketches import Step
from dcl_jax.parser.parser import Parse, Parser, ParserConfig, Words, example_remedy
from dcl_jax.parser.roles import OPEN_ENDED, QUESTION, kind_of
from dcl_jax.programs.phrases import understood
from dcl_visa.errors import InputError
from dcl_visa.training.task import Params

_CAUSES = {
    sketches.UNKNOWABLE: "a video of objects cannot tell that.",
    sketches.UNSEEN_THING: "it names a thing or a property that the model does not know.",
    sketches.UNSUPPORTED: "no program can answer it.",
    sketches.UNCLEAR: "its meaning is unclear.",
}


class EnglishParser(Parser):
    """Its weights serve any vocabulary."""

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words, params: Params) -> None:
        super().__init__(config, vocabulary, words, params)
        self._expected = frozenset(words["expected"])  # The words of the training sentences that have a program.
        self._trained = (*words["expected"], *words["refused"])  # A typo is taken for one of these.

    @staticmethod
    def parameter_shapes(config: ParserConfig, vocabulary: Vocabulary, words: Words) -> Params:
        blank = jnp.zeros((1, 1), jnp.int32)
        inputs = Sentences(jnp.zeros((1, 1, WIDTH)), blank, blank, blank), blank[None], blank[None]
        network = jax.eval_shape(SketchNetwork(len(words["symbols"])).init, jax.random.key(0), *inputs)["params"]
        return {"vectors": jax.ShapeDtypeStruct((len(words["words"]), WIDTH), jnp.int8), "network": network}

    def with_names(self, names: Mapping[str, str], vocabulary: Vocabulary) -> Parser:
        named = EnglishParser(self.config, vocabulary, self.words, self.params)
        named.decoder, named.reader = self.decoder, Reader(vocabulary, self.decoder.ids, self._trained, names)
        return named

    def parse_distinct(self, requests: Sequence[tuple[str, str]]) -> list[Parse]:
        return [self._parse_or_offer(*request) for request in requests]

    @functools.cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.words, self.params)

    @functools.cached_property
    def reader(self) -> Reader:
        return Reader(self.vocabulary, self.decoder.ids, self._trained, {})

    def _parse_or_offer(self, text: str, role: str) -> Parse:
        parse = self._parse(text, role)
        if not parse.problem:
            return parse
        remedy = self._nearest_question(text) if role == QUESTION else None
        return Parse((), parse.confidence, f"{parse.problem} {remedy or example_remedy(role)}")

    def _parse(self, text: str, role: str) -> Parse:
        try:
            words = self.reader(text, MAX_WORDS - 1)
        except UnreadableError as error:
            return Parse((), 0.0, str(error))
        if not words:
            return Parse((), 0.0, "it is empty.")
        steps, confidence = self.decoder(words, role)
        mark = steps[0].symbol
        cause = self._refusal(mark, words) if mark in sketches.REFUSALS else checks.left_out(words, steps)
        if cause or not confidence >= self.config.min_confidence:
            return Parse((), confidence, cause or f"its best reading has a probability of only {confidence:.2f}.")
        try:
            root, program = sketches.expand(steps, words, self.vocabulary)
        except InputError:  # Such as "moving", in a vocabulary that lacks it.
            return Parse((), confidence, "it asks about a motion that this model does not know.")
        return Parse(program, confidence, checks.unknown_events(root, self.vocabulary), kind_of(mark, program))

    def _refusal(self, mark: str, words: Sequence[Word]) -> str:
        strange = [word.typed for word in words if not word.values and word.form not in self._expected]
        if mark != sketches.UNSEEN_THING or not strange:
            return _CAUSES[mark]
        values = "; ".join(f"{name}: {', '.join(values)}" for name, values in self.vocabulary.attributes)
        return f"{strange[0]!r} is unknown to the model. It knows objects by {values:.300}."

    def _nearest_question(self, text: str) -> str | None:
        """The likeliest reading of the words that are known, or else a question about the first object."""
        with contextlib.suppress(UnreadableError):
            words = self.reader(text, MAX_WORDS - 1, skip_unknown=True)
            objects = [index for index, word in enumerate(words) if word.values and word.form in mentions.DESCRIPTIONS]
            guesses = [self.decoder(words, QUESTION, may_refuse=False)[0]] if objects else []
            guesses += [(Step(OPEN_ENDED), Step("$objects", index), Step("count")) for index in objects[:1]]
            for steps in guesses:
                with contextlib.suppress(InputError):
                    root, program = sketches.expand(steps, words, self.vocabulary)
                    parse = self._parse(question := understood(root), QUESTION)
                    if not parse.problem and parse.program == program:
                        return f"Try: {question}"
        return None
