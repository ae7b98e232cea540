"""Queries and their moments, from a file in any of the layouts, which is told by its content."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from dcl_visa.io import files
from dcl_visa.io.catalog import Catalog
from dcl_visa.io.problems import Problems, gathering, malformed, require_distinct
from dcl_visa.io.tables import read_table
from visa_jax.data.annotation_json import json_queries
from visa_jax.data.annotation_text import charades_queries, seconds_above_zero, table_queries
from visa_jax.data.query import UNKNOWN, Query

_DURATION_COLUMNS = {"video": ("id", "vid", "video_id"), "duration": ("length", "seconds")}


def read_annotations(
    path: files.PathLike, durations: files.PathLike | None = None, problems: Problems | None = None
) -> list[Query]:
    """Reads a file of queries.

    Args:
        path: JSON keyed by video, QVHighlights' lines, Charades-STA's lines, or a CSV.
        durations: A CSV of the durations that the file lacks. The default is any Charades_v1_*.csv beside it.
        problems: Gets the file's problems. Without it, they are raised together.

    Returns:
        The queries, in the file's order.
    """
    queries: list[Query] = []
    with gathering(problems) as found:
        text, before = files.read_text(path), len(found.found)
        if re.match(r"\s*(\{|\[\s*[\]\[{])", text):
            queries = json_queries(text, path, found)
        elif re.search(r"^[^,;\n]+\s[\d.]+\s*##", text[:10_000], re.MULTILINE):
            queries = charades_queries(text, path, found)
        else:
            queries = table_queries(text, path, found)
        if not queries and len(found.found) == before:
            raise malformed(str(path), "there is no query")
        with found.collect():
            require_distinct((str(query.qid) for query in queries), "qid", str(path))
        tables = [Path(durations)] if durations else sorted(Path(path).parent.glob("Charades_v1_*.csv*"))
        queries = _with_durations(queries, tables, str(path), found)
    return queries


def _with_durations(queries: list[Query], tables: Sequence[Path], where: str, problems: Problems) -> list[Query]:
    known: dict[str, float] = {}
    for query in filter(lambda query: query.duration, queries):
        if not math.isclose(first := known.setdefault(query.video, query.duration), query.duration, rel_tol=0.01):
            cause = f"the video {query.video} lasts both {first:g} and {query.duration:g} seconds"
            problems.add([str(malformed(where, cause))])
    if lacking := {query.video for query in queries} - known.keys():
        listed = Catalog((row for table in tables for row in _read_durations(table)), "")
        known |= {video: found[0] for video in lacking if (found := listed.matches(video))}
    return [query.with_default_duration(known.get(query.video, UNKNOWN)) for query in queries]


def _read_durations(path: Path) -> list[tuple[str, float]]:
    """Charades' table also has action intervals. They give the moments away, so they are never read."""
    if (rows := read_table(files.read_text(path), path, _DURATION_COLUMNS, _DURATION_COLUMNS)) is None:
        raise malformed(str(path), "expected a CSV with the columns 'id' and 'length', or 'video' and 'duration'")
    return [(row.text("video"), seconds_above_zero(row, "duration")) for row in rows]
