"""Queries and their moments, from a file in any of the layouts, which is told by its content."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from dcl_visa.io import files
from dcl_visa.io.catalog import Catalog
from dcl_visa.io.problems import Problems, gathering, list_rows, malformed, require_distinct_rows
from dcl_visa.io.tables import WORKBOOK_SUFFIX, read_content, read_table, without_exported
from visa_jax.data.annotation_json import json_queries
from visa_jax.data.annotation_text import charades_queries, seconds_above_zero, table_queries
from visa_jax.data.query import UNKNOWN, Query

_DURATION_COLUMNS = {"video": ("id", "vid", "video_id"), "duration": ("length", "seconds")}


class _Duration(NamedTuple):
    video: str
    seconds: float
    where: str


def read_annotations(
    path: files.PathLike, durations: files.PathLike | None = None, problems: Problems | None = None
) -> list[Query]:
    """Reads a file of queries.

    Args:
        path: JSON keyed by video, QVHighlights' lines, Charades-STA's lines, or a table: CSV or .xlsx.
        durations: A table of the durations that the file lacks. The default is any Charades_v1_* table beside it.
        problems: Gets the file's problems. Without it, they are raised together.

    Returns:
        The queries, in the file's order.
    """
    queries: list[Query] = []
    with gathering(problems) as found:
        content, before = read_content(path), len(found.found)
        text = content if isinstance(content, str) else ""
        if re.match(r"\s*(\{|\[\s*[\]\[{])", text):
            queries = json_queries(text, path, found)
        elif re.search(r"^[^,;\n]+\s[\d.]+\s*##", text[:10_000], re.MULTILINE):
            queries = charades_queries(text, path, found)
        else:
            queries = table_queries(content, path, found)
        if not queries and len(found.found) == before:
            raise malformed(str(path), "there is no query")
        with found.collect():
            require_distinct_rows(((str(query.qid), query.where) for query in queries), "qid")
        queries = _with_durations(queries, [Path(durations)] if durations else _charades_tables(Path(path)), found)
    return queries


def _charades_tables(annotations: Path) -> list[Path]:
    patterns = "Charades_v1_*.csv*", f"Charades_v1_*{WORKBOOK_SUFFIX}"
    return without_exported(sorted({path for pattern in patterns for path in annotations.parent.glob(pattern)}))


def _with_durations(queries: list[Query], tables: Sequence[Path], problems: Problems) -> list[Query]:
    stated = (_Duration(query.video, query.duration, query.where) for query in queries if query.duration)
    known = _by_video(stated, problems)
    if lacking := dict.fromkeys(query.video for query in queries if query.video not in known):
        listed = Catalog(((row.video, row) for table in tables for row in _read_durations(table)), "")
        known |= _by_video((row._replace(video=video) for video in lacking for row in listed.matches(video)), problems)
    return [query.with_default_duration(known.get(query.video, UNKNOWN)) for query in queries]


def _by_video(rows: Iterable[_Duration], problems: Problems) -> dict[str, float]:
    """Each video's first duration. A row that contradicts it goes to `problems`."""
    firsts: dict[str, _Duration] = {}
    for row in rows:
        first = firsts.setdefault(row.video, row)
        if not math.isclose(first.seconds, row.seconds, rel_tol=0.01):
            cause = f"the video {row.video} lasts both {first.seconds:g} and {row.seconds:g} seconds"
            problems.add([str(malformed(list_rows([first.where, row.where]), cause))])
    return {video: row.seconds for video, row in firsts.items()}


def _read_durations(path: Path) -> list[_Duration]:
    """Charades' table also has action intervals. They give the moments away, so they are never read."""
    if (rows := read_table(read_content(path), path, _DURATION_COLUMNS, _DURATION_COLUMNS)) is None:
        raise malformed(str(path), "expected a table with the columns 'id' and 'length', or 'video' and 'duration'")
    return [_Duration(row.text("video"), seconds_above_zero(row, "duration"), row.where) for row in rows]
