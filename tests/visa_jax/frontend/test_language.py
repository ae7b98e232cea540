"""Roles from the real parser and from files, word vectors, and the way from a clip to segments."""

import gzip
import pathlib
import runpy

import numpy as np
import pytest

from dcl_visa.errors import InputError
from dcl_visa.io import files
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import Clip, Sources, read_clips
from visa_jax.data.labels import Detection
from visa_jax.data.query import Query
from visa_jax.data.roles import roles_record
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.pipeline import Frontend, FrontendConfig
from visa_jax.frontend.roles import ParsedRoles, StoredRoles
from visa_jax.frontend.segments import caption_detections, resample, segment_labels
from visa_jax.frontend.text_cache import cached_by_text
from visa_jax.frontend.vectors import GloveVectors, HashedVectors, HubVectors
from visa_jax.network.config import NetworkConfig


@pytest.fixture(scope="module")
def parser():
    return ParsedRoles()


def spelled(sentence):
    def words(indices):
        return " ".join(sentence.words[index] for index in indices)

    return {
        None if verb is None else sentence.lemmas[verb]: {(role, words(members)) for role, _, members in arguments}
        for verb, arguments in sentence.structures
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "In the kitchen, the tall man slowly opens a door.",
            {"open": {("agent", "tall man"), ("manner", "slowly"), ("patient", "door"), ("oblique", "In kitchen")}},
        ),
        ("The cat is chased by a dog.", {"chase": {("patient", "cat"), ("agent", "by dog")}}),
        (
            "A woman sits and eats an apple.",
            {"sit": {("agent", "woman")}, "eat": {("agent", "woman"), ("patient", "apple")}},
        ),
        (
            "The boy laughs before he leaves.",
            {"laugh": {("agent", "boy"), ("clause", "before")}, "leave": {("agent", "he")}},
        ),
        ("A man holding a guitar.", {"hold": {("agent", "man"), ("patient", "guitar")}}),
        ("A red car and a truck.", {None: {("agent", "red car truck")}}),
    ],
)
def test_the_parser_finds_who_does_what(parser, text, expected):
    assert spelled(parser([text])[0]) == expected


def test_stored_roles_equal_parsed_ones_and_a_missing_sentence_is_named(parser, tmp_path):
    texts = ["A dog chases a cat.", "Snow."]
    files.write_json_lines(tmp_path / "roles.jsonl", map(roles_record, texts, parser(texts)))
    assert StoredRoles(tmp_path / "roles.jsonl")(texts) == parser(texts)
    with pytest.raises(InputError, match="no roles for 'Rain"):
        StoredRoles(tmp_path / "roles.jsonl")(["Rain."])
    with pytest.raises(InputError, match="en_core_none is not installed"):
        ParsedRoles("en_core_none")(texts)


@pytest.mark.slow
def test_roles_against_gold_propositions(parser, real_data):
    benchmark = runpy.run_path(str(pathlib.Path(__file__).parents[3] / "benchmarks" / "role_scores.py"))
    scores = benchmark["role_scores"](parser, real_data / "roles" / "en_ewt-up-dev.conllu.gz")
    assert scores["predicates"]["precision"] > 90 and scores["arguments"]["precision"] > 60


def test_no_text_is_worked_on_twice_and_another_key_starts_afresh(tmp_path):
    asked = []

    def shout(texts):
        asked.extend(texts)
        return [text.upper().encode() for text in texts]

    assert cached_by_text(["bb", "a", "bb"], shout, tmp_path, "shouts", 1) == [b"BB", b"A", b"BB"]
    assert cached_by_text(["a", "c"], shout, tmp_path, "shouts", 1) == [b"A", b"C"]
    cached_by_text(["a"], shout, tmp_path, "shouts", 2)
    assert asked == ["a", "bb", "c", "a"]


@pytest.mark.parametrize("header", ["", "3 2\r\n"])
def test_glove_sums_a_phrase_and_gives_an_unknown_word_a_hashed_vector(tmp_path, header):
    (tmp_path / "glove").write_bytes(gzip.compress(f"{header}red 3 0\r\ncar name 1 1\r\ncar 0 4\r\n".encode()))
    vectors = GloveVectors(tmp_path / "glove")(["Red car", "car", "zebra"])
    np.testing.assert_allclose(vectors, [[0.6, 0.8], [0, 1], HashedVectors(2)(["zebra"])[0]], atol=1e-6)
    (tmp_path / "glove").write_text("red 3 0\ncar 4\n")
    with pytest.raises(InputError, match="line 2: expected a word and 2 numbers"):
        GloveVectors(tmp_path / "glove")(["car"])


