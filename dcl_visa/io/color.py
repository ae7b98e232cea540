"""A decoded frame's colours as an ordinary display shows them, in 8-bit RGB.

FFmpeg's scaler converts nearly all videos. The rest are HDR, wide gamuts and the matrices that it lacks, which follow
ITU-T H.273, whose numbers tag a frame, and ITU-R BT.2100.
"""

import functools
from collections.abc import Callable, Iterable

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from jaxtyping import Float, UInt8

Colors = Float[np.ndarray, "H W 3"]
_floats = functools.partial(np.array, dtype=np.float32)

_UNTAGGED, _YCGCO, _BT2020, _CONSTANT_LUMINANCE, _ICTCP = 2, 8, 9, (10, 13), 14  # Matrices.
_SCALER_MATRICES = 0, 1, 4, 5, 6, 7, _BT2020
_HDR = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67  # PQ and HLG.
_GAMMA = 2.4  # BT.1886.
_SDR_WHITE, _HDR_WHITE = 100.0, 203.0  # In nits: a studio's SDR display, and BT.2408's reference white.
_OVERSHOOT = 1.7  # Compression and scaling lift a highlight by less than this factor.
_KNEE = 0.5  # The share of white up to which tone mapping changes nothing.

_BT2020_LUMA = _floats([0.2627, 0.678, 0.0593])
_YCGCO_TO_RGB = _floats([[1, -1, 1], [1, 1, 0], [1, -1, -1]])
_ICTCP_TO_LMS = np.linalg.inv(_floats([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096)
_HLG_ICTCP_TO_LMS = np.linalg.inv(_floats([[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]) / 4096)
_LMS_TO_RGB = np.linalg.inv(_floats([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096)
_P3 = (0.68, 0.32), (0.265, 0.69), (0.15, 0.06)
_BT709 = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06)
_WIDE_GAMUTS: dict[int, tuple[tuple[float, float], ...]] = {  # The chromaticities of red, green and blue.
    ColorPrimaries.BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
    ColorPrimaries.SMPTE431: _P3,
    ColorPrimaries.SMPTE432: _P3,
}


def to_rgb(
    frame: av.VideoFrame, width: int, height: int, scaler: VideoReformatter, peak: Callable[[], float]
) -> UInt8[np.ndarray, "H W 3"]:
    """Scales and converts a frame. `peak` gives the video's `peak_nits`, and is called only for HDR."""
    is_hdr = frame.color_trc in _HDR
    is_plain = not is_hdr and frame.color_trc != ColorTrc.LINEAR and frame.color_primaries not in _WIDE_GAMUTS
    if is_plain and frame.colorspace not in (_YCGCO, *_CONSTANT_LUMINANCE, _ICTCP):
        return scaler.reformat(frame, width, height, "rgb24", _matrix(frame), interpolation="BICUBIC").to_ndarray()
    light = _light(frame, width, height, scaler)
    if is_hdr:
        light = _tone_mapped(light, peak())
    return np.rint(255 * light.clip(0, 1) ** (1 / _GAMMA)).astype(np.uint8)


def peak_nits(frames: Iterable[av.VideoFrame]) -> float:
    """The luminance of the brightest spot in some HDR frames."""
    scaler, peak = VideoReformatter(), 0.0
    for frame in frames:
        light = _light(frame, min(frame.width, 320), min(frame.height, 240), scaler)
        peak = max(peak, float((light @ _to_xyz(_BT709)[1]).max()))
    return peak


def _matrix(frame: av.VideoFrame) -> Colorspace | None:
    """None leaves the tag in force. With no usable tag, players go by the primaries or the size."""
    if frame.colorspace in _SCALER_MATRICES or frame.format.is_rgb:
        return None
    if frame.color_primaries == ColorPrimaries.BT2020 or frame.color_trc in _HDR:
        return Colorspace.BT2020
    is_hd = frame.width >= 1280 or frame.height > 576
    is_jpeg = frame.format.name.startswith("yuvj") and frame.colorspace == _UNTAGGED
    is_derived = frame.colorspace != _UNTAGGED and frame.color_primaries == ColorPrimaries.BT709
    return Colorspace.ITU709 if is_derived or (is_hd and not is_jpeg) else Colorspace.ITU601


def _light(frame: av.VideoFrame, width: int, height: int, scaler: VideoReformatter) -> Colors:
    """Linear BT.709. HDR is in nits, and SDR's white is 1."""
    linear = functools.partial(_linear, frame.color_trc)
    if frame.colorspace in (_YCGCO, *_CONSTANT_LUMINANCE, _ICTCP) and not frame.format.is_rgb:
        signal = _components(frame, width, height, scaler)
        if frame.colorspace == _YCGCO:
            light = linear(signal @ _YCGCO_TO_RGB.T)
        elif frame.colorspace == _ICTCP:
            to_lms = _HLG_ICTCP_TO_LMS if frame.color_trc == ColorTrc.ARIB_STD_B67 else _ICTCP_TO_LMS
            light = linear(signal @ to_lms.T) @ _LMS_TO_RGB.T
        else:
            light = _from_constant_luminance(signal, linear)
    else:
        rgb = scaler.reformat(frame, width, height, "gbrp16le", _matrix(frame), interpolation="BICUBIC").to_ndarray()
        light = _linear_table(frame.color_trc)[np.asarray(rgb, np.uint16)]
    if frame.color_trc == ColorTrc.ARIB_STD_B67:  # The scene's light on BT.2100's display of 1000 nits.
        light = 1000 * light * (light @ _BT2020_LUMA).clip(0)[..., None] ** 0.2
    is_bt2020 = frame.color_trc in _HDR and frame.color_primaries == ColorPrimaries.UNSPECIFIED
    gamut = _WIDE_GAMUTS.get(ColorPrimaries.BT2020 if is_bt2020 else frame.color_primaries, _BT709)
    return light @ np.linalg.solve(_to_xyz(_BT709), _to_xyz(gamut)).T


def _components(frame: av.VideoFrame, width: int, height: int, scaler: VideoReformatter) -> Colors:
    """Luma from 0 to 1, and chroma round 0. Under one matrix on both sides, the scaler only scales."""
    same = Colorspace.ITU709
    scaled = scaler.reformat(
        frame, width, height, "yuv444p16le", same, same, "BICUBIC", dst_color_range=ColorRange.MPEG
    )
    return (_floats(scaled.to_ndarray()) / 256 - _floats([16, 128, 128])) / _floats([219, 224, 224])


def _from_constant_luminance(signal: Colors, linear: Callable[[Colors], Colors]) -> Colors:
    """BT.2020's table 4: luma encodes the true luminance, so green is found in linear light."""
    luma, blue, red = np.moveaxis(signal, -1, 0)
    red, blue = luma + red * np.where(red < 0, 1.7184, 0.9936), luma + blue * np.where(blue < 0, 1.9404, 1.5816)
    light = linear(np.stack([red, luma, blue], -1))
    light[..., 1] = (light[..., 1] - light[..., ::2] @ _BT2020_LUMA[::2]) / _BT2020_LUMA[1]
    return light


def _linear(transfer: int, signal: Colors) -> Colors:
    signal = signal.clip(0, 1)
    if transfer == ColorTrc.SMPTE2084:
        root = signal ** (32 / 2523)
        return 10000 * ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    if transfer == ColorTrc.ARIB_STD_B67:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return signal if transfer == ColorTrc.LINEAR else signal**_GAMMA


@functools.cache
def _linear_table(transfer: int) -> Float[np.ndarray, " levels"]:
    return _linear(transfer, np.linspace(0, 1, 2**16)).astype(np.float32)


@functools.cache
def _to_xyz(gamut: tuple[tuple[float, float], ...]) -> Float[np.ndarray, "3 3"]:
    """White is D65."""
    *primaries, white = _floats([(x / y, 1, (1 - x - y) / y) for x, y in (*gamut, (0.3127, 0.329))])
    return np.transpose(primaries) * np.linalg.solve(np.transpose(primaries), white)


def _tone_mapped(nits: Colors, peak: float) -> Colors:
    """One curve serves the whole video, so that what stands still keeps its colour.

    An HDR copy of an SDR video has its white at one of two levels, and nothing above. It is given back unchanged.
    """
    light = nits / (_SDR_WHITE if peak < _OVERSHOOT * _SDR_WHITE else _HDR_WHITE)
    if peak < _OVERSHOOT * _HDR_WHITE:
        return light
    # Reinhard's curve above the knee, which brings the peak to white. Scaling all channels alike keeps the hue.
    level = np.maximum(functools.reduce(np.maximum, np.moveaxis(light, -1, 0)), _KNEE)[..., None]
    excess, most = (level - _KNEE) / (1 - _KNEE), (peak / _HDR_WHITE - _KNEE) / (1 - _KNEE)
    return light / level * (_KNEE + (1 - _KNEE) * excess * (1 + excess / most**2) / (1 + excess))
