"""Questions about videos, with their choices, programs and answers."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dcl_jax.parser.parser import Parse, Parser
from dcl_jax.parser.roles import CHOICE, DESCRIPTIVE, QUESTION
from dcl_jax.programs.language import with_choice
from dcl_visa.io.problems import about_rows

CORRECT, WRONG = "correct", "wrong"


@dataclasses.dataclass(frozen=True)
class Choice:
    choice_id: int
    text: str
    program: tuple[str, ...] | None = None  # Runs before its question's program, on the same stack.
    answer: str | None = None  # CORRECT or WRONG.
    where: str = dataclasses.field(default="", compare=False)


@dataclasses.dataclass(frozen=True)
class Question:
    question_id: int
    text: str
    kind: str  # One of KINDS.
    program: tuple[str, ...] | None = None  # In the official spelling.
    answer: str | None = None  # Descriptive questions only.
    choices: tuple[Choice, ...] = ()  # The other kinds only.
    where: str = dataclasses.field(default="", compare=False)  # Its file and its row, for messages.

    @property
    def is_answered(self) -> bool:
        return bool(self.answer) or any(choice.answer for choice in self.choices)


@dataclasses.dataclass(frozen=True)
class VideoQuestions:
    scene_index: int
    video_filename: str
    questions: tuple[Question, ...]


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
                programs[key] = with_choice(choice.program, question.program)
    return programs


def _answerable(question: Question) -> Sequence[Question | Choice]:
    return (question,) if question.kind == DESCRIPTIVE else question.choices


def unanswered_notes(videos: Iterable[VideoQuestions]) -> list[str]:
    """Names the rows that have no answer. Of a question with choices, those are the choices'."""
    items = (item for video in videos for question in video.questions for item in _answerable(question))
    return about_rows([item.where for item in items if not item.answer], "answer is missing", "answers are missing")


def places_of(video: VideoQuestions) -> dict[Key, str]:
    """The row of each descriptive question, and of each choice."""
    places = {Key(video.scene_index, q.question_id): q.where for q in video.questions if q.kind == DESCRIPTIVE}
    return places | {
        Key(video.scene_index, q.question_id, c.choice_id): c.where for q in video.questions for c in q.choices
    }


def parse_questions(parser: Parser, videos: Iterable[VideoQuestions]) -> list[VideoQuestions]:
    """Replaces every program by the one that the parser gives.

    Args:
        parser: The question parser.
        videos: The questions.

    Returns:
        The same questions. A program is None where the text is refused, or is of another type of question.
    """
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
