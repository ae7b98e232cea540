"""CLEVRER's proposals: a run-length mask for each detection. Their attribute guesses are labels, so none is read."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from pycocotools import mask as coco

from dcl_visa.fields import field, integer_field, list_field, malformed, text_field


def encode_mask(mask: Bool[np.ndarray, "H W"]) -> dict[str, Any]:
    encoded = coco.encode(np.asfortranarray(mask).view(np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode()}


def mask_box(mask: dict[str, Any]) -> list[float]:
    """Gives left, top, right and bottom, as fractions of the image."""
    height, width = mask["size"]
    left, top, across, down = coco.toBbox(mask).tolist()
    return [left / width, top / height, (left + across) / width, (top + down) / height]


def parse_proposals(document: Any, where: str) -> Float[np.ndarray, "T D 5"]:
    """Gives each mask's box and score. Padding has the score 0."""
    frames = list_field(document, "frames", where)
    indices = [integer_field(frame, "frame_index", where) for frame in frames]
    if not frames or sorted(indices) != list(range(len(frames))):
        raise malformed(where, "expected one entry in 'frames' for each frame, numbered from 0")
    objects = [list_field(frame, "objects", where) for frame in frames]
    table = np.zeros((len(frames), max(1, *map(len, objects)), 5), np.float32)
    for index, detections in zip(indices, objects, strict=True):
        for slot, detection in enumerate(detections):
            table[index, slot] = _proposal(detection, f"{where}, frame {index}")
    return table


def _proposal(detection: Any, where: str) -> list[float]:
    mask = field(detection, "mask", where)
    size, counts, score = field(mask, "size", where), text_field(mask, "counts", where), detection.get("score", 1)
    try:
        height, width = map(int, size)
        if min(height, width) <= 0 or not 0 <= float(score) <= 1:
            raise ValueError
    except (TypeError, ValueError):
        raise malformed(where, "expected a mask's 'size' as [height, width], and a 'score' from 0 to 1") from None
    left, top, right, bottom = mask_box({"size": [height, width], "counts": counts})
    if right > 1:
        raise malformed(where, "a mask's 'counts' run past its 'size'")
    return [left, top, right, bottom, float(score) * (right > left)]
