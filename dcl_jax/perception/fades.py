"""Finds the frames that do not show the picture, or show it only in part: blanks, title cards and fades.

The camera is nearly still, so the picture is known by its background. A frame of a fade is a mix,

    frame = opacity * picture + (1 - opacity) * cover,

where the cover is black, white or another of the video's frames. Knowing both gives the picture back.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8
from scipy.ndimage import maximum_filter, minimum_filter

BLACK, WHITE = -1, -2  # Covers that need not be among the frames.
_STRIDE = 4  # The background is compared at every so many pixels.
_REACH = 7, 7, 1  # The neighbourhood from which a sway brings a pixel its colour.
_SORTED = 0.6  # The share of a pan's change that is left once the pixels are sorted.
_CANDIDATES = 48  # Frames, of which one stands for the picture.
# In gray levels:
_SAME = 3  # Between two frames of one background.
_BLANK = 6  # Within a frame that shows nothing.
_MOVED = 12  # In a pixel that an object has reached.
_MIN_CONTRAST = 16  # Between a cover and the picture, for the opacity to be measured.
# In frames:
_MIN_STILL = 8  # Of a title card that is not plain.
_MIN_CLIP = 25  # Of a clip with another background. Anything shorter is a transition.


class Fades(NamedTuple):
    opacity: Float[np.ndarray, " T"]  # 1 where the picture is clear, and 0 on a blank or a title card.
    covers: Int[np.ndarray, " T"]  # A frame's number, BLACK or WHITE.
    elsewhere: Bool[np.ndarray, " T"]  # It moves and has another background: a second clip, or an animated title.


def unmix(frame: UInt8[np.ndarray, "H W 3"], opacity: float, cover: Any) -> UInt8[np.ndarray, "H W 3"]:
    """The picture under a cover, which is an image or a gray level."""
    return ((frame - np.float32(1 - opacity) * cover) / opacity).round().clip(0, 255).astype(np.uint8)


def runs_of(mask: Bool[np.ndarray, " T"]) -> Int[np.ndarray, "R 2"]:
    """The start and stop of each run of True."""
    return np.flatnonzero(np.diff(np.r_[0, mask, 0])).reshape(-1, 2)


def picture_weights(thumbnails: UInt8[np.ndarray, "T h w 3"]) -> Float[np.ndarray, " T"]:
    """How likely each frame is to show the picture: things move in it, and it is not text on one plain colour."""
    pixels, weights = _background(thumbnails), np.where(_are_blank(thumbnails), 0.0, 1e-3)
    steady = _distance(pixels[1:], pixels[:-1]) < _SAME
    for frame in np.flatnonzero(steady & (weights[1:] > 0)) + 1:
        if abs(thumbnails[frame].astype(np.int16) - thumbnails[frame - 1]).max() > _MOVED:
            weights[frame] = 1
    return weights * np.where(_spread(pixels) < 1, 0.05, 1)


def find_fades(thumbnails: UInt8[np.ndarray, "T h w 3"], weights: Float[np.ndarray, " T"]) -> Fades:
    """Measures each frame against the commonest background.

    Args:
        thumbnails: The video, small and without bars.
        weights: Its `picture_weights`.

    Returns:
        Each frame's opacity and cover. A clip with another background counts as clear.
    """
    opacity, covers = np.ones(len(thumbnails)), np.full(len(thumbnails), BLACK)
    elsewhere = np.zeros(len(thumbnails), bool)
    if not weights.any():
        return Fades(0 * opacity, covers, elsewhere)
    pixels = _background(thumbnails)
    spreads = _spread(pixels)
    reference = _reference(pixels, weights, spreads)
    moved = _distance(pixels, pixels[reference])
    distances = np.where(_are_shifted(pixels, thumbnails[reference], moved), 0, moved)
    # A gray card may have the floor's colour, but it lacks the floor's shading.
    plain = (spreads < 1) & (spreads[reference] >= 2) & (moved >= 2)
    for start, stop in runs_of((distances >= _SAME) | plain):
        span = slice(start, stop)
        ends = start + _fade_length(distances[span]), stop - 1 - _fade_length(distances[span][::-1])
        opacity[span], covers[span] = _fit_mixes(pixels[span], pixels[reference], {end: pixels[end] for end in ends})
        cards = (weights[span] == 0) | _are_still(thumbnails[span]) | plain[span] & ~(opacity[span] < 0.9)
        # Any frame is explained as wholly covered by one like itself.
        unexplained = (np.isnan(opacity[span]) | (covers[span] >= 0) & (opacity[span] < 0.05)) & ~cards
        unexplained &= ~plain[span]
        elsewhere[span] = unexplained & (unexplained.sum() >= _MIN_CLIP)
        opacity[span] = np.where(cards | unexplained, elsewhere[span], opacity[span])
    return Fades(opacity, covers, elsewhere)


def _background(thumbnails: UInt8[np.ndarray, "T h w 3"]) -> Int[np.ndarray, "T 3 P"]:
    sampled = thumbnails[:, _STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE]
    return sampled.reshape(len(sampled), -1, 3).swapaxes(1, 2).astype(np.int16, order="C")


def _distance(one: Float[np.ndarray, "... 3 P"], other: Float[np.ndarray, "... 3 P"]) -> Float[np.ndarray, "..."]:
    """A median, which overlooks the objects."""
    return np.sort(abs(one - other).max(-2), -1)[..., one.shape[-1] // 2]


def _are_shifted(
    pixels: Int[np.ndarray, "T 3 P"], reference: UInt8[np.ndarray, "h w 3"], distances: Float[np.ndarray, " T"]
) -> Bool[np.ndarray, " T"]:
    """A camera that sways or pans moves the background's colours about, where a fade changes them."""
    low, same, high = _background(
        np.stack([minimum_filter(reference, _REACH), reference, maximum_filter(reference, _REACH)])
    )
    are_nearby = _distance(pixels, pixels.clip(low, high)) == 0
    recoloured = _distance(np.sort(pixels, -1), np.sort(same, -1))
    return recoloured <= np.where(are_nearby, _MOVED / 2, np.minimum(_SORTED * distances, _MOVED))


