"""The submission format of CLEVRER's test server."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from dcl_jax.data.layout import video_number
from dcl_jax.data.questions import Key, Question, VideoQuestions
from dcl_jax.parser.roles import DESCRIPTIVE
from dcl_jax.programs.language import NO_ANSWER
from dcl_visa.io.files import PathLike, write_json

Predictions: TypeAlias = Mapping[Key, str]  # A choice's prediction is "correct" or "wrong".


def submission(videos: Iterable[VideoQuestions], predictions: Predictions) -> list[dict[str, Any]]:
    """Lists every question and choice, with "error" where there is no prediction."""

    def entry(scene_index: int, question: Question) -> dict[str, Any]:
        def answer(choice_id: int | None) -> str:
            return predictions.get(Key(scene_index, question.question_id, choice_id), NO_ANSWER)

        if question.kind == DESCRIPTIVE:
            return {"question_id": question.question_id, "answer": answer(None)}
        choices = [{"choice_id": choice.choice_id, "answer": answer(choice.choice_id)} for choice in question.choices]
        return {"question_id": question.question_id, "choices": choices}

    def record(video: VideoQuestions) -> dict[str, Any]:
        is_clevrers = video_number(video.video_filename) == video.scene_index  # Then the number gives the name.
        name = {} if is_clevrers else {"video_filename": video.video_filename}
        questions = [entry(video.scene_index, question) for question in video.questions]
        return {"scene_index": video.scene_index, **name, "questions": questions}

    return list(map(record, videos))


def write_submission(path: PathLike, videos: Iterable[VideoQuestions], predictions: Predictions) -> None:
    """Writes the answers as CLEVRER's test server takes them.

    Args:
        path: The JSON file to write.
        videos: The questions.
        predictions: The answer to each descriptive question, and to each choice of the others.
    """
    write_json(path, submission(videos, predictions), indent=None)