def test_glove_finds_words_beside_punctuation_and_says_when_it_lacks_most(tmp_path, caplog):
    (tmp_path / "glove").write_text("dog 1 0\n. 0 1\n")
    np.testing.assert_allclose(GloveVectors(tmp_path / "glove")(['"Dog."', "."]), [[1, 0], [0, 1]])
    assert not caplog.text
    GloveVectors(tmp_path / "glove")(["ein Hund", "dog"])
    assert "lacks 2 of the 3 words" in caplog.text


@pytest.mark.parametrize(("name", "message"), [("", "is no sentence encoder"), ("tokenizer.json", "is a file")])
def test_a_bad_encoder_is_refused_by_name(tmp_path, name, message):
    for part in ("tokenizer.json", "onnx/model.onnx"):
        files.write_bytes(tmp_path / part, b"version 1")
    with pytest.raises(InputError, match=message):
        HubVectors(str(tmp_path / name))(["dog"])


def test_a_real_glove_file_loads(real_data):
    man, woman, table = GloveVectors(real_data / "glove.6B.300d.sample.txt.gz")(["man", "woman", "table"])
    assert man.shape == (300,) and man @ woman > 0.6 > man @ table


@pytest.mark.slow
def test_hub_vectors_carry_meaning_and_do_not_depend_on_their_batch():
    vectors, long = HubVectors(), "a view of the sea " * 60 + "a dog " * 300
    dog, puppy, table, whole = vectors(["dog", "puppy", "table", long])
    assert dog @ puppy > 0.7 > 0.4 > dog @ table
    np.testing.assert_allclose(vectors(["dog"])[0], dog, atol=1e-5)
    assert whole @ dog > vectors([long[: 18 * 60]])[0] @ dog + 0.1


@pytest.mark.slow
def test_real_captions_are_most_like_their_query_inside_its_moment(real_data):
    folder = real_data / "qvhighlights"
    clips = read_clips(
        Sources(captions=folder / "captions.jsonl.gz").find(read_annotations(folder / "train.jsonl")[:12])
    )
    corpus, inside = (
        Corpus(
            clips,
            Frontend(FrontendConfig(segments=75, frames_per_segment=1), None),
            NetworkConfig(similarity="captions"),
        ),
        0,
    )
    for index, query in enumerate(corpus.queries):
        video = corpus.video(index)
        time = 2 * (video.frames[:, 0] @ corpus.sentence(index).vector).argmax() + 1
        inside += any(start < time < end for start, end in query.windows)
        assert video.objects[video.mask].any((1, 2)).mean() > 0.9
    assert inside >= 7


def test_shuffling_keeps_the_words_and_hides_which_came_first_and_last():
    asked, frontend = [], Frontend(FrontendConfig(vectors="hashed", word_order="shuffled"), None)
    vars(frontend)["roles"] = lambda texts, parse=frontend.roles: asked.extend(texts) or parse(texts)
    query = Query(0, "a", "The woman slowly follows the teacher.", 2)
    Corpus([Clip((query,), (1, 4))], frontend, NetworkConfig())
    (text,) = asked
    assert text != query.text and text == text.capitalize() and text.index(".") == len(text) - 1
    assert sorted(text[:-1].lower().split()) == sorted(query.text[:-1].lower().split())


def test_resampling_averages_over_time():
    rows = np.array([[0.0], [3], [9]])
    np.testing.assert_allclose(resample(rows, 2)[:, 0], [1, 7])
    np.testing.assert_allclose(resample(rows, 6)[:, 0], [0, 0, 3, 3, 9, 9], atol=1e-6)


def test_labels_go_to_the_segments_that_they_cover(parser):
    found = [Detection("objects", "cup", 0, 2.5, 1), Detection("objects", "dog", 2, 9, 0.5)]
    found.append(Detection("actions", "sip", 2, 2, 1))
    assert segment_labels(found, 6, 3) == {
        "objects": [[("cup", 1)], [("dog", 0.5), ("cup", 0.25)], [("dog", 0.5)]],
        "actions": [[], [("sip", pytest.approx(0.01))], []],
    }
    labels = segment_labels(caption_detections(parser(["Snow.", "A young boy is riding a horse."]), 4), 4, 2)
    names = {level: [[name for name, _ in row] for row in rows] for level, rows in labels.items()}
    assert names == {"objects": [["snow"], ["boy", "horse", "young"]], "actions": [[], ["ride"]]}
