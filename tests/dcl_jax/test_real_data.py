"""The packaged weights on real files. Run with -s to see the figures."""

import collections

import calibration
import numpy as np
import predicted_tracks
import pytest
from any_camera.copies import copies
from any_camera.labels import PEOPLE, Counts, count_boxes, count_events, described, f1, videos_of
from robustness import agreement, conversions, summary

import dcl_jax
from dcl_jax.data.scenes import find_scene_files, read_scene
from dcl_jax.evaluation.perception import COLLISION_TOLERANCE, aligned, concept_table, count_concepts

LABELS = {
    0: "annotations/annotation_00000.json",
    1000: "annotations/annotation_01000.json",
    10000: "annotations/annotation_10000.json",
    12000: "scenes/sim_12000.json",
    15000: "scenes/sim_15000.json",
}
# Video 1's labels give no positions, so its objects are matched by their attributes.
VIDEO_1_OBJECTS = ["red rubber cube", "purple metal sphere", "blue rubber cylinder", "gray rubber sphere"]
VIDEO_1_COLLISIONS = [((0, 1), 17), ((1, 3), 37)]


def video(real_data, index):
    return real_data / "clevrer" / "videos" / f"video_{index:05d}.mp4"


def counts_in_video_1(description):
    names = {item["id"]: "{color} {material} {shape}".format(**item) for item in description["objects"]}
    right = len(set(names.values()) & set(VIDEO_1_OBJECTS))
    matched = sum(
        any(
            {names[id_] for id_ in hit["object_ids"]} == {VIDEO_1_OBJECTS[index] for index in pair}
            and abs(hit["frame_id"] - frame) <= COLLISION_TOLERANCE
            for hit in description["collisions"]
        )
        for pair, frame in VIDEO_1_COLLISIONS
    )
    return {
        "objects": len(VIDEO_1_OBJECTS),
        "objects_right": right,
        "objects_spurious": len(names) - right,
        "collisions": len(VIDEO_1_COLLISIONS),
        "collisions_found": len(description["collisions"]),
        "collisions_matched": matched,
    }


def test_the_six_labelled_videos(model, real_data):
    vocabulary = model.encoder.vocabulary
    scenes = []
    for index, name in LABELS.items():
        encoded, labels = model.encode(video(real_data, index)), read_scene(real_data / "clevrer" / name, vocabulary)
        scenes.append((encoded.scene, aligned(labels, encoded.source_frames)))
    counts = collections.Counter(concept_table([count_concepts(scenes, vocabulary)])["counts"])
    counts.update(counts_in_video_1(model.describe(video(real_data, 1))))
    print(dict(counts))
    assert counts["objects_right"] >= 0.95 * counts["objects"]
    assert counts["objects_spurious"] <= 1
    assert 2 * counts["collisions_matched"] >= 0.9 * (counts["collisions"] + counts["collisions_found"])


def labelled_collisions(model, real_data):
    """Each one's video, its two objects by all three attributes, and its frame."""
    yield from ((1, [VIDEO_1_OBJECTS[n] for n in pair], frame) for pair, frame in VIDEO_1_COLLISIONS)
    for index, name in LABELS.items():
        labels = model.describe(real_data / "clevrer" / name)
        names = {item["id"]: "{color} {material} {shape}".format(**item) for item in labels["objects"]}
        yield from ((index, [names[n] for n in hit["object_ids"]], hit["frame_id"]) for hit in labels["collisions"])


@pytest.mark.slow
def test_each_labelled_collision_is_grounded_and_retrieved(model, real_data, tmp_path):
    gallery, marks = model.index(real_data / "clevrer" / "videos", index=tmp_path), []
    for index, (one, other), frame in labelled_collisions(model, real_data):
        found = model.ground(video(real_data, index), f"The collision between the {one} and the {other}")
        ranked = model.retrieve(gallery, f"A video that contains a collision between the {one} and the {other}")
        is_first = ranked[0]["video"] == video(real_data, index).name and ranked[0]["score"] > ranked[1]["score"]
        marks.append((abs(found["frame_id"] - frame), is_first))
    print(f"Among {len(ranked)} videos, each collision's frame difference and whether its video is first: {marks}")
    assert sum(error <= COLLISION_TOLERANCE and is_first for error, is_first in marks) >= 0.9 * len(marks) > 10


def test_the_first_question_of_clevrer(model, real_data):
    question = "What is the shape of the object to collide with the purple object?"
    assert model.ask(video(real_data, 0), question)["answer"] == "sphere"


