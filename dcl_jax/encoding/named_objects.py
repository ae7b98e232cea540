"""Finds and tracks the objects that a user names.

The open-vocabulary detector is too slow for every frame, so it sees one key frame in each chunk. Between key frames,
an object is found by the model's own detector if that knows it, and is else followed by its pixels. Last, the
open-vocabulary detector looks at each track from close up, and says which name it has, if any.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image

from dcl_jax.data.picture import Picture
from dcl_jax.encoding.encoder import DetectedVideo, VideoEncoder
from dcl_jax.encoding.open_vocabulary import find_by_name
from dcl_jax.perception import scales
from dcl_jax.perception.boxes import box_centers, box_iou, box_overlap, box_sizes
from dcl_jax.perception.color_names import COLORS, SYNONYMS, color_name
from dcl_jax.perception.detections import MIN_SCORE, Detections
from dcl_jax.perception.following import follow
from dcl_jax.perception.identity import clarities
from dcl_jax.perception.occlusion import visibility
from dcl_jax.perception.tracking import NO_DETECTION

# The open-vocabulary detector's scores are low, and differ from name to name. So a score must be above the first of
# these, and above the second times the best score of its name.
_ON_KEY_FRAME, _FROM_CLOSE_UP, _IF_RECOGNISED = (0.1, 0.55), (0.08, 0.55), (0.03, 0.06)
_RECOGNISED = 0.72  # The clarity above which the model's own detector vouches for an object.
_SAME = 0.4  # The IoU of two boxes of one object.
_FOLLOWED = 1.0  # The score of a box that was followed. The detector's are lower.
_GRID, _CELL = 5, 160  # Close-ups are shown so many to a row, and so many pixels apart.
_LARGER, _WEAKER = 1.6, 0.2
_COLOR_CROPS = 16
_CONTEXT = 3.0  # A close-up is this many times as wide as its object.
_LOOKS = 96, 64  # The widths of a track's close-ups. A small object that is enlarged more is too blurred to be known.


class NamedObjects(NamedTuple):
    detected: DetectedVideo
    tracks: Int[np.ndarray, "N T"]
    names: Int[np.ndarray, " N"]  # Each track's, as an index.
    recognised: Bool[np.ndarray, " N"]  # The model's own detector found it.
    colors: list[str]  # By its pixels.


def find_named_objects(encoder: VideoEncoder, picture: Picture, names: Sequence[str]) -> NamedObjects:
    """The tracks of all that has one of these names."""
    colors, things = zip(*map(_without_color, names), strict=True)
    # A kind, such as "ball", is often recognised where "billiard ball" is not.
    kinds = [thing.split()[-1] for thing in things]
    queries = list(dict.fromkeys([*things, *kinds]))
    picture = _scaled(encoder, picture, queries)
    detected = encoder.detect_with(picture, _Proposer(encoder, queries))
    detections = detected.detections
    tracks = encoder.track(detections, encoder.attributes(detections, detected.frames), given=True)
    scores = _close_up_scores(picture, detections, tracks, queries)
    exact, broad = (scores[:, list(map(queries.index, part))] for part in (things, kinds))
    followed = np.mean(detections.scores[tracks] == _FOLLOWED, 1, where=tracks != NO_DETECTION) > 0.5
    recognised, either = ~followed & (clarities(tracks, detections) > _RECOGNISED), np.maximum(exact, broad)
    fits = _are_likely(either, *_FROM_CLOSE_UP) | recognised[:, None] & _are_likely(either, *_IF_RECOGNISED)
    members = [track[track != NO_DETECTION] for track in tracks]
    seen = np.array([color_name(detections.crops[rows[:: len(rows) // _COLOR_CROPS + 1]]) for rows in members], str)
    widths = np.array([np.median(box_sizes(detections.boxes[rows])[:, 0]) for rows in members])
    for column, score, color in zip(fits.T, either.T, colors, strict=True):
        if (usual := column & recognised).sum() > 2:  # A pocket, a logo or an elbow is unlike most that have the name.
            column &= (widths < _LARGER * np.median(widths[usual])) & (score > _WEAKER * np.median(score[usual]))
        column &= color is None or seen == color
    # A name with a colour says more than one without.
    chosen, kept = np.argmax(fits * (1 + exact + [color is not None for color in colors]), 1), fits.any(1)
    return NamedObjects(detected, tracks[kept], chosen[kept], recognised[kept], seen[kept].tolist())


def _without_color(name: str) -> tuple[str | None, str]:
    first, _, rest = name.partition(" ")
    color = SYNONYMS.get(first, first)
    return (color, rest) if color in COLORS and rest else (None, name)


def _are_likely(scores: Float[np.ndarray, "D names"], least: float, share: float) -> Bool[np.ndarray, "D names"]:
    return scores > np.maximum(least, share * scores.max(0, initial=0))


def _sightings(image: Image.Image, names: Sequence[str]) -> Float[np.ndarray, "D 4"]:
    boxes, scores = find_by_name(image, names)
    return boxes[_are_likely(scores, *_ON_KEY_FRAME).any(1)]


def _scaled(encoder: VideoEncoder, picture: Picture, names: Sequence[str]) -> Picture:
    """Never smaller than it is, since the open-vocabulary detector needs the detail."""
    if not encoder.config.any_camera:
        return picture
    (still,) = picture.clear_stills(1, (2 * picture.size[0], 2 * picture.size[1]))
    widths = box_sizes(_sightings(Image.fromarray(still), names))[:, 0] / 2
    size = scales.size_for_boxes(picture.size, widths) if len(widths) else encoder.scaled(picture).size
    return dataclasses.replace(picture, size=max(size, picture.size))


class _Proposer:
    """Gives each chunk's proposals, in turn. Its last frame is a key frame, as is the video's first."""

    def __init__(self, encoder: VideoEncoder, names: Sequence[str]) -> None:
        self._encoder, self._names = encoder, names
        self._last: tuple[Image.Image, list[np.ndarray]] | None = None  # A key frame, with the boxes to follow from it.

    def __call__(self, _: Int[np.ndarray, " t"], frames: UInt8[np.ndarray, "t H W 3"]) -> Float[np.ndarray, "t D 5"]:
        proposals, images = self._encoder.propose(frames), list(map(Image.fromarray, frames))
        start, boxes = self._last or (images[0], self._unknown(images[0], proposals[0]))
        paths = [follow([start, *images], box)[1:] for box in boxes]
        boxes = [path[-1] for path in paths if np.isfinite(path[-1]).all()]
        for box in self._unknown(images[-1], proposals[-1]):
            if not any(box_iou(box, other) > _SAME for other in boxes):
                paths.append(follow(images[::-1], box)[::-1])
                boxes.append(box)
        self._last = images[-1], boxes
        for path in paths:
            # A part of a followed object may look like an object, and two paths may follow one.
            shared = box_overlap(path[:, None], proposals[..., :4]) / (box_sizes(proposals[..., :4]).prod(-1) + 1e-6)
            proposals[shared > 0.6] = 0
            rows = np.nan_to_num(np.c_[path, _FOLLOWED * np.isfinite(path[:, 0])])
            proposals = np.concatenate([proposals, rows[:, None]], 1)
        return proposals

    def _unknown(self, image: Image.Image, proposals: Float[np.ndarray, "D 5"]) -> list[np.ndarray]:
        """The named objects in a key frame that the model's detector has missed."""
        known = proposals[proposals[:, 4] >= MIN_SCORE, :4]
        return [box for box in _sightings(image, self._names) if not (box_iou(box, known) > _SAME).any()]


