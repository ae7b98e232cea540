"""Free questions and their choices, from the text to the reply. Run with -s to see the figures on real data."""

import json
import re

import numpy as np
import pytest
from own_words import scores
from own_words.__main__ import outcomes_of
from program_samples import VOCABULARY
from story_scene import CENTERS, FACTS

import dcl_jax
from dcl_jax.concepts.conversion import scene_of


@pytest.fixture(scope="module")
def ask(model):
    """The scene's own counterfactuals stand, so that no answer depends on the dynamics."""
    given, scene = dcl_jax.load(route="observed"), scene_of(FACTS, CENTERS, VOCABULARY)
    given.parser = model.parser
    return lambda *arguments: given.ask(scene, *arguments)


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Is the ball shiny?", {"answer": "yes", "understood": "Is the sphere metal?"}),
        ("Do the two cubes ever touch?", {"answer": "no"}),
        ("Which object leaves the scene?", {"answer": "gray rubber cylinder", "object_ids": [2]}),
        ("What hits the blue block?", {"answer": "red metal sphere, gray rubber cylinder", "object_ids": [0, 2]}),
        ("Are there more spheres than cubes?", {"answer": "no"}),
        ("Does the ball arrive before the first collision?", {"answer": "yes"}),
        ("When does the ball enter?", {"answer": "frame 10", "frame_id": 10, "seconds": 0.4}),
        ("How often is the blue cube hit?", {"answer": "2"}),
        ("Which way does the ball go?", {"answer": "right"}),
        ("Which is fastest at the end?", {"answer": "blue rubber cube"}),
        ("Is the ball left of the blue cube in the last frame?", {"answer": "yes"}),
        ("why dose the cylinder start moving", {"answer": "blue rubber cube", "object_ids": [1]}),
        ("Is the ball responsible for the last collision?", {"answer": "yes"}),
        ("Would the cylinder still move without the ball?", {"answer": "no", "threshold": 0.5}),
        ("Will the ball hit the cyan one?", {"answer": "no"}),
        ("What will happen next?", {"answer": "no collision", "events": []}),
    ],
)
def test_each_kind_of_question(ask, question, expected):
    assert ask(question).items() >= expected.items()


@pytest.mark.parametrize(
    ("question", "correct", "wrong"),
    [
        ("How many cubes are there?", ["2", "Two.", "two cubes"], ["3", "none", "not sure", "None of the above"]),
        ("Is the ball shiny?", ["Yes, it is"], ["no", "I don't know"]),
        ("What is the ball made of?", ["shiny", "It is metal"], ["rubber", "wood"]),
        ("What colour is the ball?", ["None of the above"], ["grey", "pink"]),
        ("What leaves the scene?", ["the grey cylnder", "The rubber one"], ["the ball", "nothing"]),
        ("Which way does the ball go?", ["To the right", "from left to right"], ["left", "up", "It is stationary."]),
        (
            "Which way does the blue cube go?",
            ["right", "Up and to the right."],
            ["Down and to the right.", "Right to left"],
        ),
        ("Which way does the cyan cube go?", ["The cube is stationary."], ["Up and to the left."]),
        ("When does the cylinder leave?", ["frame 90", "3.6 s"], ["frame 40", "after 1 second"]),
        (
            "Which of the following is responsible for the gray cylinder moves to the right?",
            ["the red ball came from the left", "the blue cube bumped the cylinder"],
            ["the ball hit the cyan cube"],
        ),
    ],
)
def test_any_question_takes_choices(ask, question, correct, wrong):
    verdicts = [choice["answer"] for choice in ask(question, correct + wrong)["choices"]]
    assert verdicts == ["correct"] * len(correct) + ["wrong"] * len(wrong)


@pytest.mark.parametrize(
    ("question", "choices"),
    [
        ("How many cubes are there?", ["more than 3", "1 or 2", "", "red", "twenty two"]),
        ("What is the ball made of?", ["non-metal", "Both metal and rubber", "anything but metal"]),
        ("What hits the blue cube?", ["the pink sphere", "two cubes", "only the red sphere"]),
        ("Which way does the cyan cube go?", ["It is not stationary", "It is still moving", "It comes from the left"]),
        ("When does the ball enter?", ["before frame 10", "not 0.4 s"]),
    ],
)
def test_a_choice_that_states_no_one_answer_is_refused(ask, question, choices):
    for choice in choices:
        with pytest.raises(dcl_jax.InputError, match="was not understood"):
            ask(question, [choice])


def test_with_choices_an_ambiguity_counts_only_if_it_changes_a_verdict(ask):
    assert [c["answer"] for c in ask("What is the cube made of?", ["rubber", "metal"])["choices"]] == [
        "correct",
        "wrong",
    ]
    with pytest.raises(dcl_jax.InputError, match="the cube is ambiguous"):
        ask("What colour is the cube?", ["blue", "red"])
    reply = ask("Which of the following is responsible for the cube hits the cylinder?", ["the blue cube's entrance"])
    assert "blue rubber cube" in reply["understood"] and "first motion" in reply["choices"][0]["understood"]


