"""A file of labelled expressions, for grounding and retrieval. Boxes are in fractions of the image."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from jaxtyping import Float
from pydantic import BaseModel

from dcl_jax.parser.templates.expressions import TYPES
from dcl_visa.io.files import PathLike, read_json
from dcl_visa.io.problems import malformed, require_distinct
from dcl_visa.io.schema import Integer, Lowercase, Number, Text, one_of, validate


class Target(NamedTuple):
    """An expression to ground, with what it refers to."""

    text: str
    kind: str  # One of TYPES.
    objects: list[int]  # Indices of the video's tracks.
    frame: int  # Of an event.


class LabelledVideo(NamedTuple):
    name: str
    tracks: Float[np.ndarray, "N T 4"]  # Zeros while an object is out of view.
    targets: list[Target]


class Query(NamedTuple):
    """An expression to retrieve by, with the videos of which it is true."""

    text: str
    kind: str
    positives: frozenset[str]


class Expressions(NamedTuple):
    videos: list[LabelledVideo]
    gallery: list[str]
    queries: list[Query]


class _Expression(BaseModel):
    expression: Text
    type: Annotated[Lowercase, one_of(TYPES)]


class _Target(_Expression):
    object_ids: list[Integer]
    frame_id: Integer | None = None


class _Query(_Expression):
    videos: list[Text]


class _Video(BaseModel):
    video: Text
    tracks: list[list[tuple[Number, Number, Number, Number]]]
    expressions: list[_Target]


class _ExpressionFile(BaseModel):
    grounding: list[Any] | None = None  # Checked one by one: as arrays, their tracks take far less memory.
    gallery: list[Text] | None = None
    retrieval: list[_Query] | None = None


def read_expressions(path: PathLike) -> Expressions:
    """Reads a file such as `dcl-visa-data expressions` writes.

    Args:
        path: A JSON file with `grounding`, or with `gallery` and `retrieval`, or with all three.

    Returns:
        The videos to ground in, the names of the videos to retrieve from, and the queries.
    """
    where = str(path)
    file = validate(_ExpressionFile, read_json(path), where)
    if not (file.grounding or file.retrieval):
        raise malformed(where, "expected 'grounding' or 'retrieval', as `dcl-visa-data expressions` writes them")
    videos = [_video(record, f"{where}, entry {index}") for index, record in enumerate(file.grounding or ())]
    require_distinct((video.name for video in videos), "the video", where)
    require_distinct(gallery := file.gallery or [], "the gallery's video", where)
    queries = [Query(query.expression, query.type, frozenset(query.videos)) for query in file.retrieval or ()]
    for query in queries:
        if not query.positives or query.positives.difference(gallery):
            cause = "'videos' must name at least one video, and only those of the 'gallery'"
            raise malformed(f"{where}, {query.text!r:.80}", cause)
    return Expressions(videos, gallery, queries)


def _video(record: Any, where: str) -> LabelledVideo:
    video = validate(_Video, record, where)
    where = f"{where}, {video.video}"
    if len(set(map(len, video.tracks))) != 1 or not video.tracks[0]:
        raise malformed(where, "'tracks' must give each object's box in each frame")
    tracks = np.array(video.tracks)
    if tracks.min() < 0 or tracks.max() > 1:
        raise malformed(where, "'tracks' must be in fractions of the image, from 0 to 1")
    return LabelledVideo(video.video, tracks, [_target(target, tracks, where) for target in video.expressions])


def _target(target: _Target, tracks: Float[np.ndarray, "N T 4"], where: str) -> Target:
    where, objects = f"{where}, {target.expression!r:.80}", target.object_ids
    if len(objects) != 1 + (target.type == "collision") or not all(0 <= index < len(tracks) for index in objects):
        raise malformed(where, "'object_ids' must number one of the tracks from 0, or for a collision two")
    if (frame := 0 if target.type == "object" else target.frame_id) is None:
        raise malformed(where, "'frame_id' is missing")
    if not 0 <= frame < tracks.shape[1]:
        raise malformed(where, f"frame {frame} lies outside the tracks")
    return Target(target.expression, target.type, objects, frame)
