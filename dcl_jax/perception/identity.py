"""Decides which of the linked tracks are objects, and which of them are the same object coming back."""

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse.csgraph import connected_components

from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.perception.camera_motion import steadied
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.occlusion import visibility
from dcl_jax.perception.tracking import NO_DETECTION

# A real object's clarity is at least these shares of the best track's, if it moves and if not.
_SURE_MOVING, _SURE_STILL, _BEST = 0.66, 0.77, (0.7, 0.9)
_STILL = 0.5  # Widths. A track that stays within so many may be a mark on the floor, or on the screen.
_FIXED, _SWAYED = (
    0.3,
    6.0,
)  # An overlay moves by under this share of the camera's motion, if that is over so many pixels.
_SAME_COLOR = 45  # Gray levels between two visits of one object, whose light may differ.


def clarities(tracks: Int[np.ndarray, "N T"], detections: Detections) -> Float[np.ndarray, " N"]:
    """The score that each track has in its clearer frames."""
    return np.array([np.quantile(detections.scores[track[track != NO_DETECTION]], 0.8) for track in tracks])


def without_overlays(tracks: Int[np.ndarray, "N T"], detections: Detections) -> Int[np.ndarray, "n T"]:
    """Drops what the detector doubts, above all if it never moves, and what stays put while the camera moves."""
    scores = clarities(tracks, detections)
    best = np.clip(scores.max(initial=0), *_BEST)

    def is_object(track: Int[np.ndarray, " T"], score: float) -> bool:
        seen, boxes = track != NO_DETECTION, detections.boxes[track]
        on_screen, on_floor = (
            np.ptp(np.quantile(box_centers(view[seen]), [0.05, 0.95], axis=0), axis=0).max()
            for view in (boxes, steadied(boxes[None], detections.camera_motion, detections.size)[0])
        )
        if on_floor > _SWAYED and on_screen < _FIXED * on_floor:
            return False
        moves = on_floor > _STILL * np.median(box_sizes(boxes[seen]).min(-1))
        return bool(score > best * (_SURE_MOVING if moves else _SURE_STILL))

    return tracks[np.array(list(map(is_object, tracks, scores)), bool)]


def with_returns_joined(
    tracks: Int[np.ndarray, "N T"], detections: Detections, attributes: Bool[np.ndarray, "D C"]
) -> Int[np.ndarray, "n T"]:
    """Joins the tracks of one shot that look the same, unless two that look so are ever seen together."""
    if not len(tracks):
        return tracks
    seen, weights, colors = tracks != NO_DETECTION, visibility(detections, detections.size), detections.colors

    def means(values: Float[np.ndarray, "D F"]) -> Float[np.ndarray, "N F"]:
        members = (track[shown] for track, shown in zip(tracks, seen, strict=True))
        return np.array([np.average(values[rows], 0, weights[rows] ** 2) for rows in members])

    first, last = seen.argmax(1), seen.shape[1] - seen[:, ::-1].argmax(1)
    concepts, shades = means(attributes) > 0.5, means(colors)
    shots = np.searchsorted(detections.shots[:, 1], first, "right")
    alike = (concepts[:, None] == concepts).all(-1) & (abs(shades[:, None] - shades).max(-1) < _SAME_COLOR)
    is_clear = clarities(tracks, detections) > _SURE_MOVING  # The looks of what the detector doubts tell nothing.
    alike &= (shots[:, None] == shots) & is_clear[:, None] & is_clear
    together = (first[:, None] < last) & (first < last[:, None]) & ~np.eye(len(tracks), dtype=bool)
    _, groups = connected_components(alike)
    same = groups[:, None] == groups
    leaders = np.where(same @ (same & together).any(1), np.arange(len(tracks)), same.argmax(1))
    return np.array([tracks[leaders == leader].max(0) for leader in np.unique(leaders)])
