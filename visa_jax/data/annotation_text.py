"""Annotations in rows: a table, and the lines of Charades-STA."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from dcl_visa.io import files
from dcl_visa.io.problems import Problems, malformed
from dcl_visa.io.tables import Content, Row, parse_seconds, read_headless, read_table
from visa_jax.data.query import UNKNOWN, Query

_COLUMNS = {
    "video": ("vid", "video_id", "video_name", "video_file", "clip", "clip_id", "file", "filename"),
    "start": ("start_time", "start_s", "start_sec", "start_seconds", "begin", "from"),
    "end": ("end_time", "end_s", "end_sec", "end_seconds", "stop", "to"),
    "sentence": ("query", "text", "description", "caption"),
    "duration": ("video_duration", "video_length"),
    "qid": (),
}
_TIME_HEADING = re.compile("start|end|begin|stop|time|frame", re.IGNORECASE)


def table_queries(content: Content, path: files.PathLike, problems: Problems) -> list[Query]:
    """The queries in a CSV or a workbook. Bad rows go to `problems`."""
    rows = read_table(content, path, _COLUMNS, ("video", "sentence"))
    if rows is None:
        rows = read_headless(content, path, ["video", "start", "end", "sentence"], ("start", "end"))
    if rows is None:
        raise malformed(str(path), "expected JSON, Charades-STA's lines, or a table of video, start, end and sentence")
    if rows and not {"start", "end"} <= set(rows[0].header) and _seems_timed(rows[0]):
        raise malformed(rows[0].where, "the times need two columns, named start and end, in seconds or as mm:ss")
    # A column named "duration" may give the moment's length, and not the video's.
    if {_gives_moment_length(row) for row in rows} - {None} == {True}:
        for row in rows:
            row.cells.pop("duration", None)

    def fields(row: Row) -> tuple[Any, ...]:
        video, sentence = row.text("video"), row.text("sentence")
        windows = ((row.seconds("start"), row.seconds("end")),) if row.cells.keys() & {"start", "end"} else ()
        duration = seconds_above_zero(row, "duration") if "duration" in row.cells else UNKNOWN
        return row.cells.get("qid"), video, sentence, duration, windows, row.where

    return _numbered(rows, fields, problems)


def charades_queries(text: str, path: files.PathLike, problems: Problems) -> list[Query]:
    """The queries in lines of the form VIDEO START END##sentence. Bad lines go to `problems`."""

    def fields(numbered: tuple[str, str]) -> tuple[Any, ...]:
        where, line = numbered
        head, _, sentence = line.partition("##")
        parts = head.strip().rsplit(maxsplit=2)
        times = tuple(map(parse_seconds, parts[1:]))
        if len(times) != 2 or None in times or not sentence.strip() or re.search(r"\d##", sentence):
            raise malformed(where, f"expected VIDEO START END##sentence, not {line.strip()!r:.60}")
        return None, parts[0], sentence.strip(), UNKNOWN, (times,), where

    return _numbered(files.numbered_lines(text, path), fields, problems)


def seconds_above_zero(row: Row, column: str) -> float:
    if (seconds := row.seconds(column)) <= 0:
        raise malformed(row.where, f"'{column}' must be above 0, not {seconds:g}")
    return seconds


def _seems_timed(row: Row) -> bool:
    """A file with no such sign has no labels."""
    numbers = [name for name, cell in row.cells.items() if name not in _COLUMNS and parse_seconds(cell) is not None]
    return len(numbers) > 1 or bool(_TIME_HEADING.search(" ".join(row.header)))


def _gives_moment_length(row: Row) -> bool | None:
    """It may be rounded to whole seconds."""
    start, end, length = (parse_seconds(row.cells.get(column, "")) for column in ("start", "end", "duration"))
    return None if start is None or end is None or length is None else abs(end - start - length) < 1


def _numbered(records: Iterable[Any], fields: Callable[[Any], tuple[Any, ...]], problems: Problems) -> list[Query]:
    """`fields` gives a `Query`'s arguments, and its place last. A query without a qid is numbered within its video."""
    queries, counts = [], Counter[str]()
    for record in records:
        with problems.collect():
            qid, video, sentence, duration, windows, where = fields(record)
            queries.append(Query(qid or f"{video}#{counts[video]}", video, sentence, duration, windows, where=where))
            counts[video] += 1
    return queries
