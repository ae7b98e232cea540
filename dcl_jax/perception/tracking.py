"""Links detections into tracks (eq. 1-3).

Frame by frame, `_connection_scores` rates each live track against each new detection, and an assignment links them.
The rest is not in the paper: when a track starts and ends, which fragments are one object, and which tracks are noise.
"""

import dataclasses
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from dcl_jax.perception.boxes import at_border, box_centers, box_iou, box_overlap, box_sizes
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.occlusion import visibility

NO_DETECTION = -1
_MAX_AGE = 4  # Frames that a track may go unseen if it is young, or was last seen at the border.
_MIN_PASSING = 4  # Detections that suffice where the border or the video's ends explain a short track.
_DUPLICATE_OVERLAP = 0.5  # The share of the smaller box that two detections of one object have in common.
_BIRTH_SCORE = 0.4  # A weaker detection can continue a track, but not start one.
_GATE, _GATE_PER_FRAME = 0.5, 0.2  # How far an object may have moved, as a multiple of its size.
_DISTANCE_WEIGHT = 0.2  # Ranks the candidates that do not overlap at all.
_MIN_SIMILARITY = 0.72  # Fragments of one object share more than two attributes in three.
_PRIOR_SIMILARITY = 2 / 3  # Stands for eq. 3 while no attribute is known.
# With any camera, objects may be fast:
_SURE_SCORE = 0.5  # A weaker detection may be a shadow. It starts no track, and is linked only nearby.
_MAX_SPEED = 2.5  # Widths between two distinct frames.
_RECENT = 3.6  # Frames. A track that has been unseen for longer is hidden, and stays near.
_COLOR_UNIT = 100  # A difference of so many gray levels takes 1 from a link's score.


@dataclasses.dataclass(frozen=True)
class TrackingConfig:
    """How detections are linked."""

    linking: Literal["assignment", "greedy"] = "assignment"
    kalman: bool = False  # Compare detections with a track's predicted box, and not with its last one.
    iou_weight: float = 1.0  # Lambda 1 in eq. 1 and 2.
    appearance_weight: float = 1.8  # Lambda 2 in eq. 2.
    birth_cost: float = 0.8  # A link's IoU and appearance terms must beat this, or the detection starts a new track.
    min_detections: int = 10  # A shorter track is noise, unless its object only passes through.


class _Kalman:
    """A constant-velocity filter. The four edges have the same noise, and so share one covariance."""

    def __init__(self, box: Float[np.ndarray, " 4"]) -> None:
        self.state, self.covariance = np.stack([box, np.zeros(4)]), np.diag([1.0, 25.0])

    def update(self, box: Float[np.ndarray, " 4"], frames: float) -> None:
        motion = np.array([[1.0, frames], [0.0, 1.0]])
        state, covariance = motion @ self.state, motion @ self.covariance @ motion.T + frames * np.diag([0.5, 0.5])
        gain = covariance[:, :1] / (covariance[0, 0] + 1)
        self.state, self.covariance = state + gain * (box - state[0]), covariance - gain * covariance[0]

    def predict(self, frames: float) -> Float[np.ndarray, " 4"]:
        return self.state[0] + np.tile(box_centers(self.state[1]), 2) * min(frames, 2 * _MAX_AGE)


@dataclasses.dataclass
class _Track:
    members: list[int]
    histogram: Float[np.ndarray, " C"]  # For each concept, how many members have it, weighted by their visibility.
    kalman: _Kalman
    velocity: Float[np.ndarray, " 2"] = dataclasses.field(default_factory=lambda: np.zeros(2))  # Pixels a frame.


def link(
    detections: Detections,
    attributes: Bool[np.ndarray, "D C"] | None,
    config: TrackingConfig,
    size: Float[np.ndarray, " 2"],
    any_camera: bool = False,
) -> Int[np.ndarray, "N T"]:
    """Links one video's detections into tracks, none of which spans a cut.

    Args:
        detections: The boxes of every frame.
        attributes: Each detection's concepts, one for each attribute, to link by eq. 2. With None, eq. 1 is used.
        config: The equations' weights, and the way of matching.
        size: The image's width and height.
        any_camera: Objects may move by more than their width in a frame. Their velocity and mean colour then count.

    Returns:
        Each track's row of `detections` in each frame, or NO_DETECTION. Tracks are in order of first appearance.
    """
    tables, colors = [], detections.colors if any_camera else None
    for start, stop in detections.shots.tolist():
        first, shot = detections.of_shot(start, stop)
        rows = slice(first, first + len(shot.frames))
        concepts, shades = (None if part is None else part[rows] for part in (attributes, colors))
        table = _link_shot(shot, concepts, shades, config, size)
        table[table != NO_DETECTION] += first
        tables.append(np.pad(table, ((0, 0), (start, detections.length - stop)), constant_values=NO_DETECTION))
    return np.concatenate(tables)


