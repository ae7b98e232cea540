"""Grounding and retrieval with the packaged weights: the wordings, the commands, the generator and the scores."""

import json
import re
import shutil

import numpy as np
import pytest
from video_files import frames_of, write_video

import dcl_jax
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.evaluation.expressions import average_precision
from dcl_jax.parser.roles import EXPRESSION
from dcl_jax.parser.templates.expressions import TYPES, Filler, forms
from dcl_jax.perception.boxes import box_iou
from dcl_visa.data_prep import cli as data_cli
from dcl_visa.io import files

# Object n is in view from its first frame to its last, and moves from the frame MOVES[n] on.
OBJECTS = ["gray metal cube", "blue rubber sphere", "green metal cylinder", "yellow metal cylinder", "red metal sphere"]
IN_VIEW, MOVES = [(20, 100), (10, 50), (5, 127), (0, 127), (0, 127)], [0, 0, 0, 200, 15]
COLLISIONS = {15: [2, 4], 60: [0, 4]}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    def state(n, frame):
        seen, speed = IN_VIEW[n][0] <= frame <= IN_VIEW[n][1], float(frame >= MOVES[n])
        place = [0, n / 2 - 1, 0.2]
        return {"object_id": 10 + n, "location": place, "velocity": [speed, 0, 0], "inside_camera_view": seen}

    objects = [dict(zip(("color", "material", "shape"), name.split(), strict=True)) for name in OBJECTS]
    document = {
        "object_property": [{"object_id": 10 + n, **values} for n, values in enumerate(objects)],
        "motion_trajectory": [{"frame_id": t, "objects": [state(n, t) for n in range(5)]} for t in range(128)],
        "collision": [{"frame_id": t, "object_ids": [10 + n for n in pair]} for t, pair in COLLISIONS.items()],
    }
    files.write_json(path := tmp_path_factory.mktemp("scene") / "annotation_00000.json", document)
    return path


@pytest.fixture(scope="module")
def labelled(world, tmp_path_factory):
    path = tmp_path_factory.mktemp("expressions") / "expressions.json"
    assert data_cli.main(["expressions", str(world), "--out", str(path), "--queries", "40"]) == 0
    return path


@pytest.mark.parametrize(
    ("expression", "objects", "frame"),
    [
        ("The collision between the red sphere and the gray cube", [10, 14], 60),
        ("The collision that happens after the blue sphere exits the scene.", [10, 14], 60),
        ("The collision that happens before the gray object enters the scene.", [12, 14], 15),
        ("The green object enters the scene before the rubber sphere enters the scene", [12], 5),
        ("The cube exits the scene after the sphere enters the scene", [10], 101),
        ("The metal cylinder that is stationary when the sphere enters the scene", [13], None),
        ("A video that contains a gray metal cube that enters the scene.", [10], None),
        ("A video that contains a collision that happens after the gray metal cube enters the scene.", [10, 14], 60),
        ("A video that contains an object that collides with the gray metal cube.", [14], None),
        ("A video that contains an object to collide with the green metal cylinder.", [14], None),
        ("A video that contains a collision between the gray cube and the metal sphere", [10, 14], 60),
        ("the collision between the Grey block and the shiny ball", [10, 14], 60),
        ("collision of red ball and green cylinder", [12, 14], 15),
        ("the red sphere hits the cube", [10, 14], 60),
        ("A clip showing the second collision", [10, 14], 60),
        ("The last collision", [10, 14], 60),
        ("the cube's entrance", [10], 20),
        ("The exit of the blue sphere", [11], 51),
        ("The second object to collide with the red sphere", [10], None),
        ("yellow cylinder", [13], None),
    ],
)
def test_the_papers_wordings_and_others(model, scene, expression, objects, frame):
    found = model.ground(scene, expression)
    assert (found["object_ids"], found.get("frame_id")) == (objects, frame) and found["score"] > 0.99


def test_a_pairs_other_collisions_are_in_the_result(model, scene, tmp_path):
    document, text = files.read_json(scene), "The collision between the gray cube and the metal sphere"
    document["collision"].append({"frame_id": 90, "object_ids": [10, 14]})
    files.write_json(twice := tmp_path / scene.name, document)
    found = model.ground(twice, text)
    assert sorted([found["frame_id"], *found["other_frame_ids"]]) == [60, 90]
    assert "other_frame_ids" not in model.ground(scene, text)


def test_fresh_expressions_of_every_form_are_parsed_exactly(model):
    fill, known = Filler(np.random.default_rng(1), clevrer_vocabulary()), list(forms(clevrer_vocabulary())) * 15
    phrases = [form.for_grounding(fill) for form in known] + [
        form.for_retrieval(fill) for form in known if form.retrieves
    ]
    parses = model.parser.parse([phrase.text for phrase in phrases], [EXPRESSION] * len(phrases))
    assert [(item.problem, " ".join(item.program)) for item in parses] == [(None, item.program) for item in phrases]


def test_the_expressions_in_the_docs_are_understood(model, pytestconfig):
    text = (pytestconfig.rootpath / "docs" / "usage.md").read_text()
    examples = set(re.findall(r'"((?:The|A) [\w ]+)"', text)) - {"A video that contains"}
    assert len(examples) > 12
    for example in examples:
        assert model.expression(example).program


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("The purple cube", "nothing matches 'The purple cube'"),
        ("The collision between the cube and the yellow cylinder", "nothing matches"),
        ("The collision between the cube and the cube", "nothing matches"),
        ("The sphere", "ambiguous. It matches the blue rubber sphere (object 11); the red metal sphere (object 14)"),
        ("The pink cube", "'pink' is unknown"),
        ("How many cubes are moving?", "was not understood"),
        ("", "it is empty"),
    ],
)
def test_ground_says_why_it_has_no_answer(run, scene, expression, message):
    status, out, log = run("ground", scene, expression)
    assert (status, out) == (2, "") and message in log


