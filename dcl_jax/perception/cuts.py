"""Finds where one clip gives way to the next, and the frames that only repeat the one before.

Two clips may share their floor and camera, so that only the objects show a cut. Motion brings a pixel a colour that was
close by before. A cut or a dissolve brings colours from nowhere.
"""

import itertools

import numpy as np
from jaxtyping import Bool, Int, UInt8
from numpy.lib.stride_tricks import sliding_window_view

# In a thumbnail's pixels:
_REACH = 4  # How far a colour may come from.
_SHIFTS = 1, 2, 4, 1  # Maxima over these, one after another, span the reach both ways.
_MIN_CUT = 20  # The area of the new colours. A far object covers about 25.
_MIN_DISSOLVE = 48  # That of those which change evenly.
_MIN_OUTLINE = (
    10  # And of their sharp outline. A soft shadow that slides along changes pixels evenly too, but has none.
)
# In gray levels:
_NOISE = 3
_NEW = 12
_MIN_MOTION = 60  # Summed over a frame.
_SUDDEN = 3  # A cut brings this many times more new colours than the frames round it.
_SKIP = 2.2  # And changes this many times more pixels. A fast object changes twice as many where a frame is skipped.
_MAX_REPEATS = 12
_MIN_REPEATED = 3  # Fewer runs of unchanged frames are pauses in the scene itself.
_WINDOWS = 16, 8, 4  # Frames, in which a part of a dissolve is sought.


def find_repeats(thumbnails: UInt8[np.ndarray, "T h w 3"]) -> Bool[np.ndarray, " T"]:
    """The frames in which all motion stops dead, to go on just after."""
    pairs = zip(thumbnails[1:], thumbnails[:-1], strict=True)
    motion = np.array([(abs(one.astype(np.int16) - other) - _NOISE).clip(0).sum() for one, other in pairs])
    padded, runs = np.r_[np.inf, motion, np.inf], list[tuple[int, int]]()
    for length in range(1, min(_MAX_REPEATS, len(motion) - 1) + 1):
        windows = sliding_window_view(padded, length + 2)
        around = np.minimum(windows[:, 0], windows[:, -1])
        starts = np.flatnonzero((around > _MIN_MOTION) & (8 * windows[:, 1:-1].max(1) < around)) + 1
        runs += [(start, start + length) for start in starts.tolist()]
    # The scene itself may be at rest where the video starts or ends, so such a run must be like the others.
    lengths = [stop - start for start, stop in runs if start > 1 and stop < len(thumbnails)]
    repeats = np.zeros(len(thumbnails), bool)
    for start, stop in runs if len(lengths) >= _MIN_REPEATED else ():
        repeats[start:stop] |= stop - start <= max(lengths)
    return repeats


def is_jump(before: UInt8[np.ndarray, "h w 3"], after: UInt8[np.ndarray, "h w 3"]) -> bool:
    """Whether the two differ by more than a little motion."""
    return bool(_new_colors(before, after).sum() >= _MIN_CUT)


def find_cuts(thumbnails: UInt8[np.ndarray, "T h w 3"]) -> Int[np.ndarray, " C"]:
    """The frames at which a new shot starts at once. No frame may be a repeat."""
    areas = np.array([0, *(_new_colors(*pair).sum() for pair in itertools.pairwise(thumbnails)), 0])
    sudden = np.flatnonzero(areas[1:-1] >= np.maximum(_SUDDEN * np.maximum(areas[:-2], areas[2:]), _MIN_CUT)) + 1

    def changed(frame: int) -> int:
        pair = thumbnails[max(frame - 1, 0) : frame + 1].astype(np.int16)
        return int(np.sum(np.ptp(pair, axis=0).max(-1) > _NEW))

    return np.array([at for at in sudden.tolist() if changed(at) > _SKIP * max(changed(at - 1), changed(at + 1))], int)


def find_dissolves(thumbnails: UInt8[np.ndarray, "T h w 3"], clear: Bool[np.ndarray, " T"]) -> list[tuple[int, int]]:
    """The last frame before each dissolve, and the first after it: in `clear` frames, objects come or go evenly."""
    found: list[tuple[int, int]] = []
    for length in _WINDOWS:
        for start in range(0, len(thumbnails) - length, length // 2):
            is_known = any(first < start + length and start < last for first, last in found)
            if is_known or not clear[start : start + length + 1].all():
                continue
            window = thumbnails[start : start + length + 1]
            new = _new_colors(window[0], window[-1])
            even = (abs(_progress(window[:, new], 0, length) - np.linspace(0, 1, length + 1)[:, None]) < 0.12).all(0)
            rows, columns = np.argwhere(new)[even].T
            if even.sum() >= _MIN_DISSOLVE and _on_outline(window, rows, columns).sum() >= _MIN_OUTLINE:
                found.append(_extent(thumbnails[:, rows, columns], start, start + length))
    return sorted(found)


def _on_outline(
    window: UInt8[np.ndarray, "T h w 3"], rows: Int[np.ndarray, " P"], columns: Int[np.ndarray, " P"]
) -> Bool[np.ndarray, " P"]:
    """Whether each pixel changes by over twice as much as one next to it does."""
    change = abs(window[-1].astype(np.int16) - window[0]).max(-1)
    beside = change[rows[:, None] + [0, 0, 1, -1], columns[:, None] + [1, -1, 0, 0]].min(1)
    return change[rows, columns] > 2 * beside + _NEW


def _progress(pixels: UInt8[np.ndarray, "T P 3"], start: int, stop: int) -> np.ndarray:
    """Each pixel's way from its colour at `start`, which is 0, to that at `stop`, which is 1."""
    changes = pixels.astype(np.float32) - pixels[start]
    return (changes * changes[stop]).sum(-1) / (changes[stop] ** 2).sum(-1)


def _extent(pixels: UInt8[np.ndarray, "T P 3"], start: int, stop: int) -> tuple[int, int]:
    """Widens a part of a dissolve for as long as its pixels go on changing at their pace."""
    progress = np.median(_progress(pixels, start, stop), 1) * (stop - start)
    while start > 0 and progress[min(start + 1, stop)] - progress[start - 1] > 1.2:
        start -= 1
    while stop < len(progress) - 1 and progress[stop + 1] - progress[stop - 1] > 1.2:
        stop += 1
    return start, stop


def _new_colors(before: UInt8[np.ndarray, "h w 3"], after: UInt8[np.ndarray, "h w 3"]) -> Bool[np.ndarray, "h w"]:
    """The pixels whose colour in one frame is nowhere near them in the other. At the border, objects may enter."""
    pair = np.stack([before, after])
    # The largest of the inverted values is the smallest. Flat arrays are fastest, and wrap round only at the border.
    signed, (height, width, _) = np.stack([pair, ~pair], 1), before.shape
    reached, steps = signed.ravel(), (3, 3 * width)
    for shift in np.outer(steps, _SHIFTS).ravel().tolist():
        reached = np.maximum(reached[shift:], reached[:-shift])
    nearby = np.pad(reached, _REACH * sum(steps)).reshape(signed.shape)
    beyond = (np.maximum(signed[::-1], nearby) - nearby > _NEW).any((0, 1))
    new, inner = np.zeros((height, width), bool), np.s_[_REACH:-_REACH, _REACH:-_REACH]
    new[inner] = (beyond[..., 0] | beyond[..., 1] | beyond[..., 2])[inner]
    return new
