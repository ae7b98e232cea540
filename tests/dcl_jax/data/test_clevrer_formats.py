"""Question files, scene files, submissions and table 1."""

import copy
import gzip
import json

import jax
import numpy as np
import pytest
from program_samples import VOCABULARY

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.data.question_files import parse_video_questions, read_questions
from dcl_jax.data.questions import Choice, Key, Question, VideoQuestions
from dcl_jax.data.scenes import find_scene_files, parse_scene, read_object_ids, read_scene
from dcl_jax.data.submissions import write_submission
from dcl_jax.evaluation.accuracies import question_accuracies, question_only_baseline
from dcl_jax.evaluation.scoring import answer_questions, prediction
from dcl_jax.facts import Event, EventKind
from dcl_jax.programs.tables import Thresholds
from dcl_visa.errors import InputError

BALL = {"color": "red", "material": "metal", "shape": "sphere"}
CUBE = {"color": "gray", "material": "rubber", "shape": "cube"}

# The ball is in view on frames 5 to 14, and hits the resting cube on frame 8.
SIM = {
    "objects": [BALL | {"id": 7}, CUBE | {"id": 3}],
    "predictions": [
        {
            "what_if": -1,
            "trajectory": [
                {
                    "frame_index": t,
                    "objects": [CUBE | {"x": 50 + t / 100, "y": 75}] + [BALL | {"x": 20, "y": 3 * t}] * (t in (5, 10)),
                }
                for t in (0, 5, 10, 15, 20)
            ],
            "collisions": [{"frame": 8, "objects": [CUBE, BALL]}],
        }
    ],
}
ANNOTATION = {
    "object_property": [BALL | {"object_id": 7}, CUBE | {"object_id": 3}],
    "motion_trajectory": [
        {
            "frame_id": t,
            "objects": [
                {"object_id": 3, "location": [0, 0, 0], "velocity": [0.01, 0, 0.5], "inside_camera_view": True},
                {"object_id": 7, "location": [0, t, 0], "velocity": [0, 1, 0], "inside_camera_view": 5 <= t < 15},
            ],
        }
        for t in range(21)
    ],
    "collision": [{"object_ids": [3, 7], "frame_id": 8}],
}
ENTRY = {
    "scene_index": 4,
    "video_filename": "video_00004.mp4",
    "questions": [
        {
            "question_id": 0,
            "question": "How many objects are moving when the video ends?",
            "question_type": "descriptive",
            "program": ["objects", "events", "filter_end", "query_frame", "filter_moving", "count"],
            "answer": "0",
        },
        {
            "question_id": 1,
            "question": "Which of the following is responsible for the sphere's exit?",
            "question_type": "explanatory",
            "program": "events events objects filter_out unique filter_ancestor belong_to".split(),
            "choices": [
                {
                    "choice_id": index,
                    "choice": f"the presence of the {shape}",
                    "program": ["objects", shape, "filter_shape", "unique"],
                    "answer": answer,
                }
                for index, (shape, answer) in enumerate([("cube", "correct"), ("cylinder", "wrong")])
            ],
        },
    ],
}
PARSERS = {
    "sim": (SIM, lambda document: parse_scene(document, VOCABULARY, "given.json")),
    "annotation": (ANNOTATION, lambda document: parse_scene(document, VOCABULARY, "given.json")),
    "questions": (ENTRY, lambda document: parse_video_questions(document, "given.json")),
}


