"""Annotations as JSON: keyed by video, as the CG splits and ActivityNet Captions are, or in QVHighlights' lines."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from dcl_visa.io import files
from dcl_visa.io.problems import Problems, counted, malformed
from dcl_visa.io.schema import Id, Number, Text, validate
from visa_jax.data.query import COMPOSITION_TYPES, UNKNOWN, Query, Window


def _two_times(value: Any) -> Any:
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError(f"a moment must be [start, end], not {value!r:.40}")
    return value


def _known_types(novels: Any) -> Any:
    return {kind: novels[kind] for kind in novels if kind in COMPOSITION_TYPES} if isinstance(novels, dict) else novels


Moment = Annotated[tuple[Number, Number], BeforeValidator(_two_times)]
_Duration = Annotated[Number, Field(gt=0)]


class _Novelty(BaseModel):
    """The compositions and the words of a query that training lacks."""

    novels: Annotated[dict[str, list[tuple[Any, Any]]] | None, BeforeValidator(_known_types)] = None
    news: dict[str, list[Any]] | None = None

    def to_query(
        self, qid: str | int, video: str, text: str, duration: float | None, windows: list[Window], where: str
    ) -> Query:
        novels = [(kind, str(one), str(other)) for kind, pairs in (self.novels or {}).items() for one, other in pairs]
        news = [(part, str(word)) for part, words in (self.news or {}).items() for word in words]
        return Query(qid, video, text, duration or UNKNOWN, tuple(windows), tuple(novels), tuple(news), where)


class _Line(_Novelty):
    qid: Id
    vid: Id
    query: Text
    duration: _Duration | None = None
    relevant_windows: list[Moment] | None = None


class _Sentence(_Novelty):
    sentence: Text
    timestamps: Moment | None = None


class _Video(BaseModel):
    """Parallel lists, which hold a `_Sentence` at each index."""

    duration: _Duration | None = None
    sentences: list[Any]
    timestamps: list[Any] | None = None
    novels: list[Any] | None = None
    news: list[Any] | None = None


def json_queries(text: str, path: files.PathLike, problems: Problems) -> list[Query]:
    """The queries in the text of the file `path`. Bad records go to `problems`."""
    queries = []
    if _is_keyed_by_video(text):
        videos = validate(dict[str, Any], files.parse_json(text, path, distinct_by=str), str(path))
        for video, record in videos.items():
            with problems.collect():
                queries += list(_of_video(video, record, str(path)))
    elif text.lstrip().startswith("["):
        for index, record in enumerate(files.parse_json(text, path)):
            with problems.collect():
                queries.append(_of_line(record, f"{path}, entry {index}"))
    else:
        for where, line in files.numbered_lines(text, path):
            with problems.collect():
                queries.append(_of_line(files.parse_json_line(line, where), where))
    return queries


def write_by_video(path: files.PathLike, queries: Sequence[Query]) -> None:
    """In the CG splits' layout, which holds one moment for each query, and no ids."""
    videos: dict[str, dict[str, Any]] = {}
    for query in queries:
        record = videos.setdefault(query.video, {"duration": query.duration} if query.duration else {})
        for key, value in {"timestamps": query.windows[0], "sentences": query.text, **_novelty(query)}.items():
            record.setdefault(key, []).append(value)
    files.write_json(path, videos, indent=None)


def write_lines(path: files.PathLike, queries: Sequence[Query]) -> None:
    """In QVHighlights' layout."""

    def record(query: Query) -> dict[str, Any]:
        names = {"qid": query.qid, "vid": query.video, "query": query.text, "duration": query.duration or None}
        return names | {"relevant_windows": query.windows} | _novelty(query)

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


def _of_line(record: Any, where: str) -> Query:
    qid = record.get("qid") if isinstance(record, dict) else None
    where = where if qid is None else f"{where} (qid {qid!r:.40})"
    line = validate(_Line, record, where)
    windows = line.relevant_windows or []
    return line.to_query(qid if isinstance(qid, int) else line.qid, line.vid, line.query, line.duration, windows, where)


def _of_video(name: str, record: Any, path: str) -> Iterator[Query]:
    where = f"{path}, video {name!r:.80}"
    name, video = validate(Text, name, where), validate(_Video, record, where)
    columns = {key: values for key in ("timestamps", "novels", "news") if (values := getattr(video, key)) is not None}
    for key, values in columns.items():
        if len(values) != len(video.sentences):
            sentences = counted(len(video.sentences), "sentence", "sentences")
            raise malformed(where, f"it has {sentences} and {counted(len(values), f'entry in {key}', key)}")
    for index, text in enumerate(video.sentences):
        qid, cells = f"{name}#{index}", {key: values[index] for key, values in columns.items()}
        row = validate(_Sentence, {"sentence": text, **cells}, where := f"{path}, query {qid}")
        yield row.to_query(qid, name, row.sentence, video.duration, [row.timestamps] if row.timestamps else [], where)
