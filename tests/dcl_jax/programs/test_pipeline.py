"""The pipeline against the instructions that it stands in for, and the programs that fit it."""

import jax
import numpy as np
import pytest
from program_samples import VOCABULARY, random_program, random_scene

from dcl_jax.data.question_files import read_questions
from dcl_jax.data.questions import complete_programs, parse_questions
from dcl_jax.programs import pipeline
from dcl_jax.programs.compiler import DEFAULT_LENGTH, compile_program, compiles, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.scene import Sizes, observed_counterfactual, pad_scene

RED, BLUE = (f"objects {color} filter_color unique" for color in ("red", "blue"))
HIT = f"events {RED} filter_collision"


def programs_of(videos):
    return {program for video in videos for program in complete_programs(video).values()}


def unfit(programs):
    return [" ".join(tokens) for tokens in programs if not compile_program(tokens, VOCABULARY).pipelined]


@pytest.fixture(scope="module")
def programs(world):
    """The generated world's, random ones that fit, and two that share a filter between their events."""
    rng = np.random.default_rng(0)
    drawn = {tokens for tokens in (tuple(random_program(rng)) for _ in range(1500)) if compiles(tokens, VOCABULARY)}
    fitting = [tokens for tokens in sorted(drawn) if compile_program(tokens, VOCABULARY).pipelined]
    shared = [
        f"{HIT} {BLUE} filter_collision unique events {HIT} {last} unique filter_ancestor belong_to"
        for last in ("", "objects cube filter_shape filter_collision")
    ]
    generated = sorted(programs_of(read_questions(world / "questions/test.json")))
    stack = stack_programs([compile_program(tokens, VOCABULARY) for tokens in [*generated, *fitting, *shared]])
    assert (
        stack.pipelined
        and (stack.steps < DEFAULT_LENGTH).sum(0).min() > 1
        and len(pipeline.STEPS) == stack.steps.shape[1]
    )
    return stack


@pytest.mark.parametrize(
    ("hard", "conjunction"),
    [
        (False, "product"),
        *(pytest.param(*mode, marks=pytest.mark.slow) for mode in ((False, "min"), (True, "product"))),
    ],
)
def test_it_gives_the_instructions_results_and_gradients(programs, hard, conjunction):
    @jax.jit
    def run(scene, programs):
        def total(attributes, motion, logits):
            events = scene.events.replace(logits=logits)
            changed = scene.replace(attributes=attributes, motion=motion, events=events)
            changed = changed.replace(counterfactual=observed_counterfactual(events, 6))
            result = execute(changed, programs, VOCABULARY, hard, conjunction)
            return (result.probability + result.count + jax.nn.softmax(result.word_logits)[:, 0]).mean(), result

        return jax.grad(total, (0, 1, 2), has_aux=True)(scene.attributes, scene.motion, scene.events.logits)

    for objects in (0, 3, 6):
        scene = pad_scene(random_scene(np.random.default_rng(objects), objects), Sizes(6, 12, 48))
        ours, theirs = (run(scene, programs.replace(pipelined=choice)) for choice in (True, False))
        jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-4), ours, theirs)
    assert hard or all(abs(gradient).max() > 1e-3 for gradient in ours[0])


def test_one_program_that_does_not_fit_takes_its_stack_off_the_pipeline():
    three = f"{HIT} {BLUE} filter_collision objects filter_collision objects filter_in count"
    fits, *others = (compile_program(text, VOCABULARY) for text in (f"{HIT} count", three, "objects 1 more_than"))
    assert fits.pipelined
    assert not any(stack_programs([fits, other]).pipelined for other in others)


@pytest.mark.slow
def test_every_real_question_fits(model, real_data):
    official = programs_of(read_questions(real_data / "clevrer/questions/explanatory_programs.json"))
    parsed = programs_of(
        parse_questions(model.parser, read_questions(real_data / "clevrer/questions/validation_250.json"))
    )
    assert len(official) > 1000 and len(parsed) > 2000
    assert not unfit(official | parsed)
