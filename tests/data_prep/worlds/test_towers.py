"""The world of block towers, and a model that learns `falling` and the positions in it."""

import collections
import csv
import shutil

import numpy as np
import pytest
from video_files import frames_of, write_video

import dcl_jax
from dcl_jax.concepts.conversion import facts_of
from dcl_jax.data.concepts import read_concepts
from dcl_jax.data.question_files import read_questions
from dcl_jax.data.scenes import read_scene
from dcl_jax.programs.interpreter import interpret
from dcl_visa.data_prep.worlds.towers.generate import generate
from dcl_visa.data_prep.worlds.towers.physics import sample_tower, simulate

TOWERS = read_concepts("towers")


def test_a_tower_falls_just_where_its_centre_of_mass_overhangs():
    for offsets, falls in (
        ([0.45], [0, 0]),
        ([0.55], [0, 1]),
        ([0.2, 0.3], [0, 0, 0]),
        ([0.4, 0.4], [0, 1, 1]),
    ):
        assert simulate(0.35, np.array(offsets), 0.7).falls.tolist() == falls


def test_about_half_the_towers_of_each_height_fall():
    towers = [sample_tower(np.random.default_rng(seed)) for seed in range(90)]
    counts = collections.Counter((len(tower.falls), bool(tower.falls.any())) for tower in towers)
    assert len(counts) == 6 and min(counts.values()) >= 7


def test_the_answers_follow_from_the_annotations(tmp_path):
    generate(tmp_path, {"train": 6}, 0)
    answers = set()
    for video in read_questions(tmp_path / "questions" / "train.json", TOWERS):
        facts = facts_of(read_scene(next(tmp_path.rglob(f"annotation_{video.scene_index:05d}.json")), TOWERS), TOWERS)
        assert [interpret(question.program, facts, TOWERS).answer for question in video.questions] == [
            question.answer for question in video.questions
        ]
        answers.update(question.answer for question in video.questions)
    assert {"yes", "no", "0", "red"} <= answers


@pytest.mark.slow
@pytest.mark.long
def test_falling_is_learned_from_answers_and_tuned_on_ones_own_videos(tmp_path):
    def config_of(name, root, **steps):
        config = dcl_jax.load_config(name)
        config.data.update(root=str(tmp_path / root), cache=str(tmp_path / "cache"))
        for stage, count in steps.items():
            config.stages[stage].steps = count
        return config

    config = config_of("dcl_towers", "towers", parser=200, detector=500, concepts=60, refined_concepts=90)
    config.data.videos.update(train=60, test=12)
    results = dcl_jax.train(config, tmp_path / "run")["test"]
    print(results)
    assert results["unparsed"] == 0 and results["questions"]["descriptive"]["per_question"] > 85
    assert min(results["concepts"]["accuracy"][name] for name in ("color", "position", "falling")) > 85

    (tmp_path / "clips").mkdir()
    entries = read_questions(tmp_path / "towers" / "questions" / "test.json", TOWERS)
    for split, videos in {"train": entries[:4], "validation": entries[4:8]}.items():
        with (tmp_path / "clips" / f"{split}.csv").open("w", newline="") as file:
            rows = [
                (f"clip {video.scene_index}", each.text, each.answer) for video in videos for each in video.questions
            ]
            csv.writer(file).writerows([("video", "question", "answer"), *rows])
        for video in videos:
            frames = (frame.resize((600, 400)) for frame in frames_of(next(tmp_path.rglob(video.video_filename))))
            write_video(tmp_path / "clips" / f"clip {video.scene_index}.mov", frames)
    shutil.rmtree(tmp_path / "towers")
    config = config_of("dcl_towers:own", "clips", refined_concepts=10)
    config.start.model = str(tmp_path / "run")
    assert dcl_jax.train(config, tmp_path / "tuned")["validation"]["questions"]["descriptive"]["per_question"] > 80
    model, clip = dcl_jax.load(tmp_path / "tuned"), tmp_path / "clips" / "clip 15000.mov"
    top, bottom = (model.ground(clip, f"The block at the {place}")["track"][0]["center"] for place in ("top", "bottom"))
    assert top[1] < bottom[1]
