"""NS-DR's parsed programs: one file for the open-ended questions, and one for those with choices."""

import dataclasses
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dcl_jax.data.questions import Question, VideoQuestions, parse_program
from dcl_jax.parser.grammar import DESCRIPTIVE
from dcl_visa.io.fields import integer, integer_field, list_field, malformed, text_field
from dcl_visa.io.files import PathLike, read_json

Programs = dict[tuple[int, int], Question]  # By scene and question: the question, with the file's programs.
_log = logging.getLogger(__name__)


def read_parsed_programs(paths: Sequence[PathLike], asked: Sequence[VideoQuestions]) -> Programs:
    """Reads what the parser gave, and never `program_gt` or an answer. The files may cover other videos too."""
    videos, found = {video.scene_index: video for video in asked}, {}
    for path in paths:
        entries = [(index, entry) for index, entry in _entries(read_json(path), asked, str(path)) if index in videos]
        if not entries:
            raise malformed(str(path), "none of its videos is among the questions")
        used, unused = 0, []
        for index, entry in entries:
            where, waiting = f"{path}, video {index}", list(videos[index].questions)
            for record in list_field(entry, "questions", where):
                if question := _take(record, waiting, where):
                    found[index, question.question_id] = _with_programs(question, record, where)
                    used += 1
                else:
                    unused.append(f"{record.get('question', record.get('question_id'))!r:.100} of video {index}")
        if unused and not used:
            raise malformed(str(path), f"none of its questions is asked, such as {unused[0]}")
        if unused:
            _log.warning("%s: %d of its questions are not asked, such as %s.", path, len(unused), unused[0])
    if paths and (lacking := sum(len(video.questions) for video in asked) - len(found)):
        _log.warning("%d questions have no given program, so the model's parser reads them.", lacking)
    return found


def with_parsed_programs(videos: Sequence[VideoQuestions], programs: Programs) -> list[VideoQuestions]:
    return [
        dataclasses.replace(
            video, questions=tuple(programs.get((video.scene_index, own.question_id), own) for own in video.questions)
        )
        for video in videos
    ]


def _entries(document: Any, asked: Sequence[VideoQuestions], where: str) -> Iterator[tuple[int, Any]]:
    """The validation files are keyed by video. The test files are lists, in the order of the questions' file."""
    if isinstance(document, Mapping):
        yield from ((integer(key, "a video's key", where), entry) for key, entry in document.items())
    elif not isinstance(document, list):
        raise malformed(where, "expected NS-DR's programs, with an entry for each video")
    elif all(isinstance(entry, Mapping) and "scene_index" in entry for entry in document):
        yield from ((integer_field(entry, "scene_index", where), entry) for entry in document)
    elif len(document) == len(asked):
        yield from zip((video.scene_index for video in asked), document, strict=True)
    else:
        raise malformed(
            where, f"its {len(document)} entries have no 'scene_index', so that many videos must be asked about"
        )


def _take(record: Any, waiting: list[Question], where: str) -> Question | None:
    """The first waiting question with the record's text, or for a record without a text the one with its id."""
    if isinstance(record, Mapping) and "question" in record:
        words = _words(text_field(record, "question", where))
        fitting = [own for own in waiting if _words(own.text) == words]
    else:
        number = integer_field(record, "question_id", where)
        fitting = [own for own in waiting if own.question_id == number]
    return waiting.pop(waiting.index(fitting[0])) if fitting else None


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _with_programs(question: Question, record: Any, where: str) -> Question:
    where = f"{where}, question {question.question_id}"
    key = "question_program" if "question_program" in record else "program"
    entries = list_field(record, "choices", where) if question.kind != DESCRIPTIVE or record.get("choices") else []
    if len(entries) != len(question.choices):
        raise malformed(where, f"it has {len(entries)} choices here, and {len(question.choices)} among the questions")
    if all(isinstance(entry, Mapping) and "choice_id" in entry for entry in entries):
        by_id = {integer_field(entry, "choice_id", where): entry for entry in entries}
        entries = [by_id.get(choice.choice_id) for choice in question.choices]

    def program(entry: Any, key: str) -> tuple[str, ...] | None:
        return parse_program(list_field(entry, key, where), where)

    choices = zip(question.choices, entries, strict=True)
    return dataclasses.replace(
        question,
        program=program(record, key),
        choices=tuple(dataclasses.replace(choice, program=program(entry, "program")) for choice, entry in choices),
    )