def test_retrieval_says_when_nothing_matches(run, scene, tmp_path):
    options = "--videos", scene.parent, "--index", tmp_path
    status, out, log = run("retrieve", "A video that contains a purple cube", *options)
    assert status == 0 and "(no match)" in out and "No video matches" in log
    assert "match" not in "".join(run("retrieve", "A video that contains a gray cube", *options)[1:])


def test_expressions_are_ranked_for_a_video(model, scene):
    texts = ["A video that contains a purple cube", "A video that contains a cube that exits the scene"]
    ranked = model.rank_expressions(scene, texts)
    assert [(row["expression"], round(row["score"])) for row in ranked] == [(texts[1], 1), (texts[0], 0)]


def test_boxes_and_frames_are_the_videos_own(run, world, labelled, tmp_path):
    entry = files.read_json(labelled)["grounding"][0]
    video, tracks = next(world.rglob(entry["video"])), np.array(entry["tracks"]) * (960, 640, 960, 640)
    doubled = (frame.resize((960, 640)) for frame in frames_of(video) for _ in range(2))
    video = write_video(tmp_path / "large and quick.mp4", doubled, 50)
    thing, hit = (next(row for row in entry["expressions"] if row["type"] == kind) for kind in ("object", "collision"))

    found = json.loads(run("ground", video, hit["expression"], "--json")[1])
    boxes = tracks[hit["object_ids"], hit["frame_id"]]
    assert abs(found["frame_id"] - 2 * hit["frame_id"]) <= 6 and len(found["object_ids"]) == 2
    assert box_iou(np.array(found["box"]), np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)]) > 0.7

    track = json.loads(run("ground", video, thing["expression"], "--json")[1])["track"]
    true = tracks[thing["object_ids"][0]]
    assert len(track) == pytest.approx(2 * true.any(1).sum(), abs=12)
    assert np.mean([box_iou(np.array(row["box"]), true[row["frame_id"] // 2]) for row in track]) > 0.7


def test_retrieve_puts_the_positive_videos_first(run, world, labelled, tmp_path):
    query = next(row for row in files.read_json(labelled)["retrieval"] if row["type"] == "collision")
    arguments = "retrieve", query["expression"], "--videos", world / "videos", "--index", tmp_path, "--json"
    ranked = json.loads(run(*arguments)[1])
    assert {row["video"] for row in ranked if row["score"] > 0.5} == set(query["videos"])
    assert len(ranked) == 4 and [row["score"] for row in ranked] == sorted(row["score"] for row in ranked)[::-1]
    assert json.loads(run(*arguments, "--top", 1)[1]) == ranked[:1]


def test_the_projected_boxes_are_those_of_the_rendered_masks(world, labelled):
    for entry in files.read_json(labelled)["grounding"]:
        masks = np.array(files.read_json(world / "truth" / f"truth_{entry['video'][6:11]}.json")["boxes"])
        assert np.median(box_iou(masks * 480, np.array(entry["tracks"]) * 480)[masks.any(-1)]) > 0.93


def test_average_precision_takes_no_luck_from_ties():
    positive = np.array([True, False, True, False])
    assert average_precision(np.array([4.0, 3, 2, 1]), positive) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(np.zeros(4), positive) == 0.5


def test_evaluation_gives_tables_3_and_4_and_other_videos_score_low(model, run, world, labelled, tmp_path):
    results = dcl_jax.evaluate_expressions(model, labelled, videos=world)
    grounding, retrieval = results["grounding"], results["retrieval"]
    assert results["unparsed"] == 0 and list(retrieval) == [*TYPES, "video_to_text"]
    assert min(grounding[kind]["accuracy"] for kind in ("object", "collision")) > 80
    assert grounding["in"]["frame_difference"] < 3 and min(row["map"] for row in retrieval.values()) > 85

    videos = sorted(world.rglob("*.mp4"))
    for source, name in zip(videos[1:], videos, strict=False):
        shutil.copyfile(source, tmp_path / name.name)
    arguments = "evaluate", "--expressions", labelled, "--videos", tmp_path
    status, _, log = run(*arguments)
    assert status == 2 and videos[-1].name in log
    swapped = json.loads(run(*arguments, "--skip-bad", "--json")[1])
    assert swapped["skipped_videos"] == 1 and swapped["retrieval"]["video_to_text"]["map"] < 60
    assert swapped["grounding"]["object"]["expressions"] == grounding["object"]["expressions"]
    assert swapped["grounding"]["object"]["accuracy"] < 30


@pytest.mark.slow
def test_table_3_measures_what_is_wrong_with_the_labels(model, world, labelled, tmp_path):
    """With true boxes of half their area the IoU halves, and events that are 10 frames off count so."""
    document = files.read_json(labelled) | {"gallery": [], "retrieval": []}
    for entry in document["grounding"]:
        tracks = np.array(entry["tracks"])
        tracks[..., 2] = (tracks[..., 0] + tracks[..., 2]) / 2
        entry["tracks"] = tracks
        for row in entry["expressions"]:
            if row["type"] != "object":
                row["frame_id"] += -10 if row["type"] == "out" or row["frame_id"] > 110 else 10
    files.write_json(tmp_path / "wrong.json", document)
    table = dcl_jax.evaluate_expressions(model, tmp_path / "wrong.json", videos=world)["grounding"]
    assert table["object"]["miou"] == pytest.approx(47, abs=5)
    assert [table[kind]["frame_difference"] for kind in TYPES[1:]] == pytest.approx([10] * 3, abs=3)
