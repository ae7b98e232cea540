"""Training the parser on a few annotated programs (eq. 12)."""

import collections
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from dcl_jax.concepts.vocabulary import NOUN, Vocabulary
from dcl_jax.data.questions import VideoQuestions
from dcl_jax.parser.grammar import (
    CHOICE,
    DESCRIPTIVE,
    END,
    EXPRESSION,
    KINDS,
    MULTIPLE_CHOICE,
    ONE_THING,
    OPEN_ENDED,
    QUESTION,
)
from dcl_jax.parser.lexicon import Lexicon, Words, collect_words, outline, word_classes
from dcl_jax.parser.model import ParserConfig
from dcl_jax.parser.templates.examples import template_examples
from dcl_jax.parser.text import Sentence, bare_expression, normalise, paraphrases
from dcl_visa.errors import InputError
from dcl_visa.training.task import Batch, Example, Params


class Annotation(NamedTuple):
    """A question, a choice or an expression, with its program."""

    kind: str  # The question's type, or EXPRESSION.
    role: str
    sentence: Sentence
    program: tuple[str, ...]


def parser_examples(
    videos: Iterable[VideoQuestions], vocabulary: Vocabulary, per_type: int, seed: int
) -> list[Annotation]:
    """Picks at most `per_type` programs for each question type, its questions and its choices counted together."""
    ranked = _ranked(_annotations(videos, vocabulary), vocabulary, seed)
    return [annotation for own in ranked.values() for annotation in own[:per_type]]


def templated_examples(
    vocabulary: Vocabulary, config: ParserConfig, room: Mapping[str, int], seed: int
) -> list[Annotation]:
    """Fills the `room` that each kind has left with sentences from the templates."""
    pool = (
        Annotation(kind, role, normalise(text, vocabulary), tuple(program.split()))
        for kind, role, (text, program) in template_examples(vocabulary, seed)
        if room.get(kind)
    )
    fitting = (
        own for own in pool if len(own.sentence) <= config.max_words and len(own.program) + 2 <= config.max_tokens
    )
    return [annotation for kind, own in _ranked(fitting, vocabulary, seed).items() for annotation in own[: room[kind]]]


def _ranked(annotations: Iterable[Annotation], vocabulary: Vocabulary, seed: int) -> dict[str, list[Annotation]]:
    """The outlines of the sentences take turns, so that a rare one is picked as early as a common one."""
    pool = list(dict.fromkeys(annotations))
    pool = [pool[index] for index in np.random.default_rng(seed).permutation(len(pool))]
    # Of the sentences that the network sees alike, keep one that repeats few words: it shows which word to copy.
    pool.sort(key=lambda annotation: len(annotation.sentence) - len(set(annotation.sentence)), reverse=True)
    distinct = list({(a.kind, a.role, word_classes(a.sentence, vocabulary)): a for a in pool}.values())

    turns: collections.Counter[tuple[str, Sentence]] = collections.Counter()
    ranked: dict[str, list[tuple[int, Annotation]]] = {kind: [] for kind in (*KINDS, EXPRESSION)}
    for index in np.random.default_rng(seed).permutation(len(distinct)):
        annotation = distinct[index]
        key = annotation.kind, outline(annotation.sentence, vocabulary)
        turns[key] += 1
        ranked[annotation.kind].append((turns[key], annotation))
    return {kind: [a for _, a in sorted(own, key=lambda entry: entry[0])] for kind, own in ranked.items() if own}


def _annotations(videos: Iterable[VideoQuestions], vocabulary: Vocabulary) -> Iterator[Annotation]:
    for video in videos:
        for question in video.questions:
            entries = [(QUESTION, question.text, question.program)]
            entries += [(CHOICE, choice.text, choice.program) for choice in question.choices]
            for role, text, program in entries:
                if program:
                    yield Annotation(question.kind, role, normalise(text, vocabulary), program)


def parser_words(examples: Sequence[Annotation], vocabulary: Vocabulary) -> dict[str, list[str]]:
    """The words and phrases of the examples and of their paraphrases. One example stands for all of its outline."""
    distinct = {(a.role, outline(a.sentence, vocabulary), NOUN in a.sentence): a for a in examples}.values()
    return collect_words(((s, a.role) for a in distinct for s in _wordings(a.sentence, a.role)), vocabulary)


class ParserTask:
    wide_layers = "/input/"  # The LSTMs' projections. Their states add up over the words, and stay in float32.

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words) -> None:
        self.config = config
        self._lexicon = Lexicon(config, vocabulary, words)

    def example(self, record: Annotation, rng: np.random.Generator) -> Example:
        mark = ONE_THING if record.role != QUESTION else OPEN_ENDED if record.kind == DESCRIPTIVE else MULTIPLE_CHOICE
        tokens = (mark, *record.program, END)
        self._check(record.sentence, tokens)
        wordings = [own for own in _wordings(record.sentence, record.role) if len(own) <= self.config.max_words]
        sentence = wordings[rng.integers(len(wordings)) if rng.random() < self.config.paraphrase_rate else 0]
        words, names = self._lexicon.encode_sentence(sentence)
        return {"words": words, "names": names, "tokens": self._lexicon.encode_tokens(tokens)}

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return self._lexicon.network.init(key, batch["words"], batch["names"], batch["tokens"])["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        tokens = batch["tokens"]
        previous = jnp.pad(tokens[:, :-1], ((0, 0), (1, 0)))
        scored = (previous > 0).at[:, 0].set(True)  # Up to the first END.
        outputs = cast(Array, self._lexicon.network.apply({"params": params}, batch["words"], batch["names"], previous))
        log_likelihoods = jnp.take_along_axis(outputs, tokens[..., None], -1)[..., 0]
        return {
            "loss": -log_likelihoods.sum(-1, where=scored),
            "exact": (outputs.argmax(-1) == tokens).all(-1, where=scored).astype(jnp.float32),
        }

    def _check(self, sentence: Sentence, tokens: tuple[str, ...]) -> None:
        if len(sentence) > self.config.max_words:
            cause = f"has {len(sentence)} words. Raise the parser's max_words"
        elif len(tokens) > self.config.max_tokens:
            cause = f"needs {len(tokens)} tokens. Raise the parser's max_tokens"
        elif unknown := [token for token in tokens if token not in self._lexicon.token_ids]:
            cause = f"has the unknown token '{unknown[0]}' in its program. Correct it, or declare the concept"
        else:
            return
        raise InputError(f"The training text '{' '.join(sentence)}' {cause}.")


@functools.lru_cache(maxsize=8192)
def _wordings(sentence: Sentence, role: str) -> list[Sentence]:
    """As the network reads them, with the sentence's own wording first."""
    return [bare_expression(own) if role == EXPRESSION else own for own in paraphrases(sentence)]
