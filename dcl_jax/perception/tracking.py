"""Links detections into tracks (eq. 1-3)."""

import dataclasses
from typing import Literal

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.optimize import linear_sum_assignment

from dcl_jax.perception.boxes import at_border, box_centers, box_iou, box_overlap, box_sizes
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.occlusion import clarity

NO_DETECTION = -1
_PATIENCE = 4  # Frames that a track may go unseen if it is young, or was last seen at the border.
_BRIEF_VISIT = 4  # Detections that suffice where the border or the video's ends explain a short track.
_ECHO = 0.5  # The share of the smaller box that two detections of one object have in common.
_BIRTH_SCORE = 0.4  # A weaker detection can continue a track, but not start one.
_REACH, _REACH_PER_FRAME = 0.5, 0.2  # How far an object may have moved, in its own size.
_DISTANCE_WEIGHT = 0.2  # Ranks the candidates that do not overlap at all.
_SAME_LOOKS = 0.72  # More than two attributes in three.
_UNKNOWN_LIKENESS = 2 / 3  # Stands for eq. 3 while no attribute is known.


@dataclasses.dataclass(frozen=True)
class TrackingConfig:
    linking: Literal["assignment", "greedy"] = "assignment"
    kalman: bool = False  # Compare detections with a track's predicted box, and not with its last one.
    iou_weight: float = 1.0  # Lambda 1.
    appearance_weight: float = 1.8  # Lambda 2.
    birth_cost: float = 0.8  # A link's IoU and appearance terms must beat this, or the detection starts a new track.
    min_detections: int = 10


class _Kalman:
    """A constant-velocity filter. The four edges have the same noise, and so share one covariance."""

    def __init__(self, box: Float[np.ndarray, " 4"]) -> None:
        self.state, self.covariance = np.stack([box, np.zeros(4)]), np.diag([1.0, 25.0])

    def update(self, box: Float[np.ndarray, " 4"], frames: int) -> None:
        motion = np.array([[1.0, frames], [0.0, 1.0]])
        state, covariance = motion @ self.state, motion @ self.covariance @ motion.T + frames * np.diag([0.5, 0.5])
        gain = covariance[:, :1] / (covariance[0, 0] + 1)
        self.state, self.covariance = state + gain * (box - state[0]), covariance - gain * covariance[0]

    def predict(self, frames: int) -> Float[np.ndarray, " 4"]:
        return self.state[0] + np.tile(box_centers(self.state[1]), 2) * min(frames, 2 * _PATIENCE)


@dataclasses.dataclass
class _Track:
    members: list[int]
    votes: Float[np.ndarray, " C"]  # For each concept, how many members have it, weighted by their clarity.
    kalman: _Kalman


def link(
    detections: Detections,
    attributes: Bool[np.ndarray, "D C"] | None,
    config: TrackingConfig,
    size: Float[np.ndarray, " 2"],
) -> Int[np.ndarray, "N T"]:
    """Gives each track's detection in each frame, in order of first appearance. With attributes, eq. 2; else eq. 1."""
    frames, boxes, length = detections.frames, detections.boxes, int(detections.length)
    looks = np.zeros((len(frames), 0)) if attributes is None else attributes / attributes[:1].sum()
    trust = clarity(detections, size)
    leaving = np.any(at_border(boxes, size), axis=-1)
    starts = np.searchsorted(frames, np.arange(length + 1))
    tracks: list[_Track] = []
    alive: list[_Track] = []

    def may_return(track: _Track, frame: int) -> bool:
        """An object cannot vanish in mid-image, so it is awaited for as long as it stays hidden."""
        last = track.members[-1]
        return frame - frames[last] <= _PATIENCE or (len(track.members) >= config.min_detections and not leaving[last])

    for frame in range(length):
        alive = [track for track in alive if may_return(track, frame)]
        new = np.arange(starts[frame], starts[frame + 1])
        pairs = []
        if alive and len(new):
            scores = _connection_scores(alive, detections, new, looks[new], trust[new], config)
            pairs = _greedy(scores) if config.linking == "greedy" else _optimal(scores)
        for row, column in pairs:
            track, index = alive[row], new[column]
            if config.kalman:
                track.kalman.update(boxes[index], frame - frames[track.members[-1]])
            track.members.append(index)
            track.votes = track.votes + trust[index] * looks[index]
        for index in np.delete(new, [column for _, column in pairs]):
            if detections.scores[index] >= _BIRTH_SCORE:
                tracks.append(_Track([index], trust[index] * looks[index], _Kalman(boxes[index])))
                alive.append(tracks[-1])

    if attributes is not None:
        tracks = _join_fragments(tracks, detections, leaving)
    kept = _objects([track.members for track in tracks], detections, leaving, config)
    table = np.full((len(kept), length), NO_DETECTION)
    for row, members in enumerate(kept):
        table[row, frames[members]] = members
    return table