def test_two_objects_that_enter_together_are_a_tie(model, real_data):
    with pytest.raises(dcl_jax.InputError, match="it is a tie"):
        model.ask(video(real_data, 0), "What is the color of the first object to enter the scene?")


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 1000, 15000])
def test_a_converted_video_gives_the_same_objects_and_collisions(model, real_data, tmp_path, index):
    original = summary(model, video(real_data, index))
    for name, path, rate in conversions(video(real_data, index), tmp_path):
        assert agreement(original, summary(model, path, rate)) == (True, True), name
    assert original[1]


@pytest.mark.parametrize(
    "name", [PEOPLE[2], *(pytest.param(name, marks=pytest.mark.slow) for name in (*PEOPLE[:2], PEOPLE[3]))]
)
def test_a_video_of_people_is_refused_for_what_it_shows(model, real_data, name):
    with pytest.raises(
        dcl_jax.InputError, match=r"cannot be read: .*(not rigid objects|cannot be tracked|does not recognise)"
    ):
        model.describe(real_data / "videos" / name)


def test_balls_on_a_table_are_read_with_no_option(model, real_data):
    path = real_data / "tables/pool_0.mp4"
    counts = count_events(path, described(model, path))
    assert f1(counts, "objects") == f1(counts, "collisions") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stride", "objects", "collisions"), [("hvcr", 2, 0.9, 0.7), ("tables", 1, 0.97, 0.9)])
def test_other_renderers_videos(model, real_data, name, stride, objects, collisions):
    """It guards today's figures, which docs/results.md gives for all the videos."""
    counts = Counts()
    for path in videos_of(real_data, name, tuning=False)[::stride]:
        counts.update(count_events(path, described(model, path)))
    print(dict(counts))
    assert f1(counts, "objects") >= objects and f1(counts, "collisions") >= collisions


@pytest.mark.slow
def test_billiard_balls_are_found_by_name(model, real_data):
    pytest.importorskip("transformers")
    path = real_data / "pool/game1_clip3.mp4"
    video = model.encode(path, objects="billiard ball")
    description = model.describe(video, tracks=True)
    assert f1(count_boxes(path, description, last=157), "boxes") >= 0.9
    assert {item["name"] for item in description["objects"]} == {"billiard ball"}
    assert model.ask(video, "How many billiard balls are there?")["answer"] == "7"


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 15000])
def test_copies_at_other_sizes_speeds_and_lights_give_the_same(model, real_data, tmp_path, index):
    original = summary(model, video(real_data, index))
    marks = [agreement(original, summary(model, *copy)) for _, *copy in copies(video(real_data, index), tmp_path)]
    objects, collisions = zip(*marks, strict=True)
    assert all(objects) and sum(collisions) >= len(marks) - 1 == 7  # A gentle hit's frame may move.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("route", "priors", "predictive", "counterfactual"),
    # The network's floors leave a question or two for the rounding of other processors.
    [("rigid", True, 96.0, 90.8), ("rigid", False, 90.0, 90.0), (None, True, 95.9, 90.0), (None, False, 89.5, 89.7)],
)
def test_real_questions_on_given_scenes(real_data, route, priors, predictive, counterfactual):
    questions, scenes = real_data / "clevrer/questions/validation_250.json", real_data / "clevrer/scenes"
    results = dcl_jax.evaluate(dcl_jax.load(route=route), questions, scenes=scenes, clevrer_priors=priors)
    print(results)
    assert results["unparsed"] == 0
    assert results["questions"]["descriptive"]["per_question"] >= 96
    assert results["questions"]["explanatory"]["per_question"] >= 98
    assert round(results["questions"]["predictive"]["per_question"], 1) >= predictive
    assert round(results["questions"]["counterfactual"]["per_question"], 1) >= counterfactual


@pytest.mark.slow
def test_probabilities_are_calibrated_on_given_scenes_with_hidden_frames(model, real_data):
    held_out = list(find_scene_files(real_data / "clevrer/calibration_scenes").values())[350:]
    _, chances, happened = map(
        np.array, zip(*calibration.hidden_frames(model, held_out, (45, 65, 85, 105)), strict=True)
    )
    print(calibration.report(chances, happened))
    assert calibration.calibration_error(chances, happened, above=0.05) < 0.04
    assert np.mean((chances - happened) ** 2) < happened.var() / 3


@pytest.mark.slow
def test_predicted_tracks_on_tables_beat_constant_velocity_and_the_rigid_bodies(model, real_data):
    videos = predicted_tracks.encoded(model, real_data, "tables", tuning=False)
    *_, constant, rigid, learned = predicted_tracks.summary(model.dynamics, videos)
    print(constant, rigid, learned)
    assert learned < 0.6 * min(constant, rigid)
