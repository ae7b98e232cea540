"""What an editor has done to a video, as found from its frames: `bars`, `panels`, `fades` and `cuts` put together."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from PIL import Image

from dcl_jax.perception import bars, cuts, fades, panels

THUMBNAIL_SIZE = 96, 64
CLEAR = 0.9  # An opacity.
_BARS_EVERY = 8  # Frames.
_MIN_VOTE, _MIN_VOTERS = 0.1, 3  # A shot has bars of its own if so many of those frames, with motion, show them.
_MIN_OPACITY = 0.1  # Below it, the codec has left too little of the picture.
_MIN_DISSOLVED = 0.7  # The same in a dissolve, where the other clip's moving objects cannot be taken out.
_STEADY = 0.005  # A fade changes the opacity by more than this in a frame.
_MAX_DROPOUT = 4  # So few blank frames do not end a shot that goes on after them.
_MIN_SHOT = 8  # With fewer clear frames it is part of a transition, such as a wipe.
_STILLS = 8  # At least so many frames are kept whole, and under twice as many.
_BLOCK = 2048  # Frames that are judged together. A longer video's thumbnails are never all in memory.
_SEAM = 16  # Frames on each side of two blocks' seam, in which a cut is sought.
_MOVED = 20  # Gray levels.


class Rows(Protocol):
    """Where the thumbnails go, such as a `Spool`."""

    def extend(self, rows: UInt8[np.ndarray, "T h w 3"]) -> None: ...
    def finished(self) -> Any: ...


class Survey(NamedTuple):
    """What one pass over a video keeps of it."""

    thumbnails: UInt8[np.ndarray, "T h w 3"]
    weights: Float[np.ndarray, " T"]  # The `picture_weights`.
    regions: Float[np.ndarray, "T 4"]  # What lies inside the bars, in fractions of the frame.
    source_frames: Int[np.ndarray, " T"]  # Resampling may have repeated some.
    source_size: tuple[int, int]
    stills: dict[int, UInt8[np.ndarray, "H W 3"]]  # A few frames by their place, with any bars.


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


def survey(
    videos: Iterable[tuple[np.ndarray, np.ndarray, tuple[int, int]]], aspect: float | None, rows: Rows
) -> Survey:
    """Goes through a video once, and finds its bars and panels.

    Args:
        videos: Its frames as `stream_video` gives them, one at a time, and large enough to show a hairline.
        aspect: A clean video's width over its height. With None, no bars or panels are sought.
        rows: Empty, and gets the thumbnails.

    Returns:
        The thumbnails, and each frame's rectangle inside its bars and panels.
    """
    numbers, boxes, stills, stride = list[int](), [], dict[int, np.ndarray](), 1
    for place, ((frame,), (number,), source_size) in enumerate(videos):  # noqa: B007
        if place % _BARS_EVERY == 0:
            size = frame.shape[1::-1]
            box = bars.find_bars(frame, aspect) if aspect else np.r_[0, 0, size]
            boxes.append(box / np.tile(size, 2))
        if place % stride == 0:
            stills[place] = frame
            if len(stills) == 2 * _STILLS:
                stills, stride = dict(list(stills.items())[::2]), 2 * stride
        rows.extend(
            np.asarray(Image.fromarray(frame).resize(THUMBNAIL_SIZE, Image.Resampling.BOX, reducing_gap=1))[None]
        )
        numbers.append(number)
    thumbnails, weights, regions, motion = rows.finished(), [], [], np.zeros(THUMBNAIL_SIZE[::-1])
    for block in _blocks(len(numbers)):
        weights.append(fades.picture_weights(part := thumbnails[block]))
        sampled = np.array(boxes[block.start // _BARS_EVERY : -(-block.stop // _BARS_EVERY)])
        regions.append(_regions(part, weights[-1], sampled))
        motion += (abs(np.diff(part[weights[-1] > 0][::_BARS_EVERY, ..., 1].astype(np.int16), axis=0)) > _MOVED).sum(0)
    all_weights, inside = np.concatenate(weights), np.concatenate(regions)
    likeliest = all_weights[list(stills)].max() / 2
    if aspect and likeliest:
        between = panels.find_panels(
            np.stack([stills[place] for place in stills if all_weights[place] > likeliest]), motion
        )
        narrower = np.c_[np.maximum(inside[:, :2], between[:2]), np.minimum(inside[:, 2:], between[2:])]
        inside = np.where((narrower[:, 2:] > narrower[:, :2]).all(1, keepdims=True), narrower, inside)
    return Survey(thumbnails, all_weights, inside, np.array(numbers), source_size, stills)


def _blocks(length: int) -> list[slice]:
    """Of nearly equal lengths, and each starting at a frame whose bars were sought."""
    size = -(-length // -(-length // _BLOCK) // _BARS_EVERY) * _BARS_EVERY
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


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
    thumbnails, parts = surveyed.thumbnails, []
    for block in (blocks := _blocks(len(thumbnails))):
        part, start = (
            _block_edits(thumbnails[block], surveyed.weights[block], surveyed.source_frames[block]),
            block.start,
        )
        covers = part.covers + start * (part.covers >= 0)
        parts.append(part._replace(shots=part.shots + start, times=part.times + start, covers=covers))
    edits = Edits(*map(np.concatenate, zip(*parts, strict=True)))
    bounds = edits.shots.ravel().tolist()
    for seam in (block.start for block in blocks[1:]):
        near = np.arange(max(seam - _SEAM, 0), min(seam + _SEAM, len(thumbnails)))
        distinct = near[np.diff(edits.times[near], prepend=-1) > 0]
        # The seam may have split a frame's repeats.
        distinct = distinct[
            (distinct != seam) | (abs(np.diff(thumbnails[seam - 1 : seam + 1].astype(int), axis=0)).max() > _MOVED)
        ]
        ends = [bound for bound in bounds[1:-1] if abs(bound - seam) <= _MAX_DROPOUT]
        if len(ends) == 2 and not np.any(abs(distinct[cuts.find_cuts(thumbnails[distinct])] - seam) <= _MAX_DROPOUT):
            bounds = [bound for bound in bounds if bound not in ends]
    return edits._replace(shots=np.array(bounds, int).reshape(-1, 2))


def _block_edits(
    faded: UInt8[np.ndarray, "T h w 3"], weights: Float[np.ndarray, " T"], source_frames: Int[np.ndarray, " T"]
) -> Edits:
    opacity, covers, elsewhere = fades.find_fades(faded, weights)
    shown, times = opacity >= _MIN_OPACITY, np.arange(len(opacity), dtype=float)
    edits = Edits(np.zeros((0, 2), int), shown, times, opacity, covers, elsewhere)
    thumbnails = faded.copy() if (opacity != 1).any() else faded
    for frame in np.flatnonzero(opacity != 1).tolist():
        thumbnails[frame] = edits.restored(frame, thumbnails[frame], faded)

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
