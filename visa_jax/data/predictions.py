"""Ranked moments for each query, as JSON lines in QVHighlights' format."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator

from dcl_visa.io import files
from dcl_visa.io.catalog import plain_name
from dcl_visa.io.problems import malformed, require_distinct_rows
from dcl_visa.io.schema import Id, validate
from visa_jax.data.annotation_json import Moment
from visa_jax.data.query import Query, Window

Predictions = Mapping[str, Sequence[Window]]  # By the qid as text, best first.
Moments = list[list[float]]  # Start, end and score, best first.


class Answer(NamedTuple):
    moments: Moments
    presence: float | None  # The chance that the video shows the sentence at all, if the model can tell.

    @property
    def found(self) -> bool | None:
        return None if self.presence is None else self.presence >= 0.5


def _without_score(row: Any) -> Any:
    return row[:2] if isinstance(row, list) and len(row) == 3 else row


class _Prediction(BaseModel):
    qid: Id
    vid: Id | None = None
    pred_relevant_windows: list[Annotated[Moment, BeforeValidator(_without_score)]]


def read_predictions(path: files.PathLike, queries: Sequence[Query]) -> Predictions:
    """Reads a file of predictions.

    Args:
        path: JSON lines, each with `qid` and `pred_relevant_windows`.
        queries: Those that the file should answer.

    Returns:
        Each line's moments. The file's order ranks them, and their scores are not read.
    """
    videos = {str(query.qid): query.video for query in queries}
    lines = {where: validate(_Prediction, record, where) for where, record in files.read_json_lines(path)}
    require_distinct_rows(((line.qid, where) for where, line in lines.items()), "qid")
    for where, line in lines.items():
        if line.vid and line.qid in videos and plain_name(line.vid) != plain_name(videos[line.qid]):
            raise malformed(where, f"qid {line.qid} is about the video {videos[line.qid]}, not {line.vid}")
    predictions = {line.qid: line.pred_relevant_windows for line in lines.values()}
    if predictions.keys().isdisjoint(videos):
        raise malformed(str(path), f"none of its qids is in the annotations, which have such as {next(iter(videos))}")
    return predictions


def windows_of(found: Mapping[str | int, Answer]) -> Predictions:
    """The moments without their scores."""
    return {str(qid): [(start, end) for start, end, _ in rows] for qid, (rows, _) in found.items()}


def write_predictions(path: files.PathLike, queries: Sequence[Query], answers: Mapping[str | int, Answer]) -> None:
    """Writes a line for each query, with its moments."""

    def record(query: Query) -> dict[str, Any]:
        answer = answers.get(query.qid, Answer([], None))
        return {"qid": query.qid, "vid": query.video, "pred_relevant_windows": answer.moments, "found": answer.found}

    files.write_json_lines(path, map(record, queries))
