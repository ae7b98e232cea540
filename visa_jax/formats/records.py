"""A clip as a record of a prepared data set, and back."""

import dataclasses
import json
from typing import Any

import numpy as np
from jaxtyping import Float

from dcl_visa.task import Source
from visa_jax.formats.annotations import Query
from visa_jax.formats.videos import Clip, Detection


def record_of(clip: Clip) -> dict[str, Any]:
    """A clip with captions gets one zero in place of features."""
    texts = [list(map(dataclasses.astuple, clip.queries)), clip.captions, clip.detections]
    features = np.zeros((1, 1), np.float32) if clip.features is None else clip.features
    return {"texts": json.dumps(texts), "features": features}


@dataclasses.dataclass(frozen=True)
class StoredClips:
    records: Source

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> Clip:
        record = self.records[index]
        rows, captions, detections = json.loads(record["texts"])
        queries = tuple(
            Query(qid, video, text, duration, tuple(map(tuple, windows)), tuple(kinds))
            for qid, video, text, duration, windows, kinds in rows
        )
        features = None if captions else record["features"]
        return Clip(queries, features, tuple(captions), tuple(Detection(*row) for row in detections))

    def features(self, index: int) -> Float[np.ndarray, "t F"]:
        return self.records[index]["features"]