def saved(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def edited(document, place, value):
    document = json.loads(json.dumps(document))
    parent = document
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = copy.deepcopy(value)
    return document


def places(value, prefix=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*prefix, key)
        yield from places(child, (*prefix, key))


@pytest.mark.parametrize("document", [SIM, ANNOTATION])
def test_both_scene_formats_give_the_same_facts(document, tmp_path):
    path = saved(tmp_path / "scene.json", document)
    scene = read_scene(path, VOCABULARY)
    facts = facts_of(scene, VOCABULARY)
    assert facts.objects == [BALL, CUBE]
    assert read_object_ids(path) == (7, 3)
    assert facts.events == [
        Event(EventKind.START, (), 0),
        Event(EventKind.END, (), 20),
        Event(EventKind.IN, (0,), 5),
        Event(EventKind.OUT, (0,), 15),
        Event(EventKind.COLLISION, (0, 1), 8),
    ]
    assert facts.motion["moving"][0, 5:15].all()
    assert facts.motion["stationary"][1].all()
    np.testing.assert_allclose(scene.centers[1, 0], [0.5, 0.5], atol=1e-6)
    assert (np.diff(scene.centers[0, 5:15, 0]) > 0.01).all()  # The ball goes right, between samples too.


def test_removing_an_object_keeps_the_collisions_of_the_others():
    document = edited(SIM, ("objects",), [*SIM["objects"], CUBE | {"color": "blue", "id": 0}])
    facts = facts_of(parse_scene(document, VOCABULARY, "sim"), VOCABULARY)
    assert facts.counterfactual == {0: set(), 1: set(), 2: {(0, 1)}}


def test_a_sim_files_own_predictions_are_not_read():
    run = copy.deepcopy(SIM["predictions"][0])
    run["trajectory"].append({"frame_index": 130, "objects": []})
    run["collisions"].append({"frame": 140, "objects": [CUBE, BALL]})
    document = SIM | {"predictions": [{"what_if": 0}, run]}
    scenes = (parse_scene(one, VOCABULARY, "sim") for one in (document, SIM))
    jax.tree.map(np.testing.assert_array_equal, *scenes)


@pytest.mark.parametrize("name", PARSERS)
def test_files_as_people_save_them_give_the_clean_result(name, tmp_path):
    document, _ = PARSERS[name]
    document = [document] if name == "questions" else document
    read = read_questions if name == "questions" else lambda path: read_scene(path, VOCABULARY)
    words = {"gray": "Grey", "sphere": "SPHERE", "descriptive": "Descriptive", "correct": "Correct", "0": 0}
    if name == "questions":
        del words["gray"]
    messy = jax.tree.map(lambda leaf: words.get(leaf, leaf) if isinstance(leaf, str) else str(leaf), document)
    path = tmp_path / "messy.json.gz"
    path.write_bytes(gzip.compress(json.dumps(messy, indent=1).replace("\n", "\r\n").encode("utf-8-sig")))
    jax.tree.map(np.testing.assert_array_equal, read(path), read(saved(tmp_path / "clean.json", document)))


@pytest.mark.parametrize("name", PARSERS)
def test_damage_anywhere_gives_a_message_and_never_a_crash(name):
    document, parse = PARSERS[name]
    rng = np.random.default_rng(0)
    every_place = list(places(document))
    damage = [None, [], {}, "", "pink", -3, 2.5, 10**400, float("nan"), True, [[1]], {"a": 1}]
    messages = []
    for _ in range(600):
        try:
            parse(edited(document, every_place[rng.integers(len(every_place))], damage[rng.integers(len(damage))]))
        except InputError as error:
            messages.append(str(error))
    assert len(messages) > 400
    assert all(message.startswith("given.json") for message in messages)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("sim", ("objects", 0, "color"), "pink", "object 7: 'color' must be one of gray, red"),
        ("sim", ("objects", 0), CUBE | {"id": 7}, "object gray rubber cube appears 2 times"),
        ("sim", ("predictions", 0, "collisions", 0, "objects", 0, "color"), "blue", "blue rubber cube is not in the"),
        ("sim", ("predictions", 0, "trajectory", 4, "frame_index"), 10**9, "end by frame 185"),
        ("sim", ("objects",), 33 * [BALL], "33 objects, over the limit of 32"),
        ("annotation", ("motion_trajectory", 2, "frame_id"), 99, "lacks frame 2"),
        ("annotation", ("motion_trajectory", 2, "objects"), [], "frame 2: 0 of the 2 objects are listed"),
        ("annotation", ("collision", 0, "frame_id"), 21, "collision 0: frame 21 lies outside 0 to 20"),
        ("questions", ("questions", 1, "question_id"), 0, "video_00004.mp4: question_id 0 appears 2 times"),
        ("questions", ("questions", 1, "choices", 0, "answer"), "maybe", "00004.mp4, question 1, choice 0: 'answer'"),
        ("questions", ("questions", 0, "question_type"), "other", "video_00004.mp4, question 0: 'question_type'"),
    ],
)
def test_messages_name_the_place_and_the_cause(name, place, value, message):
    document, parse = PARSERS[name]
    with pytest.raises(InputError, match=message):
        parse(edited(document, place, value))


def test_scene_files_are_found_at_any_depth_and_only_once(tmp_path):
    with pytest.raises(InputError, match="holds no sim_"):
        find_scene_files(tmp_path)
    paths = {12: saved(tmp_path / "a/b/sim_00012.json", SIM), 3: saved(tmp_path / "annotation_00003.json", ANNOTATION)}
    saved(tmp_path / "._sim_00001.json", {})
    assert {index: str(path) for index, path in find_scene_files(tmp_path).items()} == jax.tree.map(str, paths)
    saved(tmp_path / "c/annotation_00012.json", ANNOTATION)
    with pytest.raises(InputError, match="are for the same video"):
        find_scene_files(tmp_path)


