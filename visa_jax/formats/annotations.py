"""Queries and their moments: the JSON of the CG splits and ActivityNet Captions, and QVHighlights' lines."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from dcl_visa import files
from dcl_visa.fields import field, list_field, malformed, name_field, number, require_distinct, text_field

COMPOSITION_TYPES = ("v-n", "a-n", "n-n", "v-adv", "p-n")

Window = tuple[float, float]  # Start and end, in seconds.


@dataclasses.dataclass(frozen=True)
class Query:
    qid: str | int  # As the file gives it, or else "VIDEO#INDEX".
    video: str
    text: str
    duration: float
    windows: tuple[Window, ...] = ()  # As labelled, however dirty. A query without labels has none.
    compositions: tuple[str, ...] = ()  # The types of its novel compositions.


def read_annotations(path: files.PathLike) -> list[Query]:
    text = files.read_text(path)
    queries = list(_by_video(text, path) if _is_keyed_by_video(text) else _by_line(text, path))
    if not queries:
        raise malformed(str(path), "there is no query")
    require_distinct((str(query.qid) for query in queries), "qid", str(path))
    durations: dict[str, float] = {}
    for query in queries:
        if not math.isclose(first := durations.setdefault(query.video, query.duration), query.duration, rel_tol=0.01):
            raise malformed(str(path), f"the video {query.video} lasts both {first:g} and {query.duration:g} seconds")
    return queries


def window(value: Any, where: str) -> Window:
    if not isinstance(value, list) or len(value) != 2:
        raise malformed(where, f"a moment must be [start, end], not {value!r:.40}")
    return number(value[0], "start", where), number(value[1], "end", where)


def _is_keyed_by_video(text: str) -> bool:
    """A file of lines begins with a whole object that holds more than objects."""
    try:
        first = json.loads(text.lstrip().partition("\n")[0].partition("\r")[0])
    except (ValueError, RecursionError):
        return '"sentences"' in text
    return isinstance(first, dict) and all(isinstance(value, dict) for value in first.values())


def _by_line(text: str, path: files.PathLike) -> Iterator[Query]:
    for where, record in files.parse_json_lines(text, path):
        qid, given = name_field(record, "qid", where), record["qid"]
        labels = list_field(record, "relevant_windows", where) if record.get("relevant_windows") is not None else []
        yield Query(
            given if isinstance(given, int) else qid,
            name_field(record, "vid", where),
            text_field(record, "query", f"{where} (qid {qid})"),
            _duration(record, where),
            tuple(window(label, where) for label in labels),
        )


def _by_video(text: str, path: files.PathLike) -> Iterator[Query]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require_distinct((key for key, _ in pairs), "the key", str(path))
        return dict(pairs)

    try:
        document = json.loads(text, object_pairs_hook=distinct)
    except (json.JSONDecodeError, RecursionError) as error:
        raise malformed(str(path), f"it is not valid JSON ({error})") from None
    if not isinstance(document, Mapping):
        raise malformed(str(path), "expected one JSON object, with a key for each video")
    for video, record in document.items():
        where = f"{path}, video {video}"
        sentences = list_field(record, "sentences", where)
        labels, novels = (_beside(sentences, record, key, where) for key in ("timestamps", "novels"))
        for index, (sentence, label, novel) in enumerate(zip(sentences, labels, novels, strict=True)):
            here = f"{path}, query {video}#{index}"
            if not isinstance(novel, Mapping | None):
                raise malformed(here, f"its entry in 'novels' must be an object, not {novel!r:.40}")
            yield Query(
                f"{video}#{index}",
                video.strip(),
                text_field({"sentence": sentence}, "sentence", here),
                _duration(record, where),
                () if label is None else (window(label, here),),
                tuple(kind for kind in COMPOSITION_TYPES if novel and novel.get(kind)),
            )


def _beside(sentences: list[Any], record: Any, key: str, where: str) -> list[Any]:
    """An optional list with an entry for each sentence."""
    values = [None] * len(sentences) if record.get(key) is None else list_field(record, key, where)
    if len(values) != len(sentences):
        raise malformed(where, f"there are {len(sentences)} sentences and {len(values)} {key}")
    return values


def _duration(record: Any, where: str) -> float:
    if (duration := number(field(record, "duration", where), "duration", where)) <= 0:
        raise malformed(where, f"'duration' must be above 0, not {duration}")
    return duration
