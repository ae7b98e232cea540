"""CLEVRER's question files. Programs and answers are optional, as the test split has neither."""

import dataclasses
from typing import Any

from dcl_jax.programs.language import normalize
from dcl_visa.fields import integer, integer_field, list_field, malformed, require_distinct, text_field
from dcl_visa.files import PathLike, read_json

DESCRIPTIVE = "descriptive"
KINDS = (DESCRIPTIVE, "explanatory", "predictive", "counterfactual")
CORRECT, WRONG = "correct", "wrong"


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


def read_questions(path: PathLike) -> list[VideoQuestions]:
    document = read_json(path)
    if not isinstance(document, list) or not document:
        raise malformed(str(path), "expected CLEVRER's questions, a list with an entry for each video")
    videos = [parse_video_questions(entry, f"{path}, entry {index}") for index, entry in enumerate(document)]
    require_distinct((video.scene_index for video in videos), "scene_index", str(path))
    return videos


def parse_video_questions(entry: Any, where: str) -> VideoQuestions:
    """Checks one video's entry. `where` names its file in messages."""
    scene_index = integer_field(entry, "scene_index", where)
    where = f"{where}, video {scene_index}"
    questions = tuple(_question(record, where) for record in list_field(entry, "questions", where))
    require_distinct((question.question_id for question in questions), "question_id", where)
    return VideoQuestions(scene_index, text_field(entry, "video_filename", where), questions)


def _question(record: Any, where: str) -> Question:
    question_id = integer_field(record, "question_id", where)
    where = f"{where}, question {question_id}"
    text, kind = text_field(record, "question", where), text_field(record, "question_type", where).lower()
    if kind not in KINDS:
        raise malformed(where, f"'question_type' must be one of {', '.join(KINDS)}, not {kind!r:.40}")
    if kind == DESCRIPTIVE:
        if record.get("choices"):
            raise malformed(where, "a descriptive question takes no choices")
        return Question(question_id, text, kind, _program(record, where), _answer(record, where))
    choices = tuple(_choice(choice, where) for choice in list_field(record, "choices", where))
    require_distinct((choice.choice_id for choice in choices), "choice_id", where)
    return Question(question_id, text, kind, _program(record, where), None, choices)


def _choice(record: Any, where: str) -> Choice:
    choice_id = integer_field(record, "choice_id", where)
    where = f"{where}, choice {choice_id}"
    answer = _answer(record, where)
    if answer not in (None, CORRECT, WRONG):
        raise malformed(where, f"'answer' must be '{CORRECT}' or '{WRONG}', not {answer!r:.40}")
    return Choice(choice_id, text_field(record, "choice", where), _program(record, where), answer)


def _program(record: Any, where: str) -> tuple[str, ...] | None:
    if record.get("program") in (None, []):
        return None
    tokens = list_field(record, "program", where)
    if not all(isinstance(token, str) for token in tokens):
        raise malformed(where, "'program' must be a list of strings")
    return normalize(token.strip() if token.strip().startswith("<") else token.strip().lower() for token in tokens)


def _answer(record: Any, where: str) -> str | None:
    if record.get("answer") in (None, ""):
        return None
    if isinstance(record["answer"], int | float):
        return str(integer(record["answer"], "answer", where))
    return text_field(record, "answer", where).lower()
