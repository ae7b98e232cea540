"""A clip as a record of a prepared data set, and back."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcl_visa.io.cache import Computed
from dcl_visa.training.task import Source
from visa_jax.data.clips import Clip, ClipFiles, Clips
from visa_jax.data.labels import Detection
from visa_jax.data.query import Query


def record_of(paths: ClipFiles, folder_fps: float) -> dict[str, Any]:
    """A clip without features gets one zero in their place."""
    clip, features = paths.read(folder_fps)
    queries = [dataclasses.astuple(query)[:-1] for query in clip.queries]  # Without `where`.
    texts = [queries, clip.shape, clip.captions, clip.detections, clip.problems]
    return {"texts": json.dumps(texts), "features": np.zeros((1, 1), np.float32) if features is None else features}


def stored_clips(records: Source, found: Sequence[ClipFiles]) -> Clips:
    """The records outlast a move of the files, so `found` says where the videos and the queries' rows lie now."""

    def clip(index: int) -> Clip:
        stored, shape, captions, rows, problems = _as_tuples(json.loads(records[index]["texts"]))
        detections = rows and tuple(Detection(*row) for row in rows)
        pairs = zip(stored, found[index].queries, strict=True)
        queries = tuple(dataclasses.replace(Query(*fields), where=query.where) for fields, query in pairs)
        return Clip(queries, shape, captions, detections, found[index].videos, problems)

    return Clips(Computed(clip, len(records)), lambda index: records[index]["features"])


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
