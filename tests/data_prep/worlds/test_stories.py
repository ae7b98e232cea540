"""The generated world for VISA, and the way from its files to the network's inputs."""

import collections
import json
import shutil

import jax
import numpy as np
import pytest
from snapshots import snapshot

from dcl_visa.data_prep.worlds.stories.generate import SPLITS, generate
from dcl_visa.errors import InputError
from dcl_visa.io.problems import Findings
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import Sources, read_clips
from visa_jax.data.inspection import usable_clips
from visa_jax.data.query import COMPOSITION_TYPES
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.pipeline import Frontend, FrontendConfig
from visa_jax.network.config import NetworkConfig
from visa_jax.task import GroundingTask, Objective


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    root = tmp_path_factory.mktemp("stories")
    generate(root, training_videos=60, test_videos=20, seed=0)
    return root


def clips_of(root):
    queries = read_annotations(root / "test_trivial.json")
    return read_clips(Sources(root / "features", None, root / "detections.jsonl").find(queries))


def corpus_of(root, **settings):
    return Corpus(
        clips_of(root),
        Frontend(FrontendConfig(vectors="hashed", **settings), None, root / "roles.jsonl"),
        NetworkConfig(learned_share=1.0),
    )


def test_novel_pairs_and_words_are_in_no_training_sentence_but_the_pairs_words_are(world):
    roles = {record["sentence"]: record for record in map(json.loads, (world / "roles.jsonl").read_text().splitlines())}
    splits = {name: json.loads((world / f"{name}.json").read_text()).values() for name in SPLITS}
    seen, pairs = set(), set()
    for record in (roles[text] for video in splits["train"] for text in video["sentences"]):
        seen |= set(lemmas := record["lemmas"])
        for structure in record["structures"]:
            for argument in structure["arguments"]:
                governors = argument["words"] + [structure["predicate"]] * (argument["role"] in ("patient", "manner"))
                pairs |= {(lemmas[word], lemmas[argument["head"]]) for word in governors}
    novels = [novel for video in splits["novel_composition"] for novel in video["novels"]]
    held_out = {tuple(pair) for novel in novels for pairs in novel.values() for pair in pairs}
    assert all(novels) and {kind for novel in novels for kind in novel} == set(COMPOSITION_TYPES)
    assert held_out.isdisjoint(pairs) and all(seen.issuperset(pair) for pair in held_out)
    news = [
        [word for group in new.values() for word in group] for video in splits["novel_word"] for new in video["news"]
    ]
    assert all(new and seen.isdisjoint(new) for new in news)


def test_over_half_the_queries_share_their_words_with_another_moment_of_their_video(world):
    queries = read_annotations(world / "train.json")
    words = (query.text.lower().replace("after", "before").strip(".").split() for query in queries)
    bags = collections.Counter((query.video, *sorted(bag)) for query, bag in zip(queries, words, strict=True))
    assert sum(count for count in bags.values() if count > 1) > len(queries) / 2
    assert len({(query.video, query.windows) for query in queries}) == len(queries)


def test_a_finished_world_is_left_alone_and_another_is_refused(world):
    before = snapshot(world)
    generate(world, 60, 20, 0)
    with pytest.raises(InputError, match="another world"):
        generate(world, 60, 20, 1)
    assert snapshot(world) == before


def test_a_bag_of_words_cannot_tell_swapped_roles_apart_and_the_graph_can(world):
    plain, bag = corpus_of(world), corpus_of(world, word_order="bag")
    keys = [(query.video, *sorted(query.text.lower().strip(".").split())) for query in plain.queries]
    one, other = next((keys.index(key), index) for index, key in enumerate(keys) if keys.index(key) != index)
    jax.tree.map(np.testing.assert_array_equal, bag[one], bag[other])
    assert not np.array_equal(plain[one]["sentence"].words, plain[other]["sentence"].words)


@pytest.mark.parametrize("backwards", [False, True])
def test_an_example_keeps_each_query_with_its_moment_even_played_backwards(world, backwards):
    corpus = corpus_of(world, segments=40)
    task = GroundingTask(NetworkConfig(), Objective(queries_per_video=8, reversed_share=backwards), corpus, windows=1)
    example, video = task.example(7, np.random.default_rng(0)), corpus.queries[7].video

    def told(frames, words, scores, window):
        first, last = np.round(32 * np.array(window)).astype(int)
        return words.tobytes(), frames[first:last].tobytes(), scores[..., first:last].tobytes()

    expected = {
        told(
            corpus.video(index).frames,
            corpus.sentence(index).words,
            corpus.matches(index).scores,
            np.divide(query.windows[0], query.duration),
        )
        for index, query in enumerate(corpus.queries)
        if query.video == video
    }
    frames, scores, windows = example["video"].frames, example["matches"].scores, example["windows"][:, 0]
    if backwards:
        frames, scores, windows = frames[31::-1, ::-1], scores[..., 31::-1], 1 - windows[:, ::-1]
    assert {told(frames, *pair) for pair in zip(example["sentence"].words, scores, windows, strict=True)} == expected


def test_each_baseline_sees_only_its_side(world):
    for sees, hidden in (("query", "video"), ("video", "sentence")):
        corpus = corpus_of(world, sees=sees)
        jax.tree.map(np.testing.assert_array_equal, corpus[0][hidden], corpus[len(corpus) - 1][hidden])
    assert not corpus_of(world, sees="query").matches(0).present.any()
    assert [node.text for node in corpus.match_words(0)[0]] == ["something"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "nothing for the video test_trivial_00001"),
        (lambda path: np.save(path, np.ones((9, 7))), "test_trivial_00001 have width 7, not 128"),
        (lambda path: np.save(path, np.full((9, 128), np.nan)), r"test_trivial_00001\.npy: .* not finite"),
        (lambda path: np.save(path, np.array([{}, {}])), "holds no array of numbers"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "it is damaged"),
    ],
)
def test_bad_features_are_refused_by_name(world, tmp_path, damage, message):
    root = shutil.copytree(world, tmp_path / "world")
    damage(root / "features" / "test_trivial_00001.npy")
    findings = Findings()
    assert len(usable_clips(clips_of(root), "test", 128, True, findings)) == 19
    with pytest.raises(InputError, match=message):
        findings.report(skip=False)
