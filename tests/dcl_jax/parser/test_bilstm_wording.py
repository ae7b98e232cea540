"""With a stored BiLSTM, human wording gives the clean wording's program, or a message that names the cause."""

import numpy as np
import pytest
from question_samples import entries, generated_videos

import dcl_jax
from dcl_jax.parser.roles import CHOICE, QUESTION

PARTNER = "What is the color of the object to collide with the gray sphere?"


@pytest.fixture(scope="module")
def parser():
    return dcl_jax.load("packaged:fixed_camera").parser


@pytest.mark.parametrize(
    ("role", "typed", "clean"),
    [
        (QUESTION, PARTNER.upper(), PARTNER),
        (QUESTION, "  what is the  color of the object to collide with the gray sphere\n", PARTNER),
        (QUESTION, "What\u2019s the colour of the thing that collides with the grey ball?", PARTNER),
        (QUESTION, "What colour was the object that hit the grey ball?", PARTNER),
        (
            QUESTION,
            "How many shiny balls are static when the video starts?",
            "How many metal spheres are stationary when the video begins?",
        ),
        (QUESTION, "Is there a moving box at the end?", "Are there any moving cubes when the video ends?"),
        (
            QUESTION,
            "What shape is the first thing to leave?",
            "What shape is the first object that exits the scene?",
        ),
        (QUESTION, "How many collisions are there?", "How many collisions happen?"),
        (QUESTION, "How many balls are there in the video?", "How many spheres are there?"),
        (QUESTION, "Is there a red block?", "Are there any red cubes?"),
        (QUESTION, "what's the colour of the box", "What color is the cube?"),
        (QUESTION, "How many shiny red blocks are moving", "How many red metal cubes are moving?"),
        (QUESTION, "Are there any collisions?", "Are there collisions?"),
        (QUESTION, "What happens next", "What will happen next?"),
        (
            QUESTION,
            "without the metal red block what won't happen",
            "Without the red metal cube, what will not happen?",
        ),
        (CHOICE, "the ball hits the block.", "The sphere collides with the cube"),
        (CHOICE, "The grey ball\u2019s entry", "the gray sphere's entrance"),
    ],
)
def test_human_wording_gives_the_clean_program(parser, role, typed, clean):
    typed, clean = parser.parse([typed, clean], [role, role])
    assert (typed.problem, clean.problem) == (None, None)
    assert typed.program == clean.program


def test_not_negates(parser):
    texts = ["What will happen without the cube?", "What will not happen without the cube?"]
    plain, negated = parser.parse(texts, [QUESTION] * 2)
    assert " ".join(plain.program) == "all_events objects cube filter_shape unique get_counterfact belong_to"
    assert negated.program == (*plain.program, "negate")
    assert plain.needs_choices and plain.kind == "counterfactual"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("How many cylnders are moving?", "Did you mean cylinders?"),
        ("How many pink cubes are moving?", "'pink' is unknown"),
        ("How many orange cubes are moving?", "color: gray, red, blue"),
        ("Welche Farbe hat die Kugel?", "Use English"),
        ("球体是什么颜色", "Use English"),
        pytest.param("How many cubes are moving? " * 60, "300 words", id="300 words"),
        ("How many red blue cubes are moving?", "more than one color"),
        ("What color is the scene?", "learned from"),
        ("Is the cube red?", "starts like it"),
        ("Which of the cube the the?", "learned from"),
        ("How many cubes are not moving?", "is worded so"),
        ("What will not happen next?", "is worded so"),
        ("How many moving cubes are stationary?", "not understood"),
        ("What color is the first cube to collide with the sphere?", "learned from"),
        ("How many cubes are moving? How many spheres are moving?", "is worded so"),
        ("The cube collides with the sphere", "no question that"),
    ],
)
def test_other_text_is_refused_with_its_cause(parser, text, cause):
    [parse] = parser.parse([text], [QUESTION])
    assert cause in parse.problem.replace(repr(text), "")


def test_scrambled_words_are_refused_or_keep_their_meaning(parser):
    rng = np.random.default_rng(0)
    clean = [(entry, role) for entry, role in entries(generated_videos(seed=1, count=30)) if entry.text.count(" ") > 7]
    texts = [" ".join(rng.permutation(entry.text.split())) for entry, _ in clean]
    parses = parser.parse(texts, [role for _, role in clean])
    assert len(parses) > 500
    assert all(parse.problem or parse.program == entry.program for parse, (entry, _) in zip(parses, clean, strict=True))
