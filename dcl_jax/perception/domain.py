"""Detects domain shift: whether a video is unlike those that the detector was trained on.

A few of a video's frames, with their detections, give its `appearance`. A `Domain` holds the mean and the spread of
that over a training set, so each model is judged by its own floors and its own detector. The background alone is too
little, since asphalt has the colour of CLEVRER's floor. So five signs of things that the detector does not know count
as well, and all the evidence adds up to one distance.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, UInt8

from dcl_jax.perception.boxes import box_sizes
from dcl_jax.perception.detections import Detections, shrink

_GRID = 4
_CHANNELS = (  # Of `_background`: the cause to name, and a spread above what codecs change.
    ("its background is brighter or darker", 8.0),
    ("its background has other colours", 3.0),
    ("its background has other colours", 3.0),
    ("its background has another texture", 0.5),
)
_BACKGROUND_LIMIT = 1.5  # In spreads, as a root mean square.
_EXPOSURE = 12  # Gray levels. A change of the whole picture's brightness by this much counts for nothing.
_SIGNS = (  # The same for `_signs`.
    ("the detector does not recognise its objects", 0.05),
    ("it has edges that belong to no detected object", 0.007),
    ("things move in it that are not detected", 0.005),
    ("it is in black and white", 0.2),
    ("its picture is so narrow that its objects get stretched", 0.03),
)
_SIGN_LIMIT = 3.0  # In spreads above the mean.
_SIGN_VARIATION = 0.4  # Of its mean. A few training videos understate how much a weak detector's doubt varies.
_BACKGROUND_SIZE = _GRID**2 * len(_CHANNELS)
_MIN_SPREAD = np.array([spread for _, spread in _CHANNELS * _GRID**2 + _SIGNS])
_SHRINK = 4  # Averages out grain and dithering.
_EDGE, _CHANGE, _CHROMA = 12, 35, 2  # Gray levels. Soft shadows stay below the first two.
_MAX_STRETCH = 1.25  # Of a picture's width, on its way to the model's size. Shapes survive that much.
_BOX_MARGIN = 10  # Pixels.


def appearance(frames: UInt8[np.ndarray, "T H W 3"], detections: Detections, aspect: float) -> Float[np.ndarray, " F"]:
    """What a `Domain` judges.

    Args:
        frames: A few that are spread over the video, at the model's size.
        detections: The detector's, in those frames.
        aspect: The picture's width over its height, before it was brought to that size.

    Returns:
        The statistics of the background, and then the signs.
    """
    background = np.median([_background(frame) for frame in frames[::2]], 0)
    return np.r_[background, _signs(frames, detections, aspect)]


def _background(frame: UInt8[np.ndarray, "H W 3"]) -> Float[np.ndarray, " F"]:
    """The background's brightness, tints and texture, in each cell of a grid. Medians overlook the objects."""
    red, green, blue = np.moveaxis(shrink(frame, 2).astype(np.float32), -1, 0)
    gray = (red + green + blue) / 3
    planes = np.stack([gray, red - green, blue - green, np.log1p(np.hypot(*np.gradient(gray)))], -1)
    cells = planes.reshape(_GRID, len(gray) // _GRID, _GRID, -1, planes.shape[-1])
    return np.median(cells, (1, 3)).ravel()


def _signs(frames: UInt8[np.ndarray, "T H W 3"], detections: Detections, aspect: float) -> list[float]:
    """The detector's doubt, the shares of unexplained edges and motion, 1 for no colour, and the boxes' stretch."""
    small = np.stack([shrink(frame, _SHRINK) for frame in frames]).astype(np.float32)
    outside = _outside_boxes(detections, small.shape[:3])
    edges = outside & (np.hypot(*np.gradient(small.mean(-1), axis=(1, 2))) > _EDGE)
    motion = outside[1:] & outside[:-1] & (abs(np.diff(small, axis=0)).max(-1) > _CHANGE)

    # A sliver at the border is rightly doubted. The padding keeps a stray box from condemning an empty scene.
    boxes, size = detections.boxes, np.array(frames.shape[2:0:-1])
    whole = ((boxes[:, :2] > 2) & (boxes[:, 2:] < size - 2)).all(1)
    scores, (widths, heights) = detections.scores[whole], box_sizes(boxes[whole]).T
    # Stretching restores a picture that was squeezed, and spoils one that was cropped. Only the boxes tell which.
    is_stretched = len(scores) > 0 and size[0] / size[1] > _MAX_STRETCH * aspect
    return [
        np.sum(1 - scores) / max(len(scores), len(frames), 4),
        np.median(edges.mean((1, 2))),
        np.median(motion.mean((1, 2))) if len(motion) else 0,
        len(scores) > 0 and np.ptp(small, axis=-1).max() <= _CHROMA,
        max(np.log(widths / heights).mean(), 0) if is_stretched else 0,
    ]


def _outside_boxes(detections: Detections, shape: tuple[int, ...]) -> Bool[np.ndarray, "T h w"]:
    outside = np.ones(shape, bool)
    boxes = (detections.boxes + _BOX_MARGIN * np.array([-1, -1, 1, 1])).clip(0) / _SHRINK
    for frame, (left, top, right, bottom) in zip(detections.frames, boxes.round().astype(int), strict=True):
        outside[frame, top:bottom, left:right] = False
    return outside


@dataclasses.dataclass(frozen=True)
class Domain:
    """The mean and spread of `appearance` over a set of training videos. A model folder stores its fields.

    Release 0.1 stored only the background's part. Such a domain judges the motion as well, but no other sign: its
    floor may have lines, and its detector may doubt even the videos that it learned from.
    """

    mean: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def fit(cls, appearances: Float[np.ndarray, "B F"]) -> Self:
        mean, least = appearances.mean(0, float), _MIN_SPREAD.copy()
        least[_BACKGROUND_SIZE:] = np.maximum(least, _SIGN_VARIATION * mean)[_BACKGROUND_SIZE:]
        spread, count = np.hypot(appearances.std(0), least), len(appearances)
        spread[_BACKGROUND_SIZE:] *= np.sqrt((count + 1) / max(count - 1, 1))  # A further video lies this much wider.
        return cls(tuple(mean.round(4).tolist()), tuple(spread.round(4).tolist()))

    def evidence(self, appearance: Float[np.ndarray, " F"]) -> dict[str, float]:
        """Each cause's share of the squared distance."""
        mean, spread = np.array(self.mean), np.array(self.spread)
        if len(mean) == _BACKGROUND_SIZE:
            mean, spread = np.r_[mean, 1, 1, 0, 1, 1], np.r_[spread, _MIN_SPREAD[_BACKGROUND_SIZE:]]
        background, signs = np.split((appearance - mean) / spread, [_BACKGROUND_SIZE])
        channels, per_level = background.reshape(_GRID**2, -1).T, 1 / spread[: _BACKGROUND_SIZE : len(_CHANNELS)]
        channels[0] -= per_level * np.clip(channels[0] @ per_level / (per_level @ per_level), -_EXPOSURE, _EXPOSURE)
        shares = np.r_[
            np.sum(channels**2, 1) / channels.size / _BACKGROUND_LIMIT**2, (signs.clip(0) / _SIGN_LIMIT) ** 2
        ]
        evidence: dict[str, float] = defaultdict(float)
        for (cause, _), share in zip(_CHANNELS + _SIGNS, shares.tolist(), strict=True):
            evidence[cause] += share
        return evidence

    def distance(self, appearance: Float[np.ndarray, " F"]) -> float:
        """The domain holds the videos that are nearer than 1."""
        return sum(self.evidence(appearance).values()) ** 0.5


def fit_domains(appearances: Float[np.ndarray, "B F"]) -> tuple[Domain, ...]:
    """Domains that hold every one of the videos. Those that stand out from the first get a further one."""
    domains = []
    while len(appearances):  # The mean squared distance is under 1, so each round takes some.
        domains.append(domain := Domain.fit(appearances))
        appearances = appearances[[domain.distance(row) >= 1 for row in appearances]]
    return tuple(domains)


def domain_shift(domains: Sequence[Domain], appearance: Float[np.ndarray, " F"]) -> str | None:
    """How a video differs from the nearest domain, or None if that holds it."""
    nearest = min(domains, key=lambda domain: domain.distance(appearance))
    if nearest.distance(appearance) < 1:
        return None
    evidence = nearest.evidence(appearance)
    first, second = sorted(evidence, key=evidence.__getitem__, reverse=True)[:2]
    return f"{first}, and {second}" if evidence[second] > 0.25 else first
