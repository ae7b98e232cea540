import collections
import itertools
import json
import re

import numpy as np
import pytest
from compare_world import counterfactual_from_observed

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.programs.interpreter import interpret
from dcl_visa.data_prep.worlds.clevrer.ground_truth import facts_of
from dcl_visa.data_prep.worlds.clevrer.questions import QuestionCounts, ask_about
from dcl_visa.data_prep.worlds.clevrer.simulation import Body
from dcl_visa.data_prep.worlds.clevrer.world import World, sample_world

MANY = QuestionCounts(descriptive=100, explanatory=15, predictive=1, counterfactual=8)
COLORS = "gray|red|blue|green|brown|cyan|purple|yellow"
THING = rf"(?:(?:{COLORS}) )?(?:(?:metal|rubber) )?(?:sphere|cube|cylinder|object)"


@pytest.fixture(scope="module")
def worlds():
    return [sample_world(np.random.default_rng(seed)) for seed in range(80)]


@pytest.fixture(scope="module")
def videos(worlds):
    return [ask_about(world, np.random.default_rng(seed), MANY) for seed, world in enumerate(worlds)]


@pytest.fixture(scope="module")
def questions(videos):
    return list(itertools.chain(*videos))


def forms(questions):
    texts = [question["question"] for question in questions]
    texts += [choice["choice"] for question in questions for choice in question.get("choices", [])]
    texts = [re.sub(THING, "X", text) for text in texts]
    return {re.sub("color|material|shape", "A", re.sub("moving|stationary", "M", text)) for text in texts}


def test_a_seed_fixes_the_questions(worlds, videos):
    assert ask_about(worlds[5], np.random.default_rng(5), MANY) == videos[5] == json.loads(json.dumps(videos[5]))
    assert ask_about(worlds[5], np.random.default_rng(6), MANY) != videos[5]


def test_counts_are_upper_bounds_and_nothing_repeats(worlds, videos):
    assert ask_about(worlds[0], np.random.default_rng(0), QuestionCounts(0, 0, 0, 0)) == []
    for video in videos:
        types = collections.Counter(question["question_type"] for question in video)
        assert types["descriptive"] == 100
        assert all(count <= getattr(MANY, name) for name, count in types.items())
        assert [question["question_id"] for question in video] == list(range(len(video)))
        assert len({question["question"] for question in video}) == len(video)


def test_every_referent_is_there_and_programs_name_what_the_words_name(worlds, videos):
    concepts = set(clevrer_vocabulary().concepts)
    for world, video in zip(worlds[:20], videos, strict=False):
        facts = facts_of(world)
        for question in video:
            for choice in question.get("choices", [{"choice": "", "program": []}]):
                program = choice["program"] + question["program"]
                assert interpret(program, facts, clevrer_vocabulary()).problem is None
                words = re.findall(r"([a-z]+?)s?\b", f"{choice['choice']} {question['question']}")
                assert concepts.intersection(words) == concepts.intersection(program)


def test_every_kind_of_wording_occurs(questions):
    found = forms(questions)
    assert len(forms([q | {"choices": []} for q in questions if q["question_type"] == "counterfactual"])) == 24
    assert len(forms([q | {"choices": []} for q in questions if q["question_type"] == "explanatory"])) == 8
    assert len(forms([q for q in questions if q["question_type"] == "predictive"])) == 2 + 2
    clauses = ["", " when the video begins", " when the video ends"]
    clauses += [f" when the X {verb} the scene" for verb in ("enters", "exits")]
    openings = ["Are there any M Xs", "How many M Xs are there", "How many Xs are M"]
    openings += [f"What {a} the {b}" for a in ("A is", "is the A of") for b in ("M X", "X that is M")]
    assert {f"{opening}{clause}?" for opening in openings for clause in clauses} <= found
    assert {"Are there collisions?", "the X's entrance", "the X's entering the scene", "the presence of the X"} <= found


def test_real_wordings_occur(questions, real_data):
    real = json.loads((real_data / "clevrer/questions/validation_250.json").read_text())
    missing = forms([question for video in real for question in video["questions"]]) - forms(questions)
    # These need two exits, which about one video in thirty has.
    assert all("second X that exits" in form for form in missing)


