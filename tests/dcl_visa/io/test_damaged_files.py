"""Whatever damage a file has, its reader gives a result or an InputError. Where damage can be told, no wrong result."""

import contextlib
import gzip
import io
import json
import zipfile

import h5py
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from video_samples import picture, read, write

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.parsed_programs import read_parsed_programs
from dcl_jax.data.proposals import encode_mask, parse_proposals, read_proposals
from dcl_jax.data.question_files import parse_video_questions, read_questions
from dcl_jax.data.resnet_weights import import_resnet
from dcl_jax.data.scenes import read_scene
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.catalog import walk
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import Sources
from visa_jax.data.features import feature_catalog, read_features
from visa_jax.data.predictions import read_predictions
from visa_jax.data.query import Query
from visa_jax.data.roles import read_roles
from visa_jax.frontend.vectors import GloveVectors

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
QUERY = Query(7, "a", "A dog runs.", 4)
MASK = encode_mask(np.hypot(*np.mgrid[-9:11, -14:26]) < 6)
CHOICES = [{"choice_id": 0, "choice": "A cube", "program": ["objects"], "answer": "wrong"}]
QUESTION = {"question_id": 0, "question": "Why?", "question_type": "explanatory", "program": ["x"], "choices": CHOICES}
ENTRY = {"scene_index": 3, "video_filename": "video_00003.mp4", "questions": [QUESTION]}
STATE = {"object_id": 0, "location": [0, 0, 0.2], "velocity": [0, 0, 0], "inside_camera_view": True}
ANNOTATION = {
    "object_property": [{"object_id": 0, "color": "red", "material": "metal", "shape": "cube"}],
    "motion_trajectory": [{"frame_id": 0, "objects": [STATE]}],
    "collision": [],
}
KEYED = {"sentences": ["A dog."], "timestamps": [[1, 2]], "novels": [{"v-n": [["a", "b"]]}], "news": [{"ADJ": ["c"]}]}
SEGMENT = {"start": 0, "end": 1, "objects": [{"label": "a", "score": 1}], "actions": []}
STRUCTURE = {"predicate": 0, "arguments": [{"role": "agent", "head": 0, "words": [0]}]}


def side_file(kind):
    def read_clip(path):
        sources = Sources(**{kind: path})
        clip = sources.find([QUERY])[0].read(25)[0]
        sources.problems.add(clip.problems)
        sources.problems.raise_if_any()
        return clip

    return read_clip


DOCUMENTS = {
    "CG": (read_annotations, {"a": KEYED | {"duration": 4}}),
    "QVHighlights": (
        read_annotations,
        {"qid": 7, "vid": "a", "query": "A", "duration": 4, "relevant_windows": [[1, 2]]},
    ),
    "detections": (side_file("detections"), {"vid": "a", "segments": [SEGMENT]}),
    "captions": (side_file("captions"), {"vid": "a", "seconds": 2, "captions": ["A dog.", "A cat."]}),
    "roles": (read_roles, {"sentence": "Run", "words": ["Run"], "lemmas": ["run"], "structures": [STRUCTURE]}),
    "predictions": (lambda path: read_predictions(path, [QUERY]), {"qid": 7, "pred_relevant_windows": [[1, 2, 1]]}),
    "questions": (lambda path: read_questions(path, clevrer_vocabulary()), [ENTRY]),
    "programs": (lambda path: read_parsed_programs([path], [parse_video_questions(ENTRY, "")]), {"3": ENTRY}),
    "proposals": (lambda path: read_proposals(path, ""), {"frames": [{"frame_index": 0, "objects": [{"mask": MASK}]}]}),
    "annotation": (lambda path: read_scene(path, clevrer_vocabulary()).centers, ANNOTATION),
}
TEXTS = {name: (reader, json.dumps(document).encode()) for name, (reader, document) in DOCUMENTS.items()} | {
    "moments": (read_annotations, b'video,start,end,sentence,duration\na,0:01,2.5,"A dog, wet.",9\nb,3,4,A cat.,9\n'),
    "Charades-STA": (read_annotations, b"a 1.0 2.5##A dog.\nb 3 4##A cat.\n"),
    "table": (read_questions, b"video,question,choice,answer\na,How many?,,2\na,What next?,A hit,wrong\n"),
    "GloVe": (lambda path: GloveVectors(path)(["dog", "cat"]), b"dog 1 2 3\ncat 3 2 1\n"),
}
VALUES = st.sampled_from([None, True, -1, 0, 1.5, 1e308, 10**30, "", "x", "\ud800", [], [[]], ["x"], {}, {"x": None}])


def damage(data, draw):
    """Cuts the bytes short, or changes, drops or repeats a few."""
    start = draw(st.integers(0, len(data) - 1))
    end = draw(st.sampled_from([start + 1, start + 7, len(data)]))
    odd = st.sampled_from([b"", b"\0", b'"', b",", b"\n", b"9", b"-", data[start:end] * 2])
    return data[:start] + draw(odd | st.binary(min_size=1, max_size=2)) + data[end:]


