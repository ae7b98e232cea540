"""Captions, detections and features, as VISA reads them."""

import numpy as np
import pytest

from dcl_visa import files
from dcl_visa.errors import InputError
from visa_jax.formats.annotations import Query
from visa_jax.formats.videos import Detection, open_clips, read_features


def clip_of(folder, kind, duration, **record):
    np.save(folder / "a.npy", np.ones((4, 3)))
    files.write_json_lines(folder / "lines", [{"vid": "a", **record}])
    sources = {kind: folder / "lines"} | ({"features": folder} if kind == "detections" else {})
    return open_clips([Query(0, "a", "A dog.", duration)], **sources)[0]


@pytest.mark.parametrize(("duration", "expected"), [(5, "abc"), (6, "abc"), (6.2, "abc"), (4, "ab"), (8, "abcc")])
def test_captions_fill_the_video_and_may_be_off_by_one(tmp_path, duration, expected):
    assert clip_of(tmp_path, "captions", duration, captions=list("abc")).captions == tuple(expected)


def test_detections_keep_their_times_and_scores(tmp_path):
    segment = {"start": "1", "end": 2, "objects": [{"label": "Red_Cup", "score": 0.5}], "actions": [{"label": "sip"}]}
    found = clip_of(tmp_path, "detections", 6, segments=[segment]).detections
    assert found == (Detection("objects", "red cup", 1, 2, 0.5), Detection("actions", "sip", 1, 2, 1))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"captions": ["a"]}, "1 captions of 2 'seconds' each do not fill its 6 seconds"),
        ({"captions": ["a", "b", 3]}, "a list of texts"),
        ({"segments": [{"start": 2, "end": 1}]}, "before its start"),
        ({"segments": [{"start": 2000, "end": 4000}]}, "starts at 2000, and the video lasts 6 seconds"),
        ({"segments": [{"start": 0, "end": 1, "object": []}]}, "has 'object'"),
        ({"segments": [{"start": 0, "end": 1, "objects": [{"label": "a", "score": -9}]}]}, "at least 0"),
    ],
)
def test_a_bad_line_is_refused_with_its_video_and_cause(tmp_path, record, message):
    with pytest.raises(InputError, match=rf"line 1 \(a\): .*{message}"):
        clip_of(tmp_path, "captions" if "captions" in record else "detections", 6, **record)


def test_a_damaged_archive_of_features_is_refused_or_reads_the_same(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", features=(features := np.arange(60.0).reshape(10, 6)))
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(read_features(path), features)
        except InputError:
            refused += 1
    assert refused > len(whole) / 2
