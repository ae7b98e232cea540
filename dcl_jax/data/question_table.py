"""Questions in a spreadsheet: a row for each question, or for each choice of one."""

import dataclasses
import itertools
import re
from collections import Counter
from typing import Annotated

from pydantic import BaseModel

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.layout import video_number
from dcl_jax.data.questions import CORRECT, WRONG, Choice, Question, VideoQuestions
from dcl_jax.data.spellings import Program, Verdict, in_words_of
from dcl_jax.parser.roles import DESCRIPTIVE, KINDS
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Problems, malformed
from dcl_visa.io.schema import Lowercase, one_of, validate
from dcl_visa.io.tables import Content, Row, read_table

_COLUMNS = {
    "video": ("video_filename", "video_name", "video_id", "clip", "file", "filename"),
    "question": ("questions",),
    "answer": ("answers",),
    "choice": ("choices", "option", "options"),
    "type": ("question_type",),
    "program": (),
    "choice_program": (),
}
_CUES = {"explanatory": "responsible", "counterfactual": "without|remov", "predictive": "next"}
_FIRST_SPARE_NUMBER = 100_000  # Past those of CLEVRER's names, which find their annotations and proposals by number.


class _Cells(BaseModel):
    type: Annotated[Lowercase, one_of(KINDS)]
    program: Program
    choice_program: Program
    answer: Verdict  # Of a choice.


def table_questions(
    content: Content, path: PathLike, vocabulary: Vocabulary | None, problems: Problems
) -> list[VideoQuestions]:
    """As `read_questions`, for a CSV or a workbook. Bad rows go to `problems`."""
    rows = read_table(content, path, _COLUMNS, ("video", "question"))
    if rows is None:
        raise malformed(str(path), "expected CLEVRER's JSON, or a table whose header names 'video' and 'question'")
    videos: dict[str, list[Question]] = {}
    for row in rows:
        with problems.collect():
            video, question = row.text("video"), _question(row, vocabulary)
            _add(question, videos.setdefault(video, []))
    spare = itertools.count(_FIRST_SPARE_NUMBER)
    named = [video_number(video) for video in videos]
    counts = Counter(named)
    numbers = [next(spare) if number is None or counts[number] > 1 else number for number in named]
    return [VideoQuestions(number, video, tuple(videos[video])) for number, video in zip(numbers, videos, strict=True)]


def _question(row: Row, vocabulary: Vocabulary | None) -> Question:
    """The row as a question of its own, with at most one choice."""
    text, answer, choice = row.text("question"), row.text("answer", "").lower(), row.text("choice", "")
    cued = next((kind for kind, cue in _CUES.items() if re.search(cue, text, re.IGNORECASE)), "")
    # "Would the cube move without the ball?" has an answer of its own. A verdict with no choice has lost its column.
    is_open = not choice and not (cued and answer.strip(". ") in ("", CORRECT, WRONG))
    if not (kind := row.text("type", DESCRIPTIVE if is_open else cued)):
        raise malformed(row.where, f"the question has choices, and needs a 'type': {', '.join(_CUES)}")
    programs = {column: row.text(column, "").split() for column in ("program", "choice_program")}
    cells = validate(_Cells, {"type": kind, "answer": choice and answer, **programs}, row.where)
    question = Question(0, text, cells.type, cells.program or None, where=row.where)
    if cells.type == DESCRIPTIVE:
        if choice:
            raise malformed(row.where, "a descriptive question takes no choices")
        answer = in_words_of(vocabulary, answer, row.where) if answer and vocabulary else answer
        return dataclasses.replace(question, answer=answer or None)
    if not choice:
        raise malformed(row.where, "the question needs a row for each 'choice', or the 'type' descriptive")
    offered = Choice(0, choice, cells.choice_program or None, cells.answer, row.where)
    return dataclasses.replace(question, choices=(offered,))


def _add(question: Question, questions: list[Question]) -> None:
    """Choices with the same question join one another."""
    same = (other for other in questions if other.text == question.text and other.choices)
    if question.choices and (earlier := next(same, None)):
        choice = dataclasses.replace(question.choices[0], choice_id=len(earlier.choices))
        questions[earlier.question_id] = dataclasses.replace(earlier, choices=(*earlier.choices, choice))
    else:
        questions.append(dataclasses.replace(question, question_id=len(questions)))
