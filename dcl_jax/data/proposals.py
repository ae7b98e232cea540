"""CLEVRER's proposals: a run-length mask for each detection. Their attribute guesses are labels, so none is read."""

from typing import Annotated, Any

import numpy as np
from jaxtyping import Bool, Float
from pycocotools import mask as coco
from pydantic import BaseModel, Field, model_validator

from dcl_jax.data.layout import video_number
from dcl_visa.errors import InputError
from dcl_visa.io.decoding import MAX_SIDE
from dcl_visa.io.files import PathLike, read_json
from dcl_visa.io.problems import malformed
from dcl_visa.io.schema import Integer, Number, Text, validate

MAX_PER_FRAME = 100


class _Mask(BaseModel):
    size: Annotated[list[Annotated[Integer, Field(gt=0, le=MAX_SIDE)]], Field(min_length=2, max_length=2)]
    counts: Text

    @model_validator(mode="after")
    def _check_counts(self) -> "_Mask":
        if _count_pixels(self.counts) != self.size[0] * self.size[1]:
            raise ValueError("a mask's 'counts' do not add up to its 'size'")
        return self


class _Proposal(BaseModel):
    mask: _Mask
    score: Annotated[Number, Field(ge=0, le=1)] = 1.0


class _Frame(BaseModel):
    frame_index: Integer
    objects: list[_Proposal]


class _ProposalFile(BaseModel):
    frames: list[_Frame]


def encode_mask(mask: Bool[np.ndarray, "H W"]) -> dict[str, Any]:
    """The mask in COCO's run-length form."""
    encoded = coco.encode(np.asfortranarray(mask).view(np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode()}


def mask_box(mask: dict[str, Any]) -> list[float]:
    """Gives left, top, right and bottom, as fractions of the image."""
    height, width = mask["size"]
    left, top, across, down = coco.toBbox(mask).tolist()
    return [left / width, top / height, (left + across) / width, (top + down) / height]


def read_proposals(path: PathLike, video: str) -> Float[np.ndarray, "T D 5"]:
    """Reads one of CLEVRER's `proposal_*.json`.

    Args:
        path: The file.
        video: The name of the video that it should describe.

    Returns:
        Each mask's left, top, right and bottom, as fractions of the image, and its score. Padding has the score 0.
    """
    document = read_json(path)
    proposals, named = parse_proposals(document, str(path)), str(document.get("video_filename"))
    if len({video_number(video), video_number(named)} - {None}) > 1:
        raise InputError(f"{path} holds the proposals of {named}, not of {video}. Give that video's.")
    return proposals


def parse_proposals(document: Any, where: str) -> Float[np.ndarray, "T D 5"]:
    """As `read_proposals`, from the file's JSON value. `where` names the file in messages."""
    frames = sorted(validate(_ProposalFile, document, where).frames, key=lambda frame: frame.frame_index)
    if not frames or not any(
        [frame.frame_index for frame in frames] == list(range(first, first + len(frames))) for first in (0, 1)
    ):
        raise malformed(where, "expected one entry in 'frames' for each frame, numbered from 0 or 1")
    if (most := max(len(frame.objects) for frame in frames)) > MAX_PER_FRAME:
        raise InputError(f"{where} has {most} masks in a frame, over the limit of {MAX_PER_FRAME}. Keep the best.")
    table = np.zeros((len(frames), max(most, 1), 5), np.float32)
    for rows, frame in zip(table, frames, strict=True):
        for slot, proposal in enumerate(frame.objects):
            left, top, right, bottom = mask_box(vars(proposal.mask))
            rows[slot] = left, top, right, bottom, proposal.score * (right > left)
    return table


def _count_pixels(counts: str) -> int | None:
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
