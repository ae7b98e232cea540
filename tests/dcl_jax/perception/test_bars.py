import av
import numpy as np
import pytest

from dcl_jax.perception.bars import find_picture


@pytest.mark.parametrize("bar", [0, 40])
def test_a_gifs_dithering_is_no_bar(real_data, bar):
    with av.open(str(real_data / "clevrer" / "videos" / "video_00001.mp4")) as container:
        frame = next(container.decode(video=0)).reformat(format="bgr8").to_ndarray(format="rgb24")
    assert find_picture(np.pad(frame, ((0, 0), (bar, bar), (0, 0)))).tolist() == [bar, 0, 480 + bar, 320]
