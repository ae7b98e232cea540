import av
import numpy as np
import pytest

from dcl_jax.perception.bars import find_picture


def dithered(gray):
    """As FFmpeg brings a video's frame to a GIF's default palette."""
    frame = np.full((320, 480, 3), gray, np.uint8)
    frame[100:150, 200:250] = 200, 30, 30
    return (
        av.VideoFrame.from_ndarray(frame).reformat(format="yuv420p").reformat(format="bgr8").to_ndarray(format="rgb24")
    )


@pytest.mark.parametrize("gray", [120, 130, 140])
def test_a_gifs_dithering_is_no_bar(gray):
    assert find_picture(dithered(gray)).tolist() == [0, 0, 480, 320]
    assert find_picture(np.pad(dithered(gray), ((0, 0), (40, 40), (0, 0)))).tolist() == [40, 0, 520, 320]
