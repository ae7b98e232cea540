"""Finds the picture inside bars, a letterbox or a border.

A bar is a run of plain lines that ends in a sharp, straight edge. A floor may be just as plain, but has no such edge.
"""

import numpy as np
from jaxtyping import Float, Int, UInt8

_SAMPLES = 64  # Along each line.
_MIN_STEP = 4  # Gray levels across a bar's edge.
_SHARP = 0.25  # The share of the edge that must have such a step.
_PLAIN = 3  # Gray levels by which a bar may vary along a line.
_RINGING = 8  # Within this many lines of an edge, a codec adds noise in proportion to the edge's step.
_MIN_SIDE = 0.15  # Of the frame's side, for a picture.
_FAINT_SEAM = 0.8  # Gray levels, on average. A codec's blocks leave less on a plain floor.
_BLURRED = 8  # Gray levels between two pixels of a blurred fill.
_BLACK = 24
_MAX_DISTORTION = 0.6  # The logarithm of a factor between two shapes.
_HAIRLINE = 0.03  # Of the frame's side.


def find_bars(frame: UInt8[np.ndarray, "H W 3"], aspect: float) -> Int[np.ndarray, " 4"]:
    """The box of a frame's picture, where a clean video has this width over height."""
    box = without_scenery(find_picture(frame), frame, aspect)
    return inside_blurred_fill(frame, aspect) if box.tolist() == [0, 0, *frame.shape[1::-1]] else box


def find_picture(frame: UInt8[np.ndarray, "H W 3"]) -> Int[np.ndarray, " 4"]:
    """The left, top, right and bottom of what lies inside the frame's bars."""
    height, width = frame.shape[:2]
    box = whole = np.array([0, 0, width, height])
    # Where there are bars on all sides, an edge spans only a part of the frame. So the first round asks for less.
    for share in (_SHARP, 0.7, 0.7):
        left, right = _between_bars(frame[np.linspace(box[1], box[3] - 1, _SAMPLES, dtype=int)].swapaxes(0, 1), share)
        if right <= left:
            return whole
        top, bottom = _between_bars(frame[:, np.linspace(left, right - 1, _SAMPLES, dtype=int)], share)
        box = np.array([left, top, right, bottom])
        if (box == whole).all() or right - left < _MIN_SIDE * width or bottom - top < _MIN_SIDE * height:
            return whole
    return box


def inside_blurred_fill(frame: UInt8[np.ndarray, "H W 3"], aspect: float) -> Int[np.ndarray, " 4"]:
    """Editors also fill the bars with a blurred copy. Its seams are faint, so they are sought only at `aspect`."""
    height, width = frame.shape[:2]
    if width < aspect * height - 1:
        return inside_blurred_fill(frame.swapaxes(0, 1), 1 / aspect)[[1, 0, 3, 2]]
    whole, bar = np.array([0, 0, width, height]), round((width - aspect * height) / 2)
    if bar <= 2 * _RINGING:
        return whole
    changes = abs(np.diff(frame[:: max(height // _SAMPLES, 1)].astype(np.int16), axis=1)).mean(2)
    steps = changes.mean(0)
    if np.quantile([changes[:, : bar - 3], changes[:, 3 - bar :]], 0.995) > _BLURRED:
        return whole
    # Editors round sizes to even numbers, so a seam may lie two lines off.
    fills, seams = np.split(np.stack([steps, steps[::-1]])[:, : bar + 2], [bar - 3], 1)
    (weak, strong), (usual, rare) = np.sort(seams.max(1)), np.quantile(fills, [0.9, 0.98])
    blocks = np.median(fills[:, (bar - 1) % _RINGING :: _RINGING])  # A codec's blocks have seams too.
    if weak < max(usual, 2 * blocks, _FAINT_SEAM / 2) or strong < max(1.5 * rare, _FAINT_SEAM):
        return whole
    left, right = bar - 2 + np.argmax(seams >= seams.max(1, keepdims=True) / 2, 1)
    return np.array([left, 0, width - right, height])


def without_scenery(box: Int[np.ndarray, " 4"], frame: UInt8[np.ndarray, "H W 3"], aspect: float) -> np.ndarray:
    """Gives back what is part of the scene, which shows in that the box is less like `aspect` than the frame is.

    That is the plain background round a tall object, and a plain sky or ground: a coloured band with no twin.
    """
    left, top, right, bottom = box.tolist()
    height, width = frame.shape[:2]
    if abs(np.log((right - left) / (bottom - top) / aspect)) > abs(np.log(width / height / aspect)) + _MAX_DISTORTION:
        return np.array([0, 0, width, height])
    above, below = np.median(frame[[top // 2, (bottom + height - 1) // 2], left:right], 1)
    bands = [color for color, rows in ((above, top), (below, height - bottom)) if rows > _HAIRLINE * height]
    are_twins = len(bands) == 2 and abs(above - below).max() <= _PLAIN
    before, after = (abs(np.log((right - left) / rows / aspect)) for rows in (height, bottom - top))
    if after > before + _HAIRLINE and not are_twins and np.max(bands, initial=0) > _BLACK:
        return np.array([left, 0, right, height])
    return box


def _between_bars(lines: UInt8[np.ndarray, "L S 3"], share: float) -> tuple[int, int]:
    """The first line of the picture, and the one after its last. An edge must show along `share` of a line."""
    planes = np.moveaxis(lines, -1, 0).astype(np.int16, order="C")
    changes = abs(np.diff(planes, axis=1)).max(0)
    if (changes >= _MIN_STEP).sum(1).max(initial=0) <= _SHARP * _SAMPLES:
        return 0, len(lines)
    ranked = np.sort(changes, 1)[:, ::-1]
    # A gray bar matches the floor in places, so only a part of its edge need be sharp.
    steps = ranked[:, int(_SHARP * _SAMPLES)] * (ranked[:, int(share * _SAMPLES)] > 0)
    # Codecs keep colour at half the resolution, so a thin border is plain in brightness alone.
    gray = np.sort(0.299 * planes[0] + 0.587 * planes[1] + 0.114 * planes[2], 1)
    spreads = (gray[:, -3] - gray[:, 2]) / 2
    return _bar_width(steps, spreads), len(lines) - _bar_width(steps[::-1], spreads[::-1])


def _bar_width(steps: Int[np.ndarray, " L-1"], spreads: Float[np.ndarray, " L"]) -> int:
    """The innermost edge with only plain lines outside it, since borders may be nested."""
    width = 0
    least = max(_MIN_STEP, 1.5 * np.median(steps))  # A GIF's dithering has steps between all its lines.
    for edge in np.flatnonzero(steps[: int((1 - _MIN_SIDE) * len(steps))] >= least) + 1:
        near = max(edge - _RINGING, 0)
        if spreads[width:near].max(initial=0) > _PLAIN:
            break
        noise = steps[max(edge - 2 * _RINGING - 1, 0) : edge].max() / 4
        if steps[edge - 1] >= noise and spreads[width:edge].max() <= 1 + noise:
            width = int(edge)
    return width
