"""What an editor has done to a video, as found from its frames: `bars`, `fades` and `cuts` put together."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image

from dcl_jax.perception import bars, cuts, fades

THUMBNAIL_SIZE = 96, 64
CLEAR = 0.9  # An opacity.
_BARS_EVERY = 8  # Frames.
_MIN_VOTE, _MIN_VOTERS = 0.1, 3  # A shot has bars of its own if so many of those frames, with motion, show them.
_MIN_OPACITY = 0.1  # Below it, the codec has left too little of the picture.
_MIN_DISSOLVED = 0.7  # The same in a dissolve, where the other clip's moving objects cannot be taken out.
_STEADY = 0.005  # A fade changes the opacity by more than this in a frame.
_MAX_DROPOUT = 4  # So few blank frames do not end a shot that goes on after them.
_MIN_SHOT = 8  # With fewer clear frames it is part of a transition, such as a wipe.


class Survey(NamedTuple):
    """What one pass over a video keeps of it."""

    thumbnails: UInt8[np.ndarray, "T h w 3"]
    weights: Float[np.ndarray, " T"]  # The `picture_weights`.
    regions: Float[np.ndarray, "T 4"]  # What lies inside the bars, in fractions of the frame.
    source_frames: Int[np.ndarray, " T"]  # Resampling may have repeated some.
    source_size: tuple[int, int]


class Edits(NamedTuple):
    """How to get the clean picture from each of a video's T frames."""

    shots: Int[np.ndarray, "S 2"]  # Each one's first frame, and the one after its last. A blank video has none.
    shown: Bool[np.ndarray, " T"]  # The picture can be seen, or restored.
    times: Float[np.ndarray, " T"]  # The moment that each shows: for a frame and its repeats, the middle of them.
    opacity: Float[np.ndarray, " T"]
    covers: Int[np.ndarray, " T"]
    elsewhere: Bool[np.ndarray, " T"]  # See `Fades`.

    @property
    def is_blank(self) -> bool:
        return not len(self.shots)

    @property
    def span(self) -> range:
        """From the picture's first frame to its last. All of a blank video."""
        return range(len(self.times)) if self.is_blank else range(self.shots[0, 0], self.shots[-1, 1])

    @property
    def cover_frames(self) -> set[int]:
        """The frames that `restored` needs."""
        return set(self.covers[self.shown & (self.covers >= 0)].tolist())

    def with_shots(self, shots: Int[np.ndarray, "S 2"]) -> "Edits":
        """Hides all other frames."""
        inside = np.searchsorted(shots.ravel(), np.arange(len(self.shown)), "right") % 2 == 1
        return self._replace(shots=shots, shown=self.shown & inside)

    def restored(
        self, frame: int, image: UInt8[np.ndarray, "H W 3"], covers: Mapping[int, np.ndarray] | np.ndarray
    ) -> UInt8[np.ndarray, "H W 3"]:
        """A frame's image without its fade."""
        if self.opacity[frame] == 1 or not self.shown[frame]:
            return image
        number = int(self.covers[frame])
        cover: Any = covers[number] if number >= 0 else 255 * (number == fades.WHITE)
        return fades.unmix(image, self.opacity[frame], cover)


def survey(videos: Iterable[tuple[np.ndarray, np.ndarray, tuple[int, int]]], aspect: float | None) -> Survey:
    """Goes through a video once, and finds its bars.

    Args:
        videos: Its frames as `stream_video` gives them, one at a time, and large enough to show a hairline.
        aspect: A clean video's width over its height. With None, no bars are sought.

    Returns:
        The thumbnails, and each frame's rectangle inside its bars.
    """
    thumbnails, numbers, boxes = [], list[int](), []
    for (frame,), (number,), source_size in videos:  # noqa: B007
        if len(numbers) % _BARS_EVERY == 0:
            size = frame.shape[1::-1]
            box = bars.find_bars(frame, aspect) if aspect else np.r_[0, 0, size]
            boxes.append(box / np.tile(size, 2))
        thumbnails.append(
            np.asarray(Image.fromarray(frame).resize(THUMBNAIL_SIZE, Image.Resampling.BOX, reducing_gap=1))
        )
        numbers.append(number)
    weights = fades.picture_weights(stacked := np.stack(thumbnails))
    return Survey(stacked, weights, _regions(stacked, weights, np.array(boxes)), np.array(numbers), source_size)


