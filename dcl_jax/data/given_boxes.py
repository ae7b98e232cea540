"""Fits a file's boxes to their video, as proposals and, where they have ids, as tracks."""

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dcl_jax.data.box_files import Box, BoxFile
from dcl_jax.data.proposals import MAX_PER_FRAME
from dcl_visa.errors import InputError
from dcl_visa.io.decoding import Size
from dcl_visa.io.problems import malformed

_MAX_GAP = 0.17  # Seconds between labelled frames, over which the tracker still links boxes that have no ids.


class GivenBoxes(NamedTuple):
    proposals: Float[np.ndarray, "T D 5"]  # As `read_proposals` gives them.
    ids: list[int]  # Of the track in each of the D slots, if the boxes have ids.


def fit_boxes(file: BoxFile, name: str, size: Size, seconds: float, count: int) -> GivenBoxes:
    """Checks the boxes against their video.

    Args:
        file: From `read_box_file`.
        name: Its path, for messages.
        size: The video's, as a player shows it.
        seconds: Its duration.
        count: Its frames.

    Returns:
        The boxes of every frame. A track is interpolated over frames that were not labelled at all.
    """
    table, ids = labelled_boxes(file, name, size, count)
    first = _first_frame(file, count)
    labelled = np.array(sorted(frame - first for frame in file.frames if 0 <= frame - first < count))
    gap = np.median(np.diff(labelled, append=count))
    if not ids and len(labelled) < count and gap > max(_MAX_GAP * count / seconds, 1):
        raise InputError(f"{name} has boxes in too few frames to link them. Give track ids, or label every frame.")
    for start, end in itertools.pairwise(labelled) if ids else ():
        both = (table[[start, end], :, 4] > 0).all(0)
        table[start : end + 1, both] = np.linspace(table[start, both], table[end, both], end - start + 1)
    return GivenBoxes(table, ids)


def _first_frame(file: BoxFile, count: int) -> int:
    """Frames count from 0, unless the numbers fit the video only if they count from 1."""
    return int(min(file.frames) > 0 and max(file.frames) == count) if file.first is None else file.first


def labelled_boxes(file: BoxFile, name: str, size: Size, count: int) -> GivenBoxes:
    """As `fit_boxes`, but a frame that was not labelled has no box, and any number of frames will do."""
    if not file.boxes:
        raise InputError(f"{name} has no box. Give a file with some.")
    first = _first_frame(file, count)
    are_fractions = max(max(box.corners) for box in file.boxes) <= 2  # No object is that small in pixels.
    ids = sorted({box.track for box in file.boxes if box.track is not None})
    most = len(ids) or max(Counter(box.frame for box in file.boxes).values())
    if most > MAX_PER_FRAME:
        what = "tracks" if ids else "boxes in a frame"
        raise InputError(f"{name} has {most} {what}, over the limit of {MAX_PER_FRAME}. Keep fewer.")

    table, filled = np.zeros((count, most, 5), np.float32), np.zeros((count, most), bool)
    for box in file.boxes:
        corners = np.array(box.corners) / np.tile((1, 1) if are_fractions else box.size or size, 2)
        if cause := _fault(box, corners, range(first, first + count), bool(ids), size):
            raise malformed(box.where, cause)
        slot = filled[box.frame - first].argmin() if box.track is None else ids.index(box.track)
        if filled[box.frame - first, slot]:
            raise malformed(box.where, f"the track {box.track} has two boxes in frame {box.frame}")
        # A track is someone's decision, which no score overrules.
        table[box.frame - first, slot], filled[box.frame - first, slot] = (*corners, 1 if ids else box.score), True
    return GivenBoxes(table, ids)


def _fault(box: Box, corners: Float[np.ndarray, " 4"], frames: range, has_ids: bool, size: Size) -> str:
    faults = {
        f"frame {box.frame} is not in the video, whose frames are {frames[0]} to {frames[-1]}": box.frame not in frames,
        "the box has no width or no height": (corners[2:] <= corners[:2]).any(),
        # Trackers follow an object a little past the edge.
        "the box is far outside the video's {}x{} pixels".format(*size): min(corners[2:]) < -0.2
        or max(corners[:2]) > 1.2,
        f"the score {box.score:g} is not between 0 and 1": not 0 <= box.score <= 1,
        "the box has no track id, and others have": has_ids and box.track is None,
    }
    return next((cause for cause, holds in faults.items() if holds), "")
