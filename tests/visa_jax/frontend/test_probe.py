"""The probe, on videos whose features plainly show a door and a cup."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest

import visa_jax
from dcl_visa.io.problems import Problems
from visa_jax.data.clips import Clip, Clips
from visa_jax.data.labels import Detection
from visa_jax.data.query import Query
from visa_jax.data.sentence import Argument, Sentence, Structure
from visa_jax.data.training_labels import read_training_labels
from visa_jax.frontend import ridge
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.nodes import sentence_nodes
from visa_jax.frontend.pipeline import Frontend, FrontendConfig
from visa_jax.frontend.probe import ProbeConfig
from visa_jax.frontend.probe_training import fit_probes
from visa_jax.network.config import NetworkConfig
from visa_jax.training import check

TEXTS = "man open door", "man close door", "man lift cup"


def parse(text):
    words = tuple(text.replace("someone is", "someone").split())
    return Sentence(words, words, (Structure(1, (Argument("agent", 0, (0,)), Argument("patient", 2, (2,)))),))


@pytest.fixture
def frontend():
    frontend = Frontend(FrontendConfig(frames_per_segment=1, vectors="hashed", probe=ProbeConfig(penalty=1.0)), None)
    vars(frontend)["roles"] = lambda texts: list(map(parse, texts))
    return frontend


def video(seed):
    """Opening and closing have the same frames, in the other order. Each event lasts for four seconds."""
    rng = np.random.default_rng(seed)
    features = rng.normal(0, 0.1, (24, 6)) + rng.normal(size=6)
    starts = 8 * rng.permutation(3) + rng.integers(5, size=3)
    for start, column, values in zip(starts, (0, 0, 1), ([-3, -1, 1, 3], [3, 1, -1, -3], 2), strict=True):
        features[start : start + 4, column] += values
    queries = (Query(f"{seed}#{x}", f"v{seed}", text, 24, ((x, x + 4),)) for text, x in zip(TEXTS, starts, strict=True))
    return Clip(tuple(queries), features.shape), features.astype(np.float32)


def clips_of(videos):
    return Clips([clip for clip, _ in videos], lambda index: videos[index][1])


def test_the_probe_finds_the_sentences_words_in_new_videos_even_by_the_order_of_frames(frontend):
    probe = fit_probes(clips_of([video(seed) for seed in range(30)]), frontend, {}).final
    for clip, features in map(video, range(30, 40)):
        scores, embeddings = probe(features, 24)
        for query, label in zip(clip.queries, ("action open", "event close door", "patient cup"), strict=True):
            ((start, end),) = query.windows
            assert start <= scores[:, probe.labels.index(label)].argmax() < end
        ((start, end),) = clip.queries[2].windows
        assert start <= (embeddings @ frontend.vectors(["lift cup"])[0]).argmax() < end


def test_a_videos_true_intervals_do_not_shape_its_own_input(frontend):
    """They change the scale of every label a little, and nothing along time."""
    videos = [video(seed) for seed in range(12)]
    clip, features = videos[0]
    moved = clip._replace(queries=tuple(replace(query, windows=((20, 24),)) for query in clip.queries)), features
    fitted = [
        fit_probes(clips_of([first, *videos[1:]]), frontend, {0: [Detection("actions", "lift cup", *window, 1)]})
        for first, window in ((videos[0], (0, 9)), (moved, (12, 24)))
    ]

    def curves(probe):
        outputs = np.hstack(probe(features, 24))
        return outputs / np.linalg.norm(outputs, axis=0)

    np.testing.assert_allclose(*(curves(probes.out_of_fold[0]) for probes in fitted), atol=1e-3)
    assert abs(curves(fitted[0].final) - curves(fitted[1].final)).max() > 0.01


def test_labelled_actions_teach_words_that_no_sentence_has_and_a_rare_one_is_unknown_out_of_fold(frontend):
    videos = [video(seed) for seed in range(12)]
    labels = {i: [Detection("actions", "hold mug/cup", *videos[i][0].queries[2].windows[0], 1)] for i in range(3)}
    final, out_of_fold = fit_probes(clips_of(videos), frontend, labels)
    column, (clip, features) = final.labels.index("event hold mug"), video(50)
    assert 0 <= final(features, 24)[0][:, column].argmax() - clip.queries[2].windows[0][0] < 4
    assert not out_of_fold[0].known[column] and any(probe.known[column] for probe in out_of_fold)


def test_a_long_video_of_several_scenes_is_read_scene_by_scene(frontend):
    probe = fit_probes(clips_of([video(seed) for seed in range(30)]), frontend, {}).final
    features = video(40)[1]
    alone, late = (probe(np.concatenate([features + shift] * 3 + [features] * 3), 144)[0][96:120] for shift in (0, 9))
    np.testing.assert_allclose(late, alone, atol=1e-3)


def test_wide_features_are_fitted_in_fewer_dimensions(frontend, monkeypatch):
    monkeypatch.setattr(ridge, "_MAX_WIDTH", 40)
    wide = [(clip._replace(shape=(24, 60)), np.tile(features, 10)) for clip, features in map(video, range(31))]
    probe, (clip, features) = fit_probes(clips_of(wide[1:]), frontend, {}).final, wide[0]
    assert (
        0 <= probe(features, 24)[0][:, probe.labels.index("patient cup")].argmax() - clip.queries[2].windows[0][0] < 4
    )


def test_without_detections_the_papers_nodes_are_the_probes_best_labels(frontend):
    probe = fit_probes(clips_of([video(seed) for seed in range(30)]), frontend, {}).final
    corpus = Corpus(clips_of([video(40)]), frontend, NetworkConfig(matching=False, learned_share=1.0), [probe])
    words, start = corpus.node_words(2), corpus.queries[2].windows[0][0]
    assert words.actions[start + 2, 0] == "lift" and words.objects[start + 2, 0] == "cup"
    assert corpus.matches(2) is None and corpus.video(2).actions[start + 2, 0].any()


def test_one_video_is_enough_to_fit(frontend):
    clips = clips_of([video(0)])
    corpus = Corpus(clips, frontend, NetworkConfig(learned_share=1.0), fit_probes(clips, frontend, {}).out_of_fold)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(corpus[0]))


def test_a_sentences_nodes_hang_on_their_predicate():
    assert [node[:3] for node in sentence_nodes("A man opens it.", parse("man open door"))] == [
        ("sentence", "A man opens it.", -1),
        ("action", "open", -1),
        ("event", "open door", 1),
        ("agent", "man", 1),
        ("patient", "door", 1),
    ]


def read_labels(folder, record, names="c000 Opening a door\nc001 Sitting down\n"):
    (folder / "labels.jsonl").write_text(json.dumps({"vid": "v1"} | record) + '\n{"vid": "held_out", "actions": 3}\n')
    (folder / "names.txt").write_text(names)
    clips, problems = clips_of([video(0), video(1)]), Problems()
    return read_training_labels(folder / "labels.jsonl", folder / "names.txt", clips, problems), problems.found


def test_an_action_is_a_class_or_a_name_and_other_videos_lines_are_not_read(tmp_path):
    record = {"objects": ["Door"], "actions": [[0, 1, 2], ["c001", 5, 3], ["Lifting a cup", 0, 1]]}
    labels, problems = read_labels(tmp_path, record)
    assert not problems and list(labels) == [1]
    assert [found[1:4] for found in labels[1]] == [
        ("door", 0, 24),
        ("opening a door", 1, 2),
        ("sitting down", 3, 5),
        ("lifting a cup", 0, 1),
    ]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"actions": [[7, 1, 2]]}, "the action 7 has no name"),
        ({"actions": [[0, 1]]}, "is missing"),
        ({"actions": [[0, 500, 600]]}, "starts at 500, and the video lasts 24"),
        ({"action": []}, "'action' is not a key"),
    ],
)
def test_a_bad_label_is_named_with_its_line(tmp_path, record, message):
    (problem,) = read_labels(tmp_path, record)[1]
    assert "line 1 (v1)" in problem and message in problem


@pytest.mark.parametrize("names", ["Opening a door\n", "c000\n", "c000 Opening\n0 Closing\n"])
def test_a_bad_name_is_refused(tmp_path, names):
    with pytest.raises(visa_jax.InputError, match=r"names\.txt, line \d: expected a new class"):
        read_labels(tmp_path, {}, names)


@pytest.mark.parametrize("name", ["visa_charades_clip", "visa_charades_cg"])
def test_annotations_and_features_are_enough_but_a_misspelt_name_is_not_skipped(tmp_path, name):
    (tmp_path / "features").mkdir()
    splits = ["train", "test_trivial"] + ["novel_word", "novel_composition"] * (name == "visa_charades_cg")
    for seed, split in enumerate(splits):
        np.save(tmp_path / "features" / split, video(seed)[1])
        entry = {"duration": 24, "sentences": [TEXTS[0]], "timestamps": [[0, 4]]}
        (tmp_path / f"{split}.json").write_text(json.dumps({split: entry}))
    places = [f"--config.data.root={tmp_path}", f"--config.data.cache={tmp_path}/cache"]
    findings = check(visa_jax.load_config(name, places))
    findings.report(skip=False)
    assert set(findings.counts) == set(splits)
    with pytest.raises(visa_jax.InputError, match=r"novl\.json"):
        check(visa_jax.load_config(name, [*places, "--config.data.splits.novel_word=novl.json"])).report(skip=False)
