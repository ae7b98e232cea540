"""Question files: CLEVRER's, or a table. Programs and answers are optional, as the test split has neither."""

import functools
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationInfo, field_validator

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.question_table import table_entries
from dcl_jax.data.questions import CORRECT, WRONG, Choice, Question, VideoQuestions
from dcl_jax.parser.grammar import DESCRIPTIVE, KINDS
from dcl_jax.programs.language import normalize
from dcl_visa.io.files import PathLike, parse_json, read_text
from dcl_visa.io.problems import Problems, gathering, malformed, require_distinct
from dcl_visa.io.schema import Id, Integer, Lowercase, Text, one_of, validate

_TRUTHS = {"yes": True, "true": True, CORRECT: True, "right": True}
_TRUTHS |= {"no": False, "false": False, WRONG: False, "incorrect": False}
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")


def _official_spelling(tokens: tuple[str, ...]) -> tuple[str, ...]:
    return normalize(token if token.startswith("<") else token.lower() for token in map(str.strip, tokens))


def _verdict(answer: str | None) -> str | None:
    if not (word := (answer or "").rstrip(".")):
        return None
    if word not in _TRUTHS:
        raise ValueError(f"must be '{CORRECT}' or '{WRONG}'")
    return CORRECT if _TRUTHS[word] else WRONG


Program = Annotated[tuple[str, ...], AfterValidator(_official_spelling)]
_Answer = Annotated[
    Annotated[Id, AfterValidator(str.lower)] | None, BeforeValidator(lambda value: None if value == "" else value)
]


class _ChoiceRecord(BaseModel):
    choice_id: Integer
    choice: Text
    program: Program | None = None
    answer: Annotated[_Answer, AfterValidator(_verdict)] = None


class _QuestionRecord(BaseModel):
    question_id: Integer
    question: Text
    question_type: Annotated[Lowercase, one_of(KINDS)]
    program: Program | None = None
    answer: _Answer = None
    choices: list[_ChoiceRecord] | None = None

    @field_validator("answer", mode="before")
    @classmethod
    def _only_if_descriptive(cls, answer: Any, info: ValidationInfo) -> Any:
        return answer if info.data.get("question_type") == DESCRIPTIVE else None


class _VideoRecord(BaseModel):
    scene_index: Integer
    video_filename: Text
    questions: list[Any]  # Checked one by one, so that the report names each bad one.


def read_questions(
    path: PathLike, vocabulary: Vocabulary | None = None, problems: Problems | None = None, limit: int | None = None
) -> list[VideoQuestions]:
    """Reads a question file.

    Args:
        path: CLEVRER's JSON, or a CSV with the columns `video` and `question`.
        vocabulary: If given, answers are brought to its words ("Ball" to "sphere"), and others are refused.
        problems: Gets the file's problems. Without it, they are raised together.
        limit: How many videos to read from the start.

    Returns:
        The videos in the file's order, each with its questions.
    """
    videos = []
    with gathering(problems) as found:
        text = read_text(path)
        entries = parse_json(text, path) if text.lstrip()[0] in "[{" else table_entries(text, path, found)
        if not isinstance(entries, list):
            raise malformed(str(path), "expected CLEVRER's questions, a list with an entry for each video")
        if not (entries or found.found):
            raise malformed(str(path), "there is no question")
        for index, entry in enumerate(entries[:limit]):
            with found.collect():
                videos.append(parse_video_questions(entry, str(path), vocabulary, found, index))
        require_distinct((video.scene_index for video in videos), "scene_index", str(path))
    return videos


def parse_video_questions(
    entry: Any, path: str, vocabulary: Vocabulary | None = None, problems: Problems | None = None, index: int = 0
) -> VideoQuestions:
    """As `read_questions`, for the entry at `index` of the file `path`."""
    video = validate(_VideoRecord, entry, f"{path}, entry {index}")
    where, questions = f"{path}, {video.video_filename}", []
    with gathering(problems) as found:
        for record in video.questions:
            with found.collect():
                questions.append(_question(validate(_QuestionRecord, record, where), where, vocabulary))
        require_distinct((question.question_id for question in questions), "question_id", where)
    return VideoQuestions(video.scene_index, video.video_filename, tuple(questions))


def entry_of(video: VideoQuestions) -> dict[str, Any]:
    """The inverse of `parse_video_questions`. Prepared data is keyed by it, so its keys keep their order."""

    def record(item: Question | Choice) -> dict[str, Any]:
        labels = {"program": item.program, "answer": item.answer}
        if isinstance(item, Choice):
            return {"choice_id": item.choice_id, "choice": item.text, **labels}
        wording = {"question_id": item.question_id, "question": item.text, "question_type": item.kind}
        return {**wording, "choices": list(map(record, item.choices)), **labels}

    return vars(video) | {"questions": list(map(record, video.questions))}


def _question(record: _QuestionRecord, where: str, vocabulary: Vocabulary | None) -> Question:
    where, answer = f"{where}, question {record.question_id}", None
    if record.question_type == DESCRIPTIVE:
        if record.choices:
            raise malformed(where, "a descriptive question takes no choices")
        if (answer := record.answer) and vocabulary:
            answer = _in_words_of(vocabulary, answer, f"{where} ({record.question:.80})")
    elif record.choices is None:
        raise malformed(where, "'choices' is missing")
    choices = tuple(Choice(c.choice_id, c.choice, c.program or None, c.answer) for c in record.choices or ())
    require_distinct((choice.choice_id for choice in choices), "choice_id", where)
    return Question(record.question_id, record.question, record.question_type, record.program or None, answer, choices)


def _in_words_of(vocabulary: Vocabulary, answer: str, where: str) -> str:
    if count := re.fullmatch(r"(\d{1,4})([.,]0*)?", answer, re.ASCII):
        return str(int(count[1]))
    if word := _answer_spellings(vocabulary).get(answer.rstrip(".")):
        return word
    concepts = ", ".join(vocabulary.concepts)
    raise malformed(where, f"the answer {answer!r:.40} is not a count, yes, no, or one of {concepts}")


@functools.cache
def _answer_spellings(vocabulary: Vocabulary) -> dict[str, str]:
    return {
        **{word: "yes" if holds else "no" for word, holds in _TRUTHS.items()},
        **{word: str(count) for count, word in enumerate(_NUMBERS)},
        **{concept: concept for concept in vocabulary.concepts},
        **{word: name for name, words in vocabulary.synonyms for word in words if name in vocabulary.concepts},
    }
