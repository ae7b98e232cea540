"""Annotations as JSON: keyed by video, as the CG splits and ActivityNet Captions are, or in QVHighlights' lines."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.fields import list_field, malformed, name_field, number, require_distinct, text_field
from dcl_visa.io.problems import Problems
from visa_jax.data.query import COMPOSITION_TYPES, UNKNOWN, Composition, Query, Window, Word


def json_queries(text: str, path: files.PathLike, problems: Problems) -> list[Query]:
    queries = []
    if _is_keyed_by_video(text):
        for video, record in _keyed_document(text, str(path)).items():
            with problems.noting():
                queries += list(_of_video(video, record, str(path)))
        return queries
    if text.lstrip().startswith("["):
        for index, record in enumerate(files.parse_json(text, path)):
            with problems.noting():
                queries.append(_of_line(record, f"{path}, entry {index}"))
        return queries
    for where, line in files.numbered_lines(text, path):
        with problems.noting():
            queries.append(_of_line(files.parse_json_line(line, where), where))
    return queries


def window(value: Any, where: str) -> Window:
    if not isinstance(value, list) or len(value) != 2:
        raise malformed(where, f"a moment must be [start, end], not {value!r:.40}")
    return number(value[0], "start", where), number(value[1], "end", where)


def write_by_video(path: files.PathLike, queries: Sequence[Query]) -> None:
    """In the CG splits' layout, which holds one moment for each query, and no ids."""
    videos: dict[str, dict[str, Any]] = {}
    for query in queries:
        record = videos.setdefault(query.video, {"duration": query.duration} if query.duration else {})
        for key, value in {"timestamps": query.windows[0], "sentences": query.text, **_novelty(query)}.items():
            record.setdefault(key, []).append(value)
    files.write_json(path, videos, indent=None)


def write_lines(path: files.PathLike, queries: Sequence[Query]) -> None:
    def record(own: Query) -> dict[str, Any]:
        names = {"qid": own.qid, "vid": own.video, "query": own.text, "duration": own.duration or None}
        return names | {"relevant_windows": own.windows} | _novelty(own)

    files.write_json_lines(path, map(record, queries))


def _novelty(query: Query) -> dict[str, Any]:
    fields: dict[str, dict[str, list[Any]]] = {}
    for kind, *pair in query.novels:
        fields.setdefault("novels", {}).setdefault(kind, []).append(pair)
    for part, word in query.news:
        fields.setdefault("news", {}).setdefault(part, []).append(word)
    return fields


def _is_keyed_by_video(text: str) -> bool:
    """A file of lines begins with a whole object that holds more than objects."""
    try:
        first = json.loads(text.lstrip().partition("\n")[0].partition("\r")[0])
    except (ValueError, RecursionError):
        return '"sentences"' in text
    return isinstance(first, dict) and all(isinstance(value, dict) for value in first.values())


def _keyed_document(text: str, path: str) -> Mapping[str, Any]:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        require_distinct((key for key, _ in pairs), "the key", path)
        return dict(pairs)

    try:
        document = json.loads(text, object_pairs_hook=distinct)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise malformed(path, f"it is not valid JSON ({error})") from None
    if not isinstance(document, Mapping):
        raise malformed(path, "expected one JSON object, with a key for each video")
    return document


def _of_line(record: Any, where: str) -> Query:
    qid, given = name_field(record, "qid", where), record["qid"]
    labels = list_field(record, "relevant_windows", where) if record.get("relevant_windows") is not None else []
    return Query(
        given if isinstance(given, int) else qid,
        name_field(record, "vid", where),
        text_field(record, "query", f"{where} (qid {qid})"),
        _duration(record, where),
        tuple(window(label, where) for label in labels),
        _novels(record.get("novels"), where),
        _news(record.get("news"), where),
    )


def _of_video(video: str, record: Any, path: str) -> Iterator[Query]:
    where = f"{path}, video {video!r:.80}" if not video.isprintable() else f"{path}, video {video}"
    video, sentences = text_field({"video": video}, "video", where), list_field(record, "sentences", where)
    columns = (_beside(sentences, record, key, where) for key in ("timestamps", "novels", "news"))
    for index, (sentence, label, novels, news) in enumerate(zip(sentences, *columns, strict=True)):
        here = f"{path}, query {video}#{index}"
        yield Query(
            f"{video}#{index}",
            video,
            text_field({"sentence": sentence}, "sentence", here),
            _duration(record, where),
            () if label is None else (window(label, here),),
            _novels(novels, here),
            _news(news, here),
        )


def _beside(sentences: list[Any], record: Any, key: str, where: str) -> list[Any]:
    """An optional list with an entry for each sentence."""
    values = [None] * len(sentences) if record.get(key) is None else list_field(record, key, where)
    if len(values) != len(sentences):
        raise malformed(where, f"there are {len(sentences)} sentences and {len(values)} {key}")
    return values


def _duration(record: Any, where: str) -> float:
    if record.get("duration") is None:
        return UNKNOWN
    if (duration := number(record["duration"], "duration", where)) <= 0:
        raise malformed(where, f"'duration' must be above 0, not {duration}")
    return duration


def _listed(entry: Any, key: str, where: str) -> list[tuple[str, Any]]:
    if not isinstance(entry, Mapping | None):
        raise malformed(where, f"its entry in '{key}' must be an object, not {entry!r:.40}")
    return [(name, item) for name in entry or {} for item in list_field(entry, name, where)]


def _novels(entry: Any, where: str) -> tuple[Composition, ...]:
    pairs = [(kind, pair) for kind, pair in _listed(entry, "novels", where) if kind in COMPOSITION_TYPES]
    if not all(isinstance(pair, list) and len(pair) == 2 for _, pair in pairs):
        raise malformed(where, "each of its 'novels' must be a pair of words")
    return tuple((kind, str(one), str(other)) for kind, (one, other) in pairs)


def _news(entry: Any, where: str) -> tuple[Word, ...]:
    return tuple((part, str(word)) for part, word in _listed(entry, "news", where))
