"""Ranked moments for each query, as JSON lines in QVHighlights' format."""

from collections.abc import Mapping, Sequence

from dcl_visa.io import files
from dcl_visa.io.catalog import plain_name
from dcl_visa.io.fields import list_field, malformed, name_field, require_distinct
from visa_jax.data.annotation_json import window
from visa_jax.data.query import Query, Window

Predictions = Mapping[str, Sequence[Window]]  # By the qid as text, best first.
Moments = list[list[float]]  # Start, end and score, best first.


def read_predictions(path: files.PathLike, queries: Sequence[Query]) -> Predictions:
    """The file's order ranks the moments. Their scores are not read."""
    videos, records = {str(query.qid): query.video for query in queries}, files.read_json_lines(path)
    require_distinct((name_field(record, "qid", where) for where, record in records), "qid", str(path))
    predictions = {}
    for where, record in records:
        qid = name_field(record, "qid", where)
        if (
            qid in videos
            and "vid" in record
            and plain_name(video := name_field(record, "vid", where)) != plain_name(videos[qid])
        ):
            raise malformed(where, f"qid {qid} is about the video {videos[qid]}, not {video}")
        rows = list_field(record, "pred_relevant_windows", where)
        predictions[qid] = [window(row[:2] if isinstance(row, list) and len(row) == 3 else row, where) for row in rows]
    if predictions.keys().isdisjoint(videos):
        raise malformed(str(path), f"none of its qids is in the annotations, which have such as {next(iter(videos))}")
    return predictions


def windows_of(found: Mapping[str | int, Moments]) -> Predictions:
    return {str(qid): [(start, end) for start, end, _ in rows] for qid, rows in found.items()}


def write_predictions(path: files.PathLike, queries: Sequence[Query], moments: Sequence[Moments]) -> None:
    records = (
        {"qid": query.qid, "vid": query.video, "pred_relevant_windows": own}
        for query, own in zip(queries, moments, strict=True)
    )
    files.write_json_lines(path, records)