def _link_shot(
    detections: Detections,
    attributes: Bool[np.ndarray, "D C"] | None,
    colors: Float[np.ndarray, "D 3"] | None,
    config: TrackingConfig,
    size: Float[np.ndarray, " 2"],
) -> Int[np.ndarray, "N T"]:
    frames, boxes, length = detections.frames, detections.boxes, int(detections.length)
    concepts = np.zeros((len(frames), 0)) if attributes is None else attributes / attributes[:1].sum()
    weights = visibility(detections, size)
    on_border = np.any(at_border(boxes, size), axis=-1)
    starts = np.searchsorted(frames, np.arange(length + 1))
    tracks: list[_Track] = []
    alive: list[_Track] = []

    def may_return(track: _Track, frame: int) -> bool:
        """An object cannot vanish in mid-image, so its track lives for as long as it stays hidden."""
        last = track.members[-1]
        return frame - frames[last] <= _MAX_AGE or (len(track.members) >= config.min_detections and not on_border[last])

    for frame in range(length):
        alive = [track for track in alive if may_return(track, frame)]
        new = np.arange(starts[frame], starts[frame + 1])
        pairs = []
        if alive and len(new):
            scores = _connection_scores(alive, detections, new, concepts[new], weights, colors, config)
            pairs = _greedy(scores) if config.linking == "greedy" else _hungarian(scores)
        for row, column in pairs:
            track, index = alive[row], new[column]
            if config.kalman:
                track.kalman.update(boxes[index], detections.times[index] - detections.times[track.members[-1]])
            if colors is not None and (gap := detections.times[index] - detections.times[last := track.members[-1]]):
                track.velocity = (step := box_centers(boxes[index] - boxes[last])) / gap
                if gap < _RECENT:  # A fast object may be clear of the border in its first and last frames.
                    ends = np.array([boxes[last] - np.tile(step, 2), boxes[index] + np.tile(step, 2)])
                    on_border[[last, index]] |= at_border(ends, size).any(-1)
            track.members.append(index)
            track.histogram = track.histogram + weights[index] * concepts[index]
        for index in np.delete(new, [column for _, column in pairs]):
            if detections.scores[index] >= (_BIRTH_SCORE if colors is None else _SURE_SCORE):
                tracks.append(_Track([index], weights[index] * concepts[index], _Kalman(boxes[index])))
                alive.append(tracks[-1])

    if attributes is not None:
        tracks = _join_fragments(tracks, detections, on_border, colors)
    kept = _drop_false_tracks([track.members for track in tracks], detections, on_border, config)
    table = np.full((len(kept), length), NO_DETECTION)
    for row, members in enumerate(kept):
        table[row, frames[members]] = members
    return table


def _drop_false_tracks(
    tracks: list[list[int]], detections: Detections, on_border: Bool[np.ndarray, " D"], config: TrackingConfig
) -> list[list[int]]:
    """The tracks that are long enough, or whose object only passes through."""
    frames, boxes, length = detections.frames, detections.boxes, int(detections.length)
    confident = detections.scores >= _BIRTH_SCORE
    are_long = [confident[members].sum() >= min(config.min_detections, length) for members in tracks]
    in_long_tracks = np.array(
        [index for members, long in zip(tracks, are_long, strict=True) if long for index in members], int
    )

    def is_duplicate(index: int) -> bool:
        return _duplicates(boxes[index], boxes[in_long_tracks[frames[in_long_tracks] == frames[index]]])

    def passes_through(members: list[int]) -> bool:
        first, last = members[0], members[-1]
        comes_and_goes = (on_border[first] or frames[first] == 0) and (on_border[last] or frames[last] == length - 1)
        return bool(comes_and_goes) and sum(confident[row] and not is_duplicate(row) for row in members) >= _MIN_PASSING

    return [members for members, long in zip(tracks, are_long, strict=True) if long or passes_through(members)]


def _duplicates(box: Float[np.ndarray, " 4"], others: Float[np.ndarray, "*D 4"]) -> bool:
    """An object that the border cuts can be detected twice, in parts."""
    smaller = np.minimum(box_sizes(box).prod(-1), box_sizes(others).prod(-1))
    return bool(np.any(box_overlap(box, others) > _DUPLICATE_OVERLAP * smaller))