def test_a_choice_that_turns_on_an_unknown_attribute_is_refused(model):
    video = dcl_jax.EncodedVideo("It", VOCABULARY, scene_of(FACTS, CENTERS, VOCABULARY), range(4), np.arange(100))
    video = video.without(np.arange(12).reshape(4, 3) == 6)  # The cylinder's colour.
    assert model.ask(video, "What leaves the scene?", ["the red ball"])["choices"][0]["answer"] == "wrong"
    with pytest.raises(dcl_jax.InputError, match="depends on the color of object 2"):
        model.ask(video, "What leaves the scene?", ["the gray cylinder"])


def test_a_scene_without_tracks_has_no_places(model):
    scene = dcl_jax.make_scene(VOCABULARY, scene_of(FACTS, CENTERS, VOCABULARY).attributes)
    for question, lacking in (("Where is the ball?", "centers"), ("Does the ball stop?", "motion")):
        with pytest.raises(dcl_jax.InputError, match=f"Give `{lacking}`"):
            model.ask(scene, question)


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("What colour is the block?", "the cube is ambiguous"),
        ("Which way does the green ball go?", "the green sphere is absent"),
        ("When does the blue cube hit the cyan cube?", "is absent"),
        ("Why does the blue cube hit the cyan cube?", "there is no collision between"),
        ("Is the ball left of the cylinder at the end?", "the cylinder is absent at the end"),
        ("How many times does the ball stop?", "cannot be counted"),
        ("Which way is the cylinder going at the end?", "absent at that time"),
        ("What will happen if the green ball is removed?", "the green sphere is absent"),
    ],
)
def test_a_refusal_offers_a_question_that_this_video_answers(ask, question, cause):
    with pytest.raises(dcl_jax.InputError, match=cause) as refusal:
        ask(question)
    assert all(quoted in question for quoted in re.findall(r"(?<!\w)['\"](.+?)['\"](?!\w)", str(refusal.value)))
    assert ask(str(refusal.value).partition("Try: ")[2])["answer"]


def test_ground_takes_tracks_and_retrieve_says_that_it_cannot(model, tmp_path):
    scene = scene_of(FACTS, CENTERS, VOCABULARY)
    assert model.ground(scene, "show me where the ball smacks into a box")["frame_id"] == 40
    assert model.ground(scene, "the cube that moves to the right")["object_ids"] == [1]
    assert model.ground(scene, "the cylinder starts moving").items() >= {"type": "start_moving", "frame_id": 71}.items()
    with pytest.raises(dcl_jax.InputError, match="an index does not keep"):
        model.retrieve(tmp_path, "a cube that moves to the right")


def test_the_command_keeps_its_output_for_the_answer_and_reports_any_question(run, world, tmp_path):
    scene, question = next(world.rglob("annotation_15000.json")), "Which object is fastest at frame 20?"
    reply = json.loads(run("ask", scene, question, "--json")[1])
    status, out, log = run("ask", scene, question, "--report", tmp_path / "page.html")
    assert (status, out) == (0, f"{reply['answer']}\n") and f"Understood as: {reply['understood']}\n" in log
    assert reply["understood"] in (tmp_path / "page.html").read_text()


def test_a_stored_bilstm_runs_our_operators_and_judges_choices():
    stored, scene = dcl_jax.load("packaged:fixed_camera"), scene_of(FACTS, CENTERS, VOCABULARY)
    assert stored.run(scene, "objects sphere filter_shape unique null get_direction")["answer"] == "right"
    choices = stored.ask(scene, "How many cubes are there?", ["two", "3", "not sure"])["choices"]
    assert [choice["answer"] for choice in choices] == ["correct", "wrong", "wrong"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "right", "wrong"), [("own_words", 90, 2), ("held_out", 90, 2), ("mvbench", 92, 8)])
def test_questions_that_others_worded(model, real_data, name, right, wrong):
    outcomes = outcomes_of(model, name, real_data)
    print(shares := scores.shares(outcomes))
    assert shares[scores.RIGHT] >= right and shares[scores.WRONG] <= wrong
    group, least = ("direction", 90) if name == "mvbench" else ("to refuse", 100)
    assert scores.shares(outcomes, group)[scores.RIGHT] >= least


@pytest.mark.slow
def test_events_that_people_described(model, real_data):
    outcomes = outcomes_of(model, "humans", real_data)
    questions, options = (scores.shares(outcomes, group) for group in ("questions", "options"))
    print(questions, options)
    assert questions[scores.REFUSED] <= 16 and options[scores.RIGHT] >= 54  # It guards docs/results.md's figures.