def test_answers_are_balanced(questions):
    def shares(values):
        counts = collections.Counter(values)
        return {value: count / counts.total() for value, count in counts.items()}

    def answers(subtype):
        return shares(question["answer"] for question in questions if question.get("question_subtype") == subtype)

    subtypes = shares(question["question_subtype"] for question in questions if "answer" in question)
    expected = {"count": 0.364, "exist": 0.182, "query_color": 0.168, "query_shape": 0.154, "query_material": 0.133}
    assert subtypes == pytest.approx(expected, abs=0.025)
    assert answers("exist")["yes"] == pytest.approx(0.5, abs=0.04)
    assert max(answers("count").values()) < 0.32
    assert min(answers("count")[count] for count in "01234") > 0.04
    for subtype, size in ("query_color", 8), ("query_material", 2), ("query_shape", 3):
        assert max(answers(subtype).values()) < 1 / size + 0.08
    for question_type in "explanatory", "counterfactual":
        choices = [question["choices"] for question in questions if question["question_type"] == question_type]
        assert set(map(len, choices)) == {1, 2, 3, 4}
        assert shares(choice["answer"] for choice in itertools.chain(*choices))["wrong"] == pytest.approx(0.5, abs=0.04)
    predictive = [question["choices"] for question in questions if question["question_type"] == "predictive"]
    assert {(one["answer"], other["answer"]) for one, other in predictive} == {
        ("correct", "wrong"),
        ("wrong", "correct"),
    }


def test_a_query_never_filters_by_what_it_asks(questions):
    for question in questions:
        subtype = question.get("question_subtype", "")
        if subtype.startswith("query") and question["program"][0] == "objects":
            subject = question["question"].split(" when ")[0]
            assert question["answer"] not in subject


def test_removals_change_what_happens(worlds):
    assert counterfactual_from_observed(worlds, np.random.default_rng(0)) == pytest.approx(55, abs=10)


@pytest.fixture(scope="module")
def staged_answers():
    """Red enters and hits blue, which hits green. Gray stands apart until yellow, which enters late, hits it."""
    world = World.of(
        [
            Body("red", "metal", "sphere", position=(0, -3.2), velocity=(0, 3)),
            Body("blue", "rubber", "cylinder", position=(0, -1)),
            Body("green", "rubber", "sphere", position=(0.2, 0.3)),
            Body("gray", "metal", "cube", position=(-2, -1)),
            Body("yellow", "rubber", "sphere", position=(-10.6, -1), velocity=(2.9, 0)),
        ]
    )
    assert [(frame >= 128, *pair) for frame, *pair in world.run.collisions] == [(0, 0, 1), (0, 1, 2), (1, 3, 4)]
    answers = {}
    for seed in range(12):
        for question in ask_about(world, np.random.default_rng(seed), QuestionCounts(10_000 * (seed < 4), 20, 2, 20)):
            answers[question["question"]] = question.get("answer")
            for choice in question.get("choices", []):
                named = frozenset(world_names(world, choice["program"]))
                answers[
                    question["question_type"],
                    *world_names(world, question["program"]),
                    named,
                    "negate" in question["program"],
                ] = choice["answer"]
    return answers


def world_names(world, program):
    """The colours of the objects that a program refers to, sorted."""
    references = re.findall(r"objects (.*?)unique", " ".join(program))
    return sorted(
        body.color
        for reference in references
        for body in world.bodies
        if set(reference.split()[::2]) <= {body.color, body.material, body.shape}
    )


def test_descriptive_answers_of_a_staged_world(staged_answers):
    expected = {
        "How many collisions happen?": "2",
        "How many spheres enter the scene?": "2",
        "Are there any cubes that enter the scene?": "no",
        "How many objects are stationary?": "1",
        "How many stationary objects are there when the video begins?": "3",
        "Are there any moving cylinders when the video begins?": "no",
        "What color is the last object that enters the scene?": "yellow",
        "What shape is the stationary object?": "cube",
        "What color is the first object to collide with the cylinder?": "red",
        "What color is the last object to collide with the cylinder?": "green",
    }
    asked = {text: staged_answers[text] for text in expected if text in staged_answers}
    assert len(asked) >= 8
    assert asked.items() <= expected.items()


def test_choices_of_a_staged_world(staged_answers):
    def answer(*subject, choice, negated=False):
        return staged_answers[*subject, frozenset(choice.split()), negated]

    assert answer("explanatory", "blue", "green", choice="red blue") == "correct"
    assert answer("explanatory", "blue", "green", choice="red") == "correct"
    assert answer("explanatory", "blue", "green", choice="gray") == "wrong"
    assert answer("explanatory", "blue", "green", choice="gray", negated=True) == "correct"
    assert answer("explanatory", "blue", "red", choice="blue green") == "wrong"
    assert answer("predictive", choice="gray yellow") == "correct"
    assert answer("counterfactual", "red", choice="blue green") == "wrong"
    assert answer("counterfactual", "red", choice="gray yellow") == "correct"
    assert answer("counterfactual", "blue", choice="red green") == "correct"
    assert answer("counterfactual", "blue", choice="red green", negated=True) == "wrong"
