"""Trains the BiLSTM on a few annotated programs (eq. 12), and parses the training questions with it."""

import collections
import functools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Key

from dcl_jax.concepts.vocabulary import NOUN, Vocabulary
from dcl_jax.data.questions import VideoQuestions, parse_questions
from dcl_jax.parser.bilstm.lexicon import Lexicon, Words, collect_words, outline, word_classes
from dcl_jax.parser.kinds import build_parser
from dcl_jax.parser.parser import ParserConfig
from dcl_jax.parser.roles import CHOICE, END, EXPRESSION, KINDS, QUESTION, opening_mark
from dcl_jax.parser.templates.examples import template_examples
from dcl_jax.parser.text import Sentence, bare_expression, normalise, paraphrases
from dcl_jax.programs.signatures import Operator
from dcl_jax.training.run import Run
from dcl_jax.training.split import Record
from dcl_jax.training.stage1_concepts import answered_programs
from dcl_visa.errors import InputError
from dcl_visa.training.task import Batch, Example, Params

_log = logging.getLogger(__name__)


def train_parser(run: Run) -> None:
    """Trains the "parser" weights unless they are fixed or pretrained, and sets `run.words` and `run.programs`."""
    plan, config, vocabulary = run.plan, run.plan.model.parser, run.plan.vocabulary
    if trained := plan.trained_parser:
        run.words, run.params["parser"] = trained.words, trained.params
    else:
        source, budget = plan.supervision.programs, plan.supervision.programs_per_type
        examples = [] if source == "templates" else parser_examples(run.split.questions, vocabulary, budget, plan.seed)
        used = collections.Counter(example.kind for example in examples)
        room = {kind: budget - used[kind] for kind in (EXPRESSION, *(() if source == "given" else KINDS))}
        examples += templated_examples(vocabulary, config, room, plan.seed)
        run.words = parser_words(examples, vocabulary)
        run.fit("parser", "parser", ParserTask(config, vocabulary, run.words), examples)

    # The data set's programs teach only the parser. The later stages run the parser's.
    parser = build_parser(config, vocabulary, run.words, run.params["parser"])

    def parse(index: int) -> Record:
        return answered_programs(parse_questions(parser, [run.split.questions[index]])[0], vocabulary)

    run.programs = run.split.cached("programs", parse, list(Operator), config, vocabulary, run.words, parser.params)
    count = sum(len(run.programs[index]["answers"]) - 1 for index in range(len(run.split)))
    _log.info("The parser gives programs for %d of the training answers.", count)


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
    return [annotation for group in ranked.values() for annotation in group[:per_type]]


def templated_examples(
    vocabulary: Vocabulary, config: ParserConfig, room: Mapping[str, int], seed: int
) -> list[Annotation]:
    """Fills the `room` that each kind has left with sentences from the templates."""
    pool = (
        Annotation(kind, role, normalise(text, vocabulary), tuple(program.split()))
        for kind, role, (text, program) in template_examples(vocabulary, seed)
        if room.get(kind)
    )
    fitting = (a for a in pool if len(a.sentence) <= config.max_words and len(a.program) + 2 <= config.max_tokens)
    return [a for kind, group in _ranked(fitting, vocabulary, seed).items() for a in group[: room[kind]]]


def _ranked(annotations: Iterable[Annotation], vocabulary: Vocabulary, seed: int) -> dict[str, list[Annotation]]:
    """Orders each kind's sentences so that their outlines take turns, and a rare one comes as early as a common one."""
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
    return {kind: [a for _, a in sorted(group, key=lambda entry: entry[0])] for kind, group in ranked.items() if group}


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
    """An example is an `Annotation`, often paraphrased. The decoder is fed the true tokens (teacher forcing)."""

    wide_layers = "/input/"  # The LSTMs' projections. Their states add up over the words, and stay in float32.

    def __init__(self, config: ParserConfig, vocabulary: Vocabulary, words: Words) -> None:
        self.config = config
        self._lexicon = Lexicon(config, vocabulary, words)

    def example(self, record: Annotation, rng: np.random.Generator) -> Example:
        tokens = (opening_mark(record.role, record.kind), *record.program, END)
        self._check(record.sentence, tokens)
        wordings = [words for words in _wordings(record.sentence, record.role) if len(words) <= self.config.max_words]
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
    """As the network reads them, with the original first."""
    return [bare_expression(words) if role == EXPRESSION else words for words in paraphrases(sentence)]