def with_a_wrong_value(value, draw):
    if not isinstance(value, dict | list) or not value or not draw(st.integers(0, 5)):
        return draw(VALUES)
    key, changed = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value)))), value.copy()
    changed[key] = with_a_wrong_value(value[key], draw)
    return changed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def attempt(reader, path, data):
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        return (reader(path),)


def assert_refused_or_same(reader, path, whole, damaged):
    expected, found = attempt(reader, path, whole), attempt(reader, path, damaged)
    assert expected
    np.testing.assert_equal(found or expected, expected)


@pytest.mark.parametrize("name", TEXTS)
@SEEDED
@given(data=st.data())
def test_damaged_text_gives_no_traceback_and_in_gzip_no_misreading(folder, name, data):
    reader, whole = TEXTS[name]
    attempt(reader, folder / "file", damage(whole, data.draw))
    packed = gzip.compress(whole, mtime=0)
    assert_refused_or_same(reader, folder / "file", packed, damage(packed, data.draw))


@pytest.mark.parametrize("name", DOCUMENTS)
@SEEDED
@given(data=st.data())
def test_a_wrong_value_gives_no_traceback_and_a_cut_document_is_refused(folder, name, data):
    reader, document = DOCUMENTS[name]
    attempt(reader, folder / "file", json.dumps(with_a_wrong_value(document, data.draw)).encode())
    whole = TEXTS[name][1]
    assert not attempt(reader, folder / "file", whole[: data.draw(st.integers(0, len(whole) - 1))])


def boxes(counts):
    return parse_proposals({"frames": [{"frame_index": 1, "objects": [{"mask": MASK | {"counts": counts}}]}]}, "")


def test_a_mask_that_is_cut_or_has_any_one_character_changed_is_refused():
    whole = MASK["counts"]
    np.testing.assert_allclose(boxes(whole), [[[9 / 40, 4 / 20, 20 / 40, 15 / 20, 1]]])
    for place in range(len(whole)):
        for damaged in (whole[:place], *(whole[:place] + other + whole[place + 1 :] for other in "0259<Ko~é")):
            with contextlib.nullcontext() if damaged == whole else pytest.raises(InputError):
                boxes(damaged)


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def as_hdf5(buffer):
    with h5py.File(buffer, "w") as file:
        file["a/c3d_features"] = FEATURES


def as_zip(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("a.txt", "A dog runs." * 9)


def features(path):
    return read_features(feature_catalog(path).find("a"))


FEATURES = np.arange(60, dtype=np.float32).reshape(10, 6)
LAYER = {"conv1": {"kernel": np.zeros((1, 1, 3, 2))}}
BINARIES = {  # With whether the format has checksums.
    "a.npy": (features, saved(lambda buffer: np.save(buffer, FEATURES)), False),
    "a.npz": (features, saved(lambda buffer: np.savez(buffer, features=FEATURES)), True),
    "a.h5": (features, saved(as_hdf5), False),
    "a.zip": (lambda path: [walk(path), files.read_text(path / "a.txt")][1], saved(as_zip), True),
    "a.safetensors": (
        lambda path: import_resnet(str(path), LAYER),
        safetensors.numpy.save({"conv1.weight": np.ones((2, 3, 1, 1), np.float32)}),
        False,
    ),
}


@pytest.mark.parametrize("name", BINARIES)
@SEEDED
@given(data=st.data())
def test_a_damaged_binary_file_gives_no_traceback_and_a_cut_one_is_refused(folder, name, data):
    reader, whole, has_checksums = BINARIES[name]
    damaged = damage(whole, data.draw)
    assert_refused_or_same(reader, folder / name, whole, damaged if has_checksums else whole)
    attempt(reader, folder / name, damaged)
    assert not attempt(reader, folder / name, whole[: data.draw(st.integers(0, len(whole) - 1))])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "frames/1.png", "frames/1.jpg"])
@SEEDED
@given(data=st.data())
def test_a_damaged_video_gives_no_traceback_and_a_cut_one_loses_no_frame_in_silence(folder, name, data):
    path = folder / name.replace("/", name[-3:] + "/")
    if not (clean := folder / f"clean{path.suffix}").exists():
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(picture(1)).save(clean) if "/" in name else write(clean, range(6))

    def frames(path):
        return read(path.parent if "/" in name else path).frames

    whole = clean.read_bytes()
    attempt(frames, path, damage(whole, data.draw))
    (expected,) = attempt(frames, path, whole)
    for found in attempt(frames, path, whole[: data.draw(st.integers(0, len(whole) - 1))]) or ():
        np.testing.assert_array_equal(found, expected)