def _spread(pixels: Int[np.ndarray, "T 3 P"]) -> Float[np.ndarray, " T"]:
    """How far the background is from one plain colour."""
    return np.quantile(abs(pixels - np.median(pixels, -1, keepdims=True)).max(1), 0.7, axis=-1)


def _are_blank(thumbnails: UInt8[np.ndarray, "T h w 3"]) -> Bool[np.ndarray, " T"]:
    return (thumbnails.max(1).max(1) - thumbnails.min(1).min(1)).max(-1) <= _BLANK


def _are_still(thumbnails: UInt8[np.ndarray, "T h w 3"]) -> Bool[np.ndarray, " T"]:
    """The frames of a background on which nothing ever moves."""
    pixels, still = _background(thumbnails), np.zeros(len(thumbnails), bool)
    for start, last in runs_of(_distance(pixels[1:], pixels[:-1]) <= 1):
        change = np.ptp(thumbnails[start : last + 1], axis=0)
        still[start : last + 1] = last + 1 - start >= _MIN_STILL and change.max() <= _MOVED and np.median(change) <= 1
    return still


def _reference(
    pixels: Int[np.ndarray, "T 3 P"], weights: Float[np.ndarray, " T"], spreads: Float[np.ndarray, " T"]
) -> int:
    """The frame whose background has the most weight. If the video is all fade, it is the least faded."""
    picks = np.searchsorted(weights.cumsum(), (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES * weights.sum())
    sparse = pixels[picks, :, ::5]
    support = (_distance(sparse[:, None], sparse) < _SAME).sum(1)
    return int(picks[np.argmax(support + spreads[picks].clip(max=2 * _SAME))])


def _fade_length(distances: Float[np.ndarray, " T"]) -> int:
    """The frame at which the distance from the picture stops growing."""
    later = np.lib.stride_tricks.sliding_window_view(np.pad(distances, (0, _MIN_STILL)), _MIN_STILL)[1:]
    return int(np.argmax(later.max(1) <= distances + 1))


def _fit_mixes(
    pixels: Int[np.ndarray, "T 3 P"], picture: Int[np.ndarray, "3 P"], frames: dict[int, Int[np.ndarray, "3 P"]]
) -> tuple[Float[np.ndarray, " T"], Int[np.ndarray, " T"]]:
    """Tries black, white and then `frames` as the cover. The opacity is NaN where none explains a frame."""
    opacity, covers, least = np.full(len(pixels), np.nan), np.full(len(pixels), BLACK), np.full(len(pixels), np.inf)
    for number, cover in ({BLACK: 0 * picture, WHITE: 0 * picture + 255} | frames).items():
        contrast, seen = (picture - cover).astype(np.float32), (pixels - cover).astype(np.float32)
        if _distance(picture, cover) >= _MIN_CONTRAST:
            shares = np.median((seen * contrast).sum(1) / np.maximum((contrast**2).sum(0), 1), -1).clip(0, 1.1)
            misfits = abs(seen - shares[:, None, None] * contrast).max(1)
            # The mean tells a card's letters from its plain colour. A frame must fit clearly better than black does.
            errors = misfits.mean(1) + 0.5 * (number >= 0)
            better = (np.median(misfits, 1) <= _SAME) & (errors < least)
            opacity[better], covers[better], least[better] = shares[better], number, errors[better]
    return opacity, covers
