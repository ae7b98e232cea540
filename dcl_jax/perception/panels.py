"""Finds the picture between the panels that a web page or a screen recording puts round it.

A panel is a band of flat colour with text on it, which ends in a straight edge that nothing crosses. A wall or a
court's other half may be as flat, but has no text.
"""

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

_SAMPLES = 128  # Along each line.
# In gray levels:
_STEP = 5  # Across a panel's edge.
_FLAT = 4  # From a line's median.
_INK = 30  # Between two pixels of a letter's edge.
_MIN_STROKES = 12  # Such edges along a line of text.
_EDGE_SHARE = 0.75  # A gray panel matches the floor in places.
_MIN_SIDE = 0.2  # Of the frame's side, for a picture.
_BLUR = 2  # Lines that a codec mixes at an edge.


def find_panels(stills: UInt8[np.ndarray, "K H W 3"], motion: Float[np.ndarray, "h w"]) -> Float[np.ndarray, " 4"]:
    """The picture's left, top, right and bottom, in fractions of the frame.

    Args:
        stills: A few frames that are spread over a video.
        motion: How much moves in each part of the frame. It tells a flat floor from a panel.

    Returns:
        The whole frame, if it has no panels.
    """
    height, width = stills.shape[1:3]
    top, bottom = _between_panels(stills, motion.sum(1))
    left, right = _between_panels(stills[:, top:bottom].swapaxes(1, 2), motion.sum(0))
    return np.array([left / width, top / height, right / width, bottom / height])


def _between_panels(stills: UInt8[np.ndarray, "K L S 3"], motion: Float[np.ndarray, " l"]) -> tuple[int, int]:
    """The first line of the picture, and the one after its last."""
    count, columns = stills.shape[1], np.linspace(0, stills.shape[2] - 1, _SAMPLES, dtype=int)
    first = stills[len(stills) // 2][:, columns].astype(np.int16)
    steps = abs(first[2:] - first[:-2]).max(-1)
    sharpness = np.pad(np.median(steps, 1) * ((steps >= _STEP).mean(1) >= _EDGE_SHARE), 1)
    edges = 1 + np.flatnonzero((sharpness[1:-1] > sharpness[2:]) & (sharpness[1:-1] >= sharpness[:-2]))
    if not len(edges):
        return 0, count
    gray = stills[:, :, columns].mean(-1)
    flat = (abs(gray - np.median(gray, -1, keepdims=True)) <= _FLAT).mean(-1).min(0)
    has_text = (abs(np.diff(stills[len(stills) // 2, ..., 1].astype(np.int16))) > _INK).sum(1) >= _MIN_STROKES
    moved = np.interp(np.arange(count + 1) / count, np.linspace(0, 1, len(motion) + 1), np.r_[0, motion.cumsum()])
    bounds = np.r_[0, edges, count]
    main = np.argmax((np.diff(moved[bounds]) + 1e-3) * np.diff(bounds) ** 2)
    top = _panel_width(bounds[main:0:-1], flat)
    bottom = count - _panel_width(count - bounds[main + 1 : -1], flat[::-1])
    is_picture = bottom - top >= _MIN_SIDE * count and moved[bottom] - moved[top] >= moved[-1] / 2
    return (top, bottom) if is_picture and _outside(has_text, top, bottom) else (0, count)


def _outside(lines: Bool[np.ndarray, " L"], top: int, bottom: int) -> bool:
    return bool(lines[:top].sum() + lines[bottom:].sum() > _BLUR)


def _panel_width(edges: Int[np.ndarray, " E"], flat: Float[np.ndarray, " L"]) -> int:
    """The first of the edges that has a panel before it, or 0. `flat` is each line's share of one colour."""
    for edge in edges.tolist():
        if (
            edge > 2 * _BLUR
            and np.mean(flat[: edge - _BLUR] > 0.5) > 0.75
            and flat[edge - 2 * _BLUR : edge].max() > 0.95
        ):
            return edge
    return 0
