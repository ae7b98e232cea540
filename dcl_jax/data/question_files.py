"""Question files: CLEVRER's, or a table. Programs and answers are optional, as the test split has neither."""

from typing import Annotated, Any

from pydantic import BaseModel, ValidationInfo, field_validator

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.question_table import table_questions
from dcl_jax.data.questions import Choice, Question, VideoQuestions
from dcl_jax.data.spellings import Answer, Program, Verdict, in_words_of
from dcl_jax.parser.roles import DESCRIPTIVE, KINDS
from dcl_visa.io.files import PathLike, parse_json
from dcl_visa.io.problems import Problems, gathering, malformed, require_distinct
from dcl_visa.io.schema import Integer, Lowercase, Text, one_of, validate
from dcl_visa.io.tables import read_content


class _ChoiceRecord(BaseModel):
    choice_id: Integer
    choice: Text
    program: Program | None = None
    answer: Verdict = None


class _QuestionRecord(BaseModel):
    question_id: Integer
    question: Text
    question_type: Annotated[Lowercase, one_of(KINDS)]
    program: Program | None = None
    answer: Answer = None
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
        path: CLEVRER's JSON, or a table (CSV or .xlsx) with the columns `video` and `question`.
        vocabulary: If given, answers are brought to its words ("Ball" to "sphere"), and others are refused.
        problems: Gets the file's problems. Without it, they are raised together.
        limit: How many videos to read from the start.

    Returns:
        The videos in the file's order, each with its questions.
    """
    videos: list[VideoQuestions] = []
    with gathering(problems) as found:
        content = read_content(path)
        if isinstance(content, str) and content.lstrip()[0] in "[{":
            if not isinstance(entries := parse_json(content, path), list):
                raise malformed(str(path), "expected CLEVRER's questions, a list with an entry for each video")
            for index, entry in enumerate(entries[:limit]):
                with found.collect():
                    videos.append(parse_video_questions(entry, str(path), vocabulary, found, index))
        else:
            videos = table_questions(content, path, vocabulary, found)[:limit]
        if not (videos or found.found):
            raise malformed(str(path), "there is no question")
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
            answer = in_words_of(vocabulary, answer, f"{where} ({record.question:.80})")
    elif record.choices is None:
        raise malformed(where, "'choices' is missing")
    choices = tuple(
        Choice(c.choice_id, c.choice, c.program or None, c.answer, f"{where}, choice {c.choice_id}")
        for c in record.choices or ()
    )
    require_distinct((choice.choice_id for choice in choices), "choice_id", where)
    return Question(
        record.question_id, record.question, record.question_type, record.program or None, answer, choices, where
    )
