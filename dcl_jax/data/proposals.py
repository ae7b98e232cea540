"""CLEVRER's proposals: a run-length mask for each detection. Their attribute guesses are labels, so none is read."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from pycocotools import mask as coco

from dcl_jax.data.layout import video_number
from dcl_visa.errors import InputError
from dcl_visa.io.fields import field, integer, integer_field, list_field, malformed, number, text_field
from dcl_visa.io.files import PathLike, read_json
from dcl_visa.io.playback import MAX_SIDE

MAX_PER_FRAME = 100


def encode_mask(mask: Bool[np.ndarray, "H W"]) -> dict[str, Any]:
    encoded = coco.encode(np.asfortranarray(mask).view(np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode()}


def mask_box(mask: dict[str, Any]) -> list[float]:
    """Gives left, top, right and bottom, as fractions of the image."""
    height, width = mask["size"]
    left, top, across, down = coco.toBbox(mask).tolist()
    return [left / width, top / height, (left + across) / width, (top + down) / height]


def read_proposals(path: PathLike, video: str) -> Float[np.ndarray, "T D 5"]:
    document = read_json(path)
    proposals, named = parse_proposals(document, str(path)), str(document.get("video_filename"))
    if len({video_number(video), video_number(named)} - {None}) > 1:
        raise InputError(f"{path} holds the proposals of {named}, not of {video}. Give that video's own.")
    return proposals


def parse_proposals(document: Any, where: str) -> Float[np.ndarray, "T D 5"]:
    """Gives each mask's box and score. Padding has the score 0."""
    frames = list_field(document, "frames", where)
    indices = [integer_field(frame, "frame_index", where) for frame in frames]
    first = min(indices, default=None)
    if first not in (0, 1) or sorted(indices) != list(range(first, first + len(frames))):
        raise malformed(where, "expected one entry in 'frames' for each frame, numbered from 0 or 1")
    objects = [list_field(frame, "objects", where) for frame in frames]
    if (most := max(map(len, objects))) > MAX_PER_FRAME:
        raise InputError(f"{where} has {most} masks in a frame, over the limit of {MAX_PER_FRAME}. Keep the best.")
    table = np.zeros((len(frames), max(1, *map(len, objects)), 5), np.float32)
    for index, detections in zip(indices, objects, strict=True):
        for slot, detection in enumerate(detections):
            table[index - first, slot] = _proposal(detection, f"{where}, frame {index}")
    return table


def _proposal(detection: Any, where: str) -> list[float]:
    mask = field(detection, "mask", where)
    size, counts = (
        [integer(side, "size", where) for side in list_field(mask, "size", where)],
        text_field(mask, "counts", where),
    )
    score = number(detection.get("score", 1), "score", where)
    if len(size) != 2 or not all(0 < side <= MAX_SIDE for side in size) or not 0 <= score <= 1:
        raise malformed(where, "expected a mask's 'size' as [height, width], and a 'score' from 0 to 1")
    if _pixels(counts) != size[0] * size[1]:
        raise malformed(where, "a mask's 'counts' do not add up to its 'size'")
    left, top, right, bottom = mask_box({"size": size, "counts": counts})
    return [left, top, right, bottom, score * (right > left)]


def _pixels(counts: str) -> int | None:
    """The sum of the runs, if the string is well formed. pycocotools checks nothing."""
    runs: list[int] = []
    value = shift = 0
    for byte in counts.encode():
        if not 0 <= (code := byte - 48) < 64 or shift > 30:
            return None
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:  # The last five bits of a signed number. From the fourth on, it is a change of the run.
            runs.append(value - (code >> 4 << shift) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return None if shift or min(runs) < 0 else sum(runs)