def _join_fragments(
    tracks: list[_Track],
    detections: Detections,
    on_border: Bool[np.ndarray, " D"],
    colors: Float[np.ndarray, "D 3"] | None,
) -> list[_Track]:
    """Joins a track to an earlier one that has the same attributes, and is not seen elsewhere meanwhile."""
    frames, boxes = detections.frames, detections.boxes

    def similarity(one: _Track, other: _Track) -> float:
        return float(np.minimum(one.histogram / one.histogram.sum(), other.histogram / other.histogram.sum()).sum())

    def continues(earlier: _Track, later: _Track) -> bool:
        _, mine, theirs = np.intersect1d(frames[earlier.members], frames[later.members], return_indices=True)
        apart = box_iou(boxes[earlier.members][mine], boxes[later.members][theirs]) < 0.3
        first = later.members[0]
        before = earlier.members[np.searchsorted(frames[earlier.members], frames[first], "right") - 1]
        was_just_seen = frames[first] - frames[before] <= _MAX_AGE
        if on_border[first] or frames[first] == 0:  # A new object, unless it takes the earlier one's place.
            follows = was_just_seen and _duplicates(boxes[first], boxes[before])
        else:
            follows = was_just_seen or not on_border[before]
            if (
                colors is not None
                and before == earlier.members[-1]
                and 0 < (gap := frames[first] - frames[before]) <= _MAX_AGE
            ):
                # A hard hit blurs an object, and with it its attributes.
                way = np.linalg.norm(box_centers(boxes[first] - boxes[before])) / box_sizes(boxes[before]).max()
                shift = np.median(colors[earlier.members], 0) - np.median(colors[later.members], 0)
                if way < _MAX_SPEED * gap and abs(shift).max() < _COLOR_UNIT / 3:
                    return True
        return bool(follows) and apart.sum() <= _MAX_AGE and similarity(earlier, later) > _MIN_SIMILARITY

    joined: list[_Track] = []
    for track in tracks:
        if not (candidates := [earlier for earlier in joined if continues(earlier, track)]):
            joined.append(track)
            continue
        earlier = max(candidates, key=lambda candidate: similarity(candidate, track))
        by_frame = {frames[index]: index for index in track.members + earlier.members}
        earlier.members, earlier.histogram = sorted(by_frame.values()), earlier.histogram + track.histogram
    return joined


def _connection_scores(
    tracks: list[_Track],
    detections: Detections,
    new: Int[np.ndarray, " d"],
    concepts: Float[np.ndarray, "d C"],
    weights: Float[np.ndarray, " D"],
    colors: Float[np.ndarray, "D 3"] | None,
    config: TrackingConfig,
) -> Float[np.ndarray, "N d"]:
    """Eq. 2, or without concepts eq. 1, for each track and new detection. It is 0 where they cannot be one object."""
    last = np.array([track.members[-1] for track in tracks])
    counts = np.array([len(track.members) for track in tracks])
    gaps = detections.times[new[0]] - detections.times[last]
    expected, boxes = detections.boxes[last], detections.boxes[new]
    if config.kalman:
        expected = np.stack([track.kalman.predict(gap) for track, gap in zip(tracks, gaps, strict=True)])
    overlap = box_iou(expected[:, None], boxes)
    scale = np.maximum(box_sizes(expected).max(-1, keepdims=True), box_sizes(boxes).max(-1))
    offsets, reach, unlike = (
        box_centers(boxes) - box_centers(expected)[:, None],
        _GATE + _GATE_PER_FRAME * gaps[:, None],
        0,
    )
    if colors is not None:
        # A hit may stop an object anywhere on its way, so the distance is from between its end and the nearest point.
        ways = np.stack([track.velocity for track in tracks]) * gaps.clip(max=_RECENT)[:, None] * (not config.kalman)
        shares = (np.einsum("ndx,nx->nd", offsets, ways) / (np.sum(ways**2, 1, keepdims=True) + 1e-6)).clip(0, 1)
        offsets -= (1 + shares[..., None]) / 2 * ways[:, None]
        overlap = np.maximum(overlap, box_iou((expected + np.tile(ways, 2))[:, None], boxes))
        are_sure = np.minimum(detections.scores[last, None], detections.scores[new]) >= _SURE_SCORE
        reach = np.where(((gaps > 0) & (gaps < _RECENT))[:, None] & are_sure, _MAX_SPEED, reach)
        unlike = (
            abs(colors[last, None] - colors[new]).max(-1) / _COLOR_UNIT * np.minimum(weights[last, None], weights[new])
        )
    distance = np.linalg.norm(offsets, axis=-1) / scale
    similarity = np.full_like(overlap, _PRIOR_SIMILARITY)
    if concepts.shape[1]:
        histogram = np.stack([track.histogram for track in tracks])
        agreement = histogram @ (concepts > 0).T / histogram.sum(1, keepdims=True)  # Eq. 3, weighted by visibility.
        similarity += (agreement - similarity) * weights[new] * np.minimum(histogram.sum(1, keepdims=True), 1)
    affinity = (
        config.iou_weight * overlap + config.appearance_weight * similarity - _DISTANCE_WEIGHT * distance - unlike
    )
    in_gate = distance < reach
    possible = in_gate & ((affinity > config.birth_cost) | (overlap > 0.25))
    # A young track may be a duplicate, and must not take an old one's detections.
    confidence = detections.scores[last] * 0.5 + np.minimum(counts / config.min_detections, 1)
    return possible * (confidence[:, None] + detections.scores[new] + affinity)


def _hungarian(scores: Float[np.ndarray, "N d"]) -> list[tuple[int, int]]:
    pairs = zip(*linear_sum_assignment(scores, maximize=True), strict=True)
    return [pair for pair in pairs if scores[pair] > 0]


def _greedy(scores: Float[np.ndarray, "N d"]) -> list[tuple[int, int]]:
    """Each track in turn takes the best detection that is left."""
    scores, pairs = scores.copy(), []
    for row in range(len(scores)):
        if scores[row].max() > 0:
            pairs.append((row, int(scores[row].argmax())))
            scores[:, pairs[-1][1]] = 0
    return pairs
