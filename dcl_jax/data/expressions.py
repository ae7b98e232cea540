"""A file of labelled expressions, for grounding and retrieval. Boxes are in fractions of the image."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dcl_jax.parser.templates.expressions import TYPES
from dcl_visa.io.fields import integer, integer_field, list_field, malformed, number, require_distinct, text_field
from dcl_visa.io.files import PathLike, read_json


class Target(NamedTuple):
    text: str
    kind: str  # One of TYPES.
    objects: list[int]  # Indices of the video's tracks.
    frame: int  # Of an event.


class LabelledVideo(NamedTuple):
    name: str
    tracks: Float[np.ndarray, "N T 4"]  # Zeros while an object is out of view.
    targets: list[Target]


class Query(NamedTuple):
    text: str
    kind: str
    positives: frozenset[str]


class Expressions(NamedTuple):
    videos: list[LabelledVideo]
    gallery: list[str]
    queries: list[Query]


def read_expressions(path: PathLike) -> Expressions:
    document, where = read_json(path), str(path)
    if not isinstance(document, dict) or not (document.get("grounding") or document.get("retrieval")):
        raise malformed(where, "expected 'grounding' or 'retrieval', as `dcl-visa-data expressions` writes them")
    grounding, gallery, retrieval = (
        list_field(document, key, where) if document.get(key) else [] for key in ("grounding", "gallery", "retrieval")
    )
    videos, names = [_video(record, where) for record in grounding], _names(gallery, where)
    require_distinct((video.name for video in videos), "the video", where)
    require_distinct(names, "the gallery's video", where)
    return Expressions(videos, names, [_query(record, frozenset(names), where) for record in retrieval])


def _names(values: list[Any], where: str) -> list[str]:
    return [text_field({"video": value}, "video", where) for value in values]


def _wording(record: Any, where: str) -> tuple[str, str, str]:
    text = text_field(record, "expression", where)
    where = f"{where}, {text!r:.80}"
    if (kind := text_field(record, "type", where).lower()) not in TYPES:
        raise malformed(where, f"'type' must be one of {', '.join(TYPES)}, not {kind!r:.40}")
    return text, kind, where


def _query(record: Any, gallery: frozenset[str], where: str) -> Query:
    text, kind, where = _wording(record, where)
    positives = frozenset(_names(list_field(record, "videos", where), where))
    if not positives or not positives <= gallery:
        raise malformed(where, "'videos' must name at least one video, and only those of the 'gallery'")
    return Query(text, kind, positives)


def _video(record: Any, where: str) -> LabelledVideo:
    name = text_field(record, "video", where)
    where = f"{where}, {name}"
    cells = np.array(list_field(record, "tracks", where), object)
    if cells.ndim != 3 or cells.shape[2] != 4:
        raise malformed(where, "'tracks' must give each object's box in each frame")
    tracks = np.reshape([number(cell, "tracks", where) for cell in cells.flat], cells.shape)
    if tracks.min() < 0 or tracks.max() > 1:
        raise malformed(where, "'tracks' must be in fractions of the image, from 0 to 1")
    return LabelledVideo(
        name, tracks, [_target(own, tracks, where) for own in list_field(record, "expressions", where)]
    )


def _target(record: Any, tracks: Float[np.ndarray, "N T 4"], where: str) -> Target:
    text, kind, where = _wording(record, where)
    objects = [integer(own, "object_ids", where) for own in list_field(record, "object_ids", where)]
    frame = 0 if kind == "object" else integer_field(record, "frame_id", where)
    if len(objects) != 1 + (kind == "collision") or not all(0 <= own < len(tracks) for own in objects):
        raise malformed(where, "'object_ids' must number one of the tracks from 0, or for a collision two")
    if not 0 <= frame < tracks.shape[1]:
        raise malformed(where, f"frame {frame} lies outside the tracks")
    return Target(text, kind, objects, frame)
