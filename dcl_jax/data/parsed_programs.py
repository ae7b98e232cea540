"""NS-DR's parsed programs: one file for the open-ended questions, and one for those with choices."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel

from dcl_jax.data.questions import Question, VideoQuestions
from dcl_jax.data.spellings import Program
from dcl_visa.io.files import PathLike, read_json
from dcl_visa.io.problems import about_rows, counted, malformed
from dcl_visa.io.schema import Integer, Text, validate

Programs = dict[tuple[int, int], Question]  # By scene and question: the question, with the file's programs.
_log = logging.getLogger(__name__)


class _Choice(BaseModel):
    choice_id: Integer | None = None
    program: Program


class _Question(BaseModel):
    question: Text | None = None
    question_id: Integer | None = None
    question_program: Program | None = None  # The name that it has beside choices.
    program: Program | None = None
    choices: list[_Choice] | None = None


class _Video(BaseModel):
    questions: list[_Question]


def read_parsed_programs(paths: Sequence[PathLike], asked: Sequence[VideoQuestions]) -> Programs:
    """Reads the programs that NS-DR's parser gave, and never `program_gt` or an answer.

    Args:
        paths: NS-DR's files, which may cover other videos too.
        asked: The questions to find programs for. They are matched by their words, or else by their ids.

    Returns:
        Each matched question with the files' programs, for `with_parsed_programs`.
    """
    videos, found = {video.scene_index: video for video in asked}, {}
    for path in paths:
        entries = [(index, entry) for index, entry in _entries(read_json(path), asked, str(path)) if index in videos]
        if not entries:
            raise malformed(str(path), "none of its videos is among the questions")
        used, unused = 0, []
        for index, entry in entries:
            where, unmatched = f"{path}, video {index}", list(videos[index].questions)
            for record in validate(_Video, entry, where).questions:
                if question := _pop_match(record, unmatched):
                    found[index, question.question_id] = _with_programs(question, record, where)
                    used += 1
                else:
                    unused.append(f"{record.question or record.question_id!r:.100} of video {index}")
        if unused and not used:
            raise malformed(str(path), f"none of its questions is asked, such as {unused[0]}")
        for note in about_rows(unused, "of its questions is not asked", "of its questions are not asked"):
            _log.warning("%s: %s", path, note)
    lacking = [q.where for video in asked for q in video.questions if (video.scene_index, q.question_id) not in found]
    for note in about_rows(
        lacking if paths else [], "question has no given program", "questions have no given program"
    ):
        _log.warning("%s The model's parser is used instead.", note)
    return found


def with_parsed_programs(videos: Sequence[VideoQuestions], programs: Programs) -> list[VideoQuestions]:
    """The videos, with each question that `programs` has in place of theirs."""

    def questions(video: VideoQuestions) -> tuple[Question, ...]:
        return tuple(programs.get((video.scene_index, asked.question_id), asked) for asked in video.questions)

    return [dataclasses.replace(video, questions=questions(video)) for video in videos]


def _entries(document: Any, asked: Sequence[VideoQuestions], where: str) -> Iterable[tuple[int, Any]]:
    """The validation files are keyed by video. The test files are lists, in the order of the questions' file."""
    if isinstance(document, dict):
        return validate(dict[Integer, Any], document, where).items()
    entries = validate(list[dict[str, Any]], document, where)
    if all("scene_index" in entry for entry in entries):
        return [(validate(Integer, entry["scene_index"], f"{where}, a 'scene_index'"), entry) for entry in entries]
    if len(entries) != len(asked):
        raise malformed(where, f"its {len(entries)} entries have no 'scene_index', so as many videos must be asked")
    return zip((video.scene_index for video in asked), entries, strict=True)


def _pop_match(record: _Question, questions: list[Question]) -> Question | None:
    """The first question with the record's words, or for a record without any the one with its id."""
    words = record.question and _words(record.question)
    for index, question in enumerate(questions):
        if _words(question.text) == words if record.question else question.question_id == record.question_id:
            return questions.pop(index)
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _with_programs(question: Question, record: _Question, where: str) -> Question:
    where, given = f"{where}, question {question.question_id}", record.choices or []
    if (program := record.program if record.question_program is None else record.question_program) is None:
        raise malformed(where, "'program' is missing")
    if len(given) != len(question.choices):
        count = counted(len(given), "choice", "choices")
        raise malformed(where, f"it has {count} here, and {len(question.choices)} at {question.where}")
    if all(choice.choice_id is not None for choice in given):
        by_id = {choice.choice_id: choice for choice in given}
        if by_id.keys() != {choice.choice_id for choice in question.choices}:
            raise malformed(where, "its choices have other ids here than among the questions")
        given = [by_id[choice.choice_id] for choice in question.choices]
    pairs = zip(question.choices, given, strict=True)
    choices = tuple(dataclasses.replace(choice, program=parsed.program or None) for choice, parsed in pairs)
    return dataclasses.replace(question, program=program or None, choices=choices)