def _regions(
    thumbnails: UInt8[np.ndarray, "T h w 3"], weights: Float[np.ndarray, " T"], boxes: Float[np.ndarray, "K 4"]
) -> Float[np.ndarray, "T 4"]:
    """The box that most of the picture's sampled frames have. Joined clips may each have their own bars."""
    sampled = np.arange(0, len(weights), _BARS_EVERY)
    votes = np.add.reduceat(weights, sampled) + 1e-9
    regions = np.tile(np.quantile(boxes, 0.5, axis=0, weights=votes, method="inverted_cdf"), (len(weights), 1))
    moving = votes > _MIN_VOTE
    if (boxes[moving] != regions[0]).any():
        for start, stop in itertools.pairwise([0, *cuts.find_cuts(thumbnails), len(weights)]):
            if len(inside := boxes[moving & (start <= sampled) & (sampled < stop)]) >= _MIN_VOTERS:
                regions[start:stop] = np.quantile(inside, 0.5, axis=0, method="inverted_cdf")
    return regions


def find_edits(surveyed: Survey) -> Edits:
    """The fades, repeats and shots of a video without bars. A clean one is a single shot, all of it clear."""
    source_frames = surveyed.source_frames
    opacity, covers, elsewhere = fades.find_fades(surveyed.thumbnails, surveyed.weights)
    shown, times = opacity >= _MIN_OPACITY, np.arange(len(opacity), dtype=float)
    edits = Edits(np.zeros((0, 2), int), shown, times, opacity, covers, elsewhere)
    thumbnails = surveyed.thumbnails.copy() if (opacity != 1).any() else surveyed.thumbnails
    for frame in np.flatnonzero(opacity != 1).tolist():
        thumbnails[frame] = edits.restored(frame, thumbnails[frame], surveyed.thumbnails)

    shots: list[tuple[int, int]] = []
    for start, stop in fades.runs_of(shown).tolist():
        repeats = cuts.find_repeats(thumbnails[start:stop]) | (np.diff(source_frames[start:stop], prepend=-1) == 0)
        starts = np.r_[np.flatnonzero(~repeats) + start, stop]  # Of each distinct frame's run.
        times[start:stop] = np.repeat((starts[:-1] + starts[1:] - 1) / 2, np.diff(starts))
        distinct = thumbnails[starts[:-1]]
        # Undoing a fade enlarges the codec's noise, which can look like a cut.
        levels = opacity[starts[:-1]]
        fading = (np.maximum(levels[1:], levels[:-1]) < 1) & (abs(np.diff(levels)) > _STEADY)
        firsts = [first for first in cuts.find_cuts(distinct) if not fading[first - 1]]
        for first, last in itertools.pairwise([0, *firsts, len(distinct)]):
            parts = _split_at_dissolves(distinct[first:last], starts[first : last + 1], edits)
            follows = shots and parts and 0 < parts[0][0] - shots[-1][1] <= _MAX_DROPOUT
            if follows and not cuts.is_jump(thumbnails[shots[-1][1] - 1], thumbnails[parts[0][0]]):
                parts[0] = shots.pop()[0], parts[0][1]
            shots += parts
    # Before the middle of its first frame's run, and after that of its last, a shot would seem to stand still.
    trimmed = np.array([(times[start], np.ceil(times[stop - 1]) + 1) for start, stop in shots], int).reshape(-1, 2)
    lengths = np.array([np.sum(opacity[start:stop] >= CLEAR) for start, stop in trimmed])
    return edits.with_shots(trimmed[lengths >= min(_MIN_SHOT, lengths.max(initial=0))])


def _split_at_dissolves(
    distinct: UInt8[np.ndarray, "K h w 3"], starts: Int[np.ndarray, " K+1"], edits: Edits
) -> list[tuple[int, int]]:
    """Gives the shots, and writes into `edits` how to take out of each the clip that it dissolves with."""
    bounds = [starts[0]]
    for first, last in cuts.find_dissolves(distinct, edits.opacity[starts[:-1]] == 1):
        before, after = starts[first], starts[last]
        if before < bounds[-1]:
            continue
        frames = np.arange(starts[first + 1], after)
        progress = (edits.times[frames] - edits.times[before]) / (edits.times[after] - edits.times[before])
        edits.opacity[frames] = np.maximum(progress, 1 - progress)
        edits.covers[frames] = np.where(progress < 0.5, after, before)
        edits.shown[frames] = edits.opacity[frames] >= _MIN_DISSOLVED
        bounds += [frames[0] + (1 - progress >= _MIN_DISSOLVED).sum(), after - (progress >= _MIN_DISSOLVED).sum()]
    return [(start, stop) for start, stop in np.reshape([*bounds, starts[-1]], (-1, 2)).tolist() if start < stop]
