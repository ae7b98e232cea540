"""Question files: CLEVRER's, or a table. Programs and answers are optional, as the test split has neither."""

import dataclasses
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.question_table import table_entries
from dcl_jax.parser.grammar import CHOICE, DESCRIPTIVE, KINDS, QUESTION
from dcl_jax.parser.parser import Parse, Parser
from dcl_jax.programs.language import normalize
from dcl_visa.io.fields import integer, integer_field, list_field, malformed, require_distinct, text_field
from dcl_visa.io.files import PathLike, parse_json, read_text
from dcl_visa.io.problems import Problems, gathering

CORRECT, WRONG = "correct", "wrong"
_TRUTHS = dict.fromkeys(("yes", "true", CORRECT, "right"), True) | dict.fromkeys(
    ("no", "false", WRONG, "incorrect"), False
)
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


@dataclasses.dataclass(frozen=True)
class Choice:
    choice_id: int
    text: str
    program: tuple[str, ...] | None = None  # Runs before its question's program, on the same stack.
    answer: str | None = None  # CORRECT or WRONG.


@dataclasses.dataclass(frozen=True)
class Question:
    question_id: int
    text: str
    kind: str  # One of KINDS.
    program: tuple[str, ...] | None = None  # In the official spelling.
    answer: str | None = None  # Descriptive questions only.
    choices: tuple[Choice, ...] = ()  # The other kinds only.


@dataclasses.dataclass(frozen=True)
class VideoQuestions:
    scene_index: int
    video_filename: str
    questions: tuple[Question, ...]


def read_questions(
    path: PathLike, vocabulary: Vocabulary | None = None, problems: Problems | None = None, limit: int | None = None
) -> list[VideoQuestions]:
    """Reads the first `limit` videos. With a `vocabulary`, answers are brought to its words, and others are refused.

    All problems are reported together, or added to `problems`.
    """
    videos = []
    with gathering(problems) as found:
        text = read_text(path)
        entries = parse_json(text, path) if text.lstrip()[0] in "[{" else table_entries(text, path, found)
        if not isinstance(entries, list) or not (entries or found.found):
            raise malformed(str(path), "expected CLEVRER's questions, a list with an entry for each video")
        for index, entry in enumerate(entries[:limit]):
            with found.noting():
                videos.append(parse_video_questions(entry, str(path), vocabulary, found, index))
        require_distinct((video.scene_index for video in videos), "scene_index", str(path))
    return videos


def parse_video_questions(
    entry: Any, path: str, vocabulary: Vocabulary | None = None, problems: Problems | None = None, index: int = 0
) -> VideoQuestions:
    scene_index = integer_field(entry, "scene_index", f"{path}, entry {index}")
    name = text_field(entry, "video_filename", f"{path}, video {scene_index}")
    where, questions = f"{path}, {name}", []
    with gathering(problems) as found:
        for record in list_field(entry, "questions", where):
            with found.noting():
                questions.append(_question(record, where, vocabulary))
        require_distinct((question.question_id for question in questions), "question_id", where)
    return VideoQuestions(scene_index, name, tuple(questions))


def entry_of(video: VideoQuestions) -> dict[str, Any]:
    """The video's entry in CLEVRER's schema."""

    def record(own: Question | Choice) -> dict[str, Any]:
        shared = {"program": own.program, "answer": own.answer}
        if isinstance(own, Choice):
            return {"choice_id": own.choice_id, "choice": own.text, **shared}
        choices = list(map(record, own.choices))
        return {
            "question_id": own.question_id,
            "question": own.text,
            "question_type": own.kind,
            "choices": choices,
        } | shared

    return vars(video) | {"questions": list(map(record, video.questions))}


def parse_program(tokens: list[Any], where: str) -> tuple[str, ...] | None:
    if not all(isinstance(token, str) for token in tokens):
        raise malformed(where, "'program' must be a list of strings")
    return normalize(own if own.startswith("<") else own.lower() for own in map(str.strip, tokens)) or None