def _close_up_scores(
    picture: Picture, detections: Detections, tracks: Int[np.ndarray, "N T"], names: Sequence[str]
) -> Float[np.ndarray, "N names"]:
    """The best score of a few close-ups of each track. Many are shown in one image, which costs no more than one."""
    clarity = detections.scores * visibility(detections, detections.size)
    parts = (np.array_split(np.repeat(track[track != NO_DETECTION], len(_LOOKS)), len(_LOOKS)) for track in tracks)
    picks = np.array([rows[clarity[rows].argmax()] for part in parts for rows in part], int)
    widths = np.resize(_LOOKS, len(picks))
    sides = _CONTEXT * box_sizes(detections.boxes[picks]).max(-1, keepdims=True)
    corners = box_centers(detections.boxes[picks]) - sides / 2
    sheets = [Image.new("RGB", (_GRID * _CELL,) * 2) for _ in range(0, len(picks), _GRID**2)]
    cells = _CELL * np.column_stack(np.divmod(np.arange(len(picks)) % _GRID**2, _GRID))
    for frame, (_, video) in enumerate(picture.chunks(1) if len(picks) else ()):
        for index in np.flatnonzero(detections.frames[picks] == frame):
            crop = Image.fromarray(video.frames[0]).crop((*corners[index], *corners[index] + sides[index]))
            sheets[index // _GRID**2].paste(
                crop.resize((widths[index],) * 2, Image.Resampling.BICUBIC), tuple(cells[index])
            )
    shown = (detections.boxes[picks] - np.tile(corners, 2)) * widths[:, None] / sides + np.tile(cells, 2)
    scores = np.zeros((len(picks), len(names)))
    for number, sheet in enumerate(sheets):
        (boxes, found), rows = find_by_name(sheet, names), slice(number * _GRID**2, (number + 1) * _GRID**2)
        scores[rows] = np.max((box_iou(shown[rows, None], boxes) > _SAME)[..., None] * found, 1, initial=0)
    return scores.reshape(len(tracks), len(_LOOKS), len(names)).max(1)
