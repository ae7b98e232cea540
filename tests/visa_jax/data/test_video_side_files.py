"""Captions, detections and features, as VISA reads them."""

import re
import shutil

import h5py
import numpy as np
import pytest

from dcl_visa.errors import InputError
from dcl_visa.io import files
from visa_jax.data.clips import Sources, read_clips
from visa_jax.data.features import Location, feature_catalog, read_features
from visa_jax.data.labels import Detection
from visa_jax.data.query import Query


def clip_of(folder, kind, duration, **record):
    np.save(folder / "a.npy", np.ones((4, 3)))
    files.write_json_lines(folder / "lines", [{"vid": "a", **record}])
    sources = {kind: folder / "lines"} | ({"features": folder} if kind == "detections" else {})
    return read_clips(Sources(**sources).find([Query(0, "a", "A dog.", duration)]))[0]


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
        ({"captions": ["a", "b", 3]}, r"'captions\[2\]' must be some text, not 3"),
        ({"segments": [{"start": 2, "end": 1}]}, "before its start"),
        ({"segments": [{"start": 2000, "end": 4000}]}, "starts at 2000, and the video lasts 6 seconds"),
        ({"segments": [{"start": 0, "end": 1, "object": []}]}, r"'segments\[0\]\.object' is not a key"),
        ({"segments": [{"start": 0, "end": 1, "objects": [{"label": "a", "score": -9}]}]}, "at least 0"),
    ],
)
def test_a_bad_line_is_refused_with_its_video_and_cause(tmp_path, record, message):
    (problem,) = clip_of(tmp_path, "captions" if "captions" in record else "detections", 6, **record).problems
    assert re.search(rf"line 1 \(a\): .*{message}", problem)


def test_a_damaged_archive_of_features_is_refused_or_reads_the_same(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", features=(features := np.arange(60.0).reshape(10, 6)))
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            np.testing.assert_array_equal(read_features(Location(path)), features)
        except InputError:
            refused += 1
    assert refused > len(whole) / 2


FEATURES = np.arange(60, dtype=np.float32).reshape(10, 6)


def hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


def zipped(folder):
    (folder / "in").mkdir()
    np.save(folder / "in" / "Ab-1.npy", FEATURES)
    return shutil.make_archive(folder / "store", "zip", folder, "in")


STORES = {
    "VSLNet": lambda folder: np.save(folder / "Ab-1.npy", FEATURES) or folder,
    "LGI": lambda folder: np.save(folder / "Ab-1.npy", FEATURES[:, None, None].astype(np.float16)) or folder,
    "a batch of one": lambda folder: np.save(folder / "Ab-1.mp4.npy", FEATURES[None]) or folder,
    "Lighthouse": lambda folder: np.savez(folder / "v_Ab-1.npz", features=FEATURES, other=[1]) or folder,
    "C3D": lambda folder: hdf5(folder / "c3d.hdf5", **{"v_Ab-1/c3d_features": FEATURES.astype(float)}),
    "2D-TAN": lambda folder: hdf5(folder / "tan.h5", **{"Ab-1": FEATURES, "ab-1": -FEATURES}),
    "a zip": zipped,
}


@pytest.mark.parametrize("store", STORES)
def test_every_store_gives_the_same_rows_for_every_spelling_of_an_id(tmp_path, store):
    catalog = feature_catalog(STORES[store](tmp_path))
    for video in ("Ab-1", "v_Ab-1", "Ab-1.mp4", "v_Ab-1.MP4"):
        np.testing.assert_array_equal(read_features(catalog.find(video)), FEATURES)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.ones(4), "a vector for each time"),
        (np.ones((4, 3, 2)), "a vector for each time"),
        (np.ones((0, 3)), "a vector for each time"),
        (np.full((4, 3), 1e300), "not finite"),
        (np.array([["1", "2"]]), "expected numbers"),
        (np.array([{}], object), "no array of numbers"),
    ],
)
def test_an_array_that_is_no_features_is_refused(tmp_path, values, message):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=message):
        read_features(Location(tmp_path / "a.npy"))


def test_an_hdf5_file_reads_no_other_file_and_nothing_past_the_limit(tmp_path):
    other = hdf5(tmp_path / "other.h5", a=FEATURES)
    with h5py.File(path := hdf5(tmp_path / "links.h5", a=h5py.ExternalLink(other, "a")), "a") as file:
        file.create_dataset("huge", (2**20, 2**10), np.float32)
    for key, message in (("a", "links to another file"), ("huge", "the limit of")):
        with pytest.raises(InputError, match=message):
            read_features(Location(path, key))