def test_from_files_to_a_submission_whatever_the_labels(tmp_path):
    unlabelled = json.loads(json.dumps(ENTRY).replace('"answer"', '"other"'))
    scenes = {4: parse_scene(SIM, VOCABULARY, "sim")}
    for entry, table_size in ((ENTRY, 2), (unlabelled, 0)):
        videos = read_questions(saved(tmp_path / "questions.json", [entry, entry | {"scene_index": 5}]))
        answers = answer_questions(videos, scenes, VOCABULARY, Thresholds())
        predictions = {key: prediction(key, answer) for key, answer in answers.items()}
        problems = {key: answer.problem for key, answer in answers.items() if answer.problem}
        assert list(problems) == [Key(4, 1, 1)]
        assert problems[Key(4, 1, 1)].startswith("the cylinder is absent")
        assert len(question_accuracies(videos, predictions)) == table_size
        write_submission(tmp_path / "out.json", videos, predictions)
        answered, without_scene = json.loads((tmp_path / "out.json").read_text())
        assert answered["scene_index"] == 4
        assert answered["questions"][0] == {"question_id": 0, "answer": "0"}
        assert answered["questions"][1]["choices"][0] == {"choice_id": 0, "answer": "correct"}
        assert without_scene["questions"][0] == {"question_id": 0, "answer": "error"}


def with_choices(question_id, kind, *answers, text="What?"):
    return Question(question_id, text, kind, choices=tuple(Choice(i, "it", answer=a) for i, a in enumerate(answers)))


def test_accuracies_match_hand_computed_values():
    questions = (
        *(Question(i, "What?", "descriptive", answer=answer) for i, answer in enumerate(["2", "red", "no", None])),
        with_choices(4, "explanatory", "correct", "wrong"),
        with_choices(5, "explanatory", "correct", "wrong"),
        with_choices(6, "explanatory"),
        with_choices(7, "predictive", None, None),
    )
    predictions = {Key(0, 0): "2", Key(0, 1): "blue", Key(0, 3): "1"}
    predictions |= {Key(0, 4, 0): "correct", Key(0, 4, 1): "wrong", Key(0, 5, 0): "correct"}
    assert question_accuracies([VideoQuestions(0, "v.mp4", questions)], predictions) == {
        "descriptive": {"questions": 3, "per_question": 100 / 3},
        "explanatory": {"questions": 3, "per_question": 100 / 3, "options": 4, "per_option": 75},
    }


def test_the_baseline_gives_the_commonest_answer_to_a_wording():
    def video(*rows):
        questions = [Question(i, text, "descriptive", answer=answer) for i, (text, answer) in enumerate(rows)]
        return [VideoQuestions(0, "v.mp4", tuple(questions))]

    training = video(
        ("How many red cubes enter?", "1"),
        ("How many balls enter?", "1"),
        ("How many objects enter?", "2"),
        *3 * [("How many objects exit?", "0")],
        *4 * [("Are there any collisions?", "yes")],
    )
    asked = video(("How many metal cylinders enter?", "5"), ("How many collisions happen?", None), ("Why?", None))
    assert list(question_only_baseline(training, asked, VOCABULARY).values()) == ["1", "0", "yes"]


def test_real_annotations_follow_the_datasets_conventions(real_data):
    files = find_scene_files(real_data / "clevrer/annotations")
    assert len(files) == 10
    for path in files.values():
        facts = facts_of(read_scene(path, VOCABULARY), VOCABULARY)
        assert facts.visible.shape[1] == 128
        for kind, objects, frame in facts.events:
            if kind in (EventKind.IN, EventKind.COLLISION):
                assert facts.visible[objects, frame].all()
                assert facts.motion["moving"][objects, frame].any()


def test_real_sim_files_have_objects_that_move_as_they_enter(real_data):
    entries = []
    for path in list(find_scene_files(real_data / "clevrer/calibration_scenes").values())[:100]:
        facts = facts_of(read_scene(path, VOCABULARY), VOCABULARY)
        assert facts.visible.shape[1] == 126
        entries += [facts.motion["moving"][e.objects[0], e.frame] for e in facts.events if e.kind == EventKind.IN]
    assert len(entries) > 150
    assert np.mean(entries) > 0.98