def _question(record: Any, where: str, vocabulary: Vocabulary | None) -> Question:
    question_id = integer_field(record, "question_id", where)
    where = f"{where}, question {question_id}"
    text, kind = text_field(record, "question", where), text_field(record, "question_type", where).lower()
    if kind not in KINDS:
        raise malformed(where, f"'question_type' must be one of {', '.join(KINDS)}, not {kind!r:.40}")
    if kind == DESCRIPTIVE:
        if record.get("choices"):
            raise malformed(where, "a descriptive question takes no choices")
        answer = _answer(record, where)
        answer = _in_words_of(vocabulary, answer, f"{where} ({text:.80})") if vocabulary and answer else answer
        return Question(question_id, text, kind, _program(record, where), answer)
    choices = tuple(_choice(choice, where) for choice in list_field(record, "choices", where))
    require_distinct((choice.choice_id for choice in choices), "choice_id", where)
    return Question(question_id, text, kind, _program(record, where), None, choices)


def _choice(record: Any, where: str) -> Choice:
    choice_id = integer_field(record, "choice_id", where)
    where = f"{where}, choice {choice_id}"
    if (answer := (_answer(record, where) or "").rstrip(".") or None) and answer not in _TRUTHS:
        raise malformed(where, f"'answer' must be '{CORRECT}' or '{WRONG}', not {answer!r:.40}")
    verdict = answer and (CORRECT if _TRUTHS[answer] else WRONG)
    return Choice(choice_id, text_field(record, "choice", where), _program(record, where), verdict)


def _program(record: Any, where: str) -> tuple[str, ...] | None:
    return None if record.get("program") is None else parse_program(list_field(record, "program", where), where)


def _answer(record: Any, where: str) -> str | None:
    if record.get("answer") in (None, ""):
        return None
    if isinstance(record["answer"], int | float):
        return str(integer(record["answer"], "answer", where))
    return text_field(record, "answer", where).lower()


def _in_words_of(vocabulary: Vocabulary, answer: str, where: str) -> str:
    if count := re.fullmatch(r"(\d{1,4})([.,]0*)?", answer, re.ASCII):
        return str(int(count[1]))
    spellings = {word: "yes" if holds else "no" for word, holds in _TRUTHS.items()}
    spellings |= {word: str(n) for n, word in enumerate(_NUMBERS)} | {word: word for word in vocabulary.concepts}
    spellings |= {word: own for own, words in vocabulary.synonyms for word in words if own in vocabulary.concepts}
    if (word := answer.rstrip(".")) not in spellings:
        raise malformed(
            where, f"the answer {answer!r:.40} is not a count, yes, no, or one of {', '.join(vocabulary.concepts)}"
        )
    return spellings[word]


class Key(NamedTuple):
    """Names a descriptive question, or one choice of another question."""

    scene_index: int
    question_id: int
    choice_id: int | None = None


def complete_programs(video: VideoQuestions) -> dict[Key, tuple[str, ...]]:
    """Each descriptive question's program, and each choice's followed by its question's."""
    programs = {}
    for question in video.questions:
        if question.program and question.kind == DESCRIPTIVE:
            programs[Key(video.scene_index, question.question_id)] = question.program
        for choice in question.choices:
            if question.program and choice.program:
                key = Key(video.scene_index, question.question_id, choice.choice_id)
                programs[key] = choice.program + question.program
    return programs


def parse_questions(parser: Parser, videos: Iterable[VideoQuestions]) -> list[VideoQuestions]:
    """Replaces every program by the parsed one, or by None where the text is refused or is of another type."""
    videos = list(videos)
    questions = [question for video in videos for question in video.questions]
    texts = [question.text for question in questions]
    parsed = dict(zip(texts, parser.parse(texts, [QUESTION] * len(texts)), strict=True))
    texts = [choice.text for question in questions for choice in question.choices]
    chosen = dict(zip(texts, parser.parse(texts, [CHOICE] * len(texts)), strict=True))

    def program(parse: Parse) -> tuple[str, ...] | None:
        return None if parse.problem else parse.program

    def replaced(question: Question) -> Question:
        parse = parsed[question.text]
        fits = parse.needs_choices == (question.kind != DESCRIPTIVE)
        choices = tuple(dataclasses.replace(c, program=program(chosen[c.text])) for c in question.choices)
        return dataclasses.replace(question, program=program(parse) if fits else None, choices=choices)

    return [dataclasses.replace(video, questions=tuple(map(replaced, video.questions))) for video in videos]