def _objects(
    tracks: list[list[int]], detections: Detections, leaving: Bool[np.ndarray, " D"], config: TrackingConfig
) -> list[list[int]]:
    """The tracks that are long enough, or that are brief visits."""
    frames, boxes, length = detections.frames, detections.boxes, int(detections.length)
    sure = detections.scores >= _BIRTH_SCORE
    lasts = [sure[members].sum() >= min(config.min_detections, length) for members in tracks]
    lasting = np.array([index for members, long in zip(tracks, lasts, strict=True) if long for index in members], int)

    def is_echo(index: int) -> bool:
        return _echoes(boxes[index], boxes[lasting[frames[lasting] == frames[index]]])

    def is_visit(members: list[int]) -> bool:
        first, last = members[0], members[-1]
        comes_and_goes = (leaving[first] or frames[first] == 0) and (leaving[last] or frames[last] == length - 1)
        return bool(comes_and_goes) and sum(sure[own] and not is_echo(own) for own in members) >= _BRIEF_VISIT

    return [members for members, long in zip(tracks, lasts, strict=True) if long or is_visit(members)]


def _echoes(box: Float[np.ndarray, " 4"], others: Float[np.ndarray, "*D 4"]) -> bool:
    """An object that the border cuts can be detected twice, in parts."""
    smaller = np.minimum(box_sizes(box).prod(-1), box_sizes(others).prod(-1))
    return bool(np.any(box_overlap(box, others) > _ECHO * smaller))


def _join_fragments(tracks: list[_Track], detections: Detections, leaving: Bool[np.ndarray, " D"]) -> list[_Track]:
    """Joins a track to an earlier one that looks the same, and is not seen elsewhere meanwhile."""
    frames, boxes = detections.frames, detections.boxes

    def likeness(one: _Track, other: _Track) -> float:
        return float(np.minimum(one.votes / one.votes.sum(), other.votes / other.votes.sum()).sum())

    def continues(earlier: _Track, later: _Track) -> bool:
        _, mine, theirs = np.intersect1d(frames[earlier.members], frames[later.members], return_indices=True)
        apart = box_iou(boxes[earlier.members][mine], boxes[later.members][theirs]) < 0.3
        first = later.members[0]
        before = earlier.members[np.searchsorted(frames[earlier.members], frames[first], "right") - 1]
        was_just_seen = frames[first] - frames[before] <= _PATIENCE
        if leaving[first] or frames[first] == 0:  # A new object, unless it takes the earlier one's place.
            follows = was_just_seen and _echoes(boxes[first], boxes[before])
        else:
            follows = was_just_seen or not leaving[before]
        return bool(follows) and apart.sum() <= _PATIENCE and likeness(earlier, later) > _SAME_LOOKS

    joined: list[_Track] = []
    for track in tracks:
        if not (candidates := [earlier for earlier in joined if continues(earlier, track)]):
            joined.append(track)
            continue
        earlier = max(candidates, key=lambda candidate: likeness(candidate, track))
        by_frame = {frames[index]: index for index in track.members + earlier.members}
        earlier.members, earlier.votes = sorted(by_frame.values()), earlier.votes + track.votes
    return joined


def _connection_scores(
    tracks: list[_Track],
    detections: Detections,
    new: Int[np.ndarray, " d"],
    looks: Float[np.ndarray, "d C"],
    trust: Float[np.ndarray, " d"],
    config: TrackingConfig,
) -> Float[np.ndarray, "N d"]:
    """Eq. 2 for each track and new detection, or 0 where the two cannot be one object."""
    last = np.array([track.members[-1] for track in tracks])
    counts = np.array([len(track.members) for track in tracks])
    gaps = detections.frames[new[0]] - detections.frames[last]
    expected, boxes = detections.boxes[last], detections.boxes[new]
    if config.kalman:
        expected = np.stack([track.kalman.predict(gap) for track, gap in zip(tracks, gaps, strict=True)])
    overlap = box_iou(expected[:, None], boxes)
    scale = np.maximum(box_sizes(expected).max(-1, keepdims=True), box_sizes(boxes).max(-1))
    distance = np.linalg.norm(box_centers(expected)[:, None] - box_centers(boxes), axis=-1) / scale
    likeness = np.full_like(overlap, _UNKNOWN_LIKENESS)
    if looks.shape[1]:
        votes = np.stack([track.votes for track in tracks])
        agreement = votes @ (looks > 0).T / votes.sum(1, keepdims=True)  # Eq. 3.
        likeness += (agreement - likeness) * trust * np.minimum(votes.sum(1, keepdims=True), 1)
    evidence = config.iou_weight * overlap + config.appearance_weight * likeness - _DISTANCE_WEIGHT * distance
    possible = (distance < _REACH + _REACH_PER_FRAME * gaps[:, None]) & (
        (evidence > config.birth_cost) | (overlap > 0.25)
    )
    # A young track may be a duplicate, and must not take an old one's detections.
    confidence = detections.scores[last] * 0.5 + np.minimum(counts / config.min_detections, 1)
    return possible * (confidence[:, None] + detections.scores[new] + evidence)


def _optimal(scores: Float[np.ndarray, "N d"]) -> list[tuple[int, int]]:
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
