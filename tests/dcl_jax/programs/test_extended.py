"""The operators that CLEVRER lacks: worked out by hand, the executor against the interpreter, and gradients."""

import jax
import numpy as np
import pytest
from program_samples import LANGUAGE, VOCABULARY, moving_scene, program_ending_in
from story_scene import CENTERS, FACTS

from dcl_jax.concepts.conversion import facts_of, scene_of
from dcl_jax.programs import executor, signatures
from dcl_jax.programs.answer import answer_programs, answer_scenes
from dcl_jax.programs.codes import encode_answer
from dcl_jax.programs.compiler import compile_program, compiles, stack_programs
from dcl_jax.programs.interpreter import interpret
from dcl_jax.programs.losses import answer_losses
from dcl_jax.programs.phrases import understood

RED, BLUE, GRAY, CYAN = (f"objects {color} filter_color unique" for color in ("red", "blue", "gray", "cyan"))
CUBES, SECOND_HIT = "objects cube filter_shape", "events objects filter_collision last filter_order"
BLUE_STARTS = f"motion_events {BLUE} filter_start_moving"
BY_HAND = [
    (f"{RED} objects metal filter_material is_among", "yes", "Is the red object metal?"),
    (f"{CUBES} objects sphere filter_shape more_than", "yes", "Are there more cubes than spheres?"),
    (f"{CUBES} 3 as_many_as", "no", "Are there exactly 3 cubes?"),
    (f"objects {CUBES} count_excess", "2", "How many more objects than cubes are there?"),
    (f"{CUBES} all_same_material", "yes", "Do the cubes have the same material?"),
    ("objects count_distinct_shape", "3", "How many different shapes do the objects have?"),
    ("objects most_common_shape", "cube", "What is the most common shape among the objects?"),
    (f"objects {GRAY} filter_same_material count", "2", "How many objects have the same material as the gray object?"),
    (f"events {CUBES} {CUBES} filter_between exist", "no", "Are there any collisions between any cube and any cube?"),
    (f"events {BLUE} get_partners count", "2", "How many objects collide with the blue object?"),
    (f"{RED} null get_direction", "right", "Which way does the red object move?"),
    (f"{BLUE} 55 at_frame get_direction", "up and to the right", "Which way does the blue object move at frame 55?"),
    (
        f"{BLUE} {SECOND_HIT} just_after get_direction",
        "down",
        "Which way does the blue object move just after the last collision?",
    ),
    (f"{CYAN} null get_direction", "stationary", "Which way does the cyan object move?"),
    (f"{RED} get_entry_side", "left", "From which side does the red object enter?"),
    (f"{GRAY} get_exit_side", "right", "By which side does the gray object exit?"),
    (f"{CYAN} null get_place", "bottom left", "Where is the cyan object?"),
    (
        f"{CYAN} {BLUE} end get_frame get_depth",
        "in front",
        "Is the cyan object in front of or behind the blue object at the end of the video?",
    ),
    (
        f"objects {BLUE} 2 at_second filter_left_of count",
        "2",
        "How many objects are left of the blue object at 2 seconds?",
    ),
    ("objects 80 at_frame get_fastest query_color", "gray", "What is the color of the fastest object at frame 80?"),
    ("objects null get_most_hit query_color", "blue", "What is the color of the most often hit object?"),
    (
        f"objects {BLUE} start get_frame get_nearest query_color",
        "cyan",
        "What is the color of the object nearest to the blue object at the start of the video?",
    ),
    (f"{RED} objects 40 at_frame filter_slowing_down is_among", "yes", "Does the red object slow down at frame 40?"),
    (
        "objects null filter_changing_direction unique query_color",
        "blue",
        "What is the color of the object that changes direction?",
    ),
    (f"motion_events {RED} filter_stop_moving exist", "yes", "Does the red object stop moving?"),
    ("motion_events objects filter_start_moving count", "2", "How many objects start moving?"),
    (
        f"{BLUE_STARTS} unique events {BLUE} filter_collision 1 get_nth get_order",
        "after",
        "Is the start of motion of the blue object before or after the 1st collision of the blue object?",
    ),
    (
        f"{BLUE_STARTS} unique get_trigger {BLUE} get_col_partner query_color",
        "red",
        "What is the color of the partner of the blue object in the collision that brings about the start of motion "
        "of the blue object?",
    ),
    (f"{RED} {SECOND_HIT} get_causes is_among", "yes", "Does the red object cause the last collision?"),
    (f"{CYAN} {SECOND_HIT} get_causes is_among", "no", "Does the cyan object cause the last collision?"),
    (f"{SECOND_HIT} get_other_causes count", "1", "How many other objects cause the last collision?"),
    (
        f"{GRAY} objects {RED} filter_moving_without is_among",
        "no",
        "Would the gray object move without the red object?",
    ),
    (
        f"{BLUE} objects {GRAY} filter_moving_without is_among",
        "yes",
        "Would the blue object move without the gray object?",
    ),
    (f"{GRAY} end get_frame get_direction", "error", "Which way does the gray object move at the end of the video?"),
    ("objects 200 at_frame filter_moving count", "error", "How many objects are moving at frame 200?"),
]


def test_hand_computed_answers_and_their_english():
    programs = [text.split() for text, _, _ in BY_HAND]
    answers = answer_programs(scene_of(FACTS, CENTERS, VOCABULARY), programs, VOCABULARY)
    for program, answer, (_, expected, english) in zip(programs, answers, BY_HAND, strict=True):
        assert interpret(program, FACTS, VOCABULARY).answer == expected, english
        assert ("error" if answer.problem else answer.text) == expected, english
        assert understood(answer.root) == english


def test_the_executor_equals_the_interpreter_for_every_signature():
    rng = np.random.default_rng(0)
    ours = [(token, one) for token, group in LANGUAGE.signatures.items() for one in group if one.is_extended]
    ours = [(token, one) for token, one in ours if one.result != signatures.NUMBER]
    scenes = [moving_scene(rng, n) for n in [0, 1, *rng.integers(3, 7, 8)]]
    facts, work = [facts_of(scene, VOCABULARY) for scene in scenes], []
    for known in facts:
        work.append([])
        for token, signature in ours:
            for _ in range(8):  # Most draws stop at a bad referent.
                tokens = program_ending_in(rng, token, signature.arguments, 3, True)
                if (fits := compiles(tuple(tokens), VOCABULARY)) and not interpret(tokens, known, VOCABULARY).problem:
                    break
            work[-1] += [tokens] * fits
    covered = set()
    for known, programs, answers in zip(
        facts, work, answer_scenes(list(zip(scenes, work, strict=True)), VOCABULARY), strict=True
    ):
        for tokens, answer in zip(programs, answers, strict=True):
            expected = interpret(tokens, known, VOCABULARY)
            steps = tuple((node.token, answer.values[node]) for node in answer.root.operations())
            assert steps[: len(expected.steps)] == expected.steps and answer.problem == expected.problem, tokens
            assert understood(answer.root).endswith("?")
            covered |= set() if expected.problem else {(node.token, node.signature) for node in answer.root.postfix()}
    assert covered >= set(ours)


def test_clevrers_programs_are_compiled_without_our_operators(monkeypatch):
    monkeypatch.setattr(executor, "Tracks", None)
    scene = moving_scene(np.random.default_rng(0), 2)
    jax.eval_shape(lambda: executor.execute(scene, compile_program("objects count", VOCABULARY), VOCABULARY))
    with pytest.raises(TypeError, match="not callable"):
        executor.execute(scene, compile_program("objects 1 more_than", VOCABULARY), VOCABULARY)


@pytest.mark.slow
def test_gradients_reach_the_concepts_that_each_operator_reads():
    cases = [
        (f"{RED} objects metal filter_material is_among", "no", "attributes"),
        (f"{CUBES} objects sphere filter_shape more_than", "no", "attributes"),
        ("objects all_same_material", "yes", "attributes"),
        ("objects count_distinct_shape", "1", "attributes"),
        ("objects most_common_shape", "sphere", "attributes"),
        (f"objects {GRAY} filter_same_material count", "0", "attributes"),
        (f"{CUBES} null get_fastest query_color", "cyan", "attributes"),
        ("objects half_way filter_moving count", "0", "motion"),
        (f"{BLUE_STARTS} exist", "no", "motion"),
        (f"motion_events {RED} filter_stop_moving exist", "no", "motion"),
        (f"events {BLUE} get_partners count", "0", "events"),
        (f"events {RED} {BLUE} filter_between exist", "no", "events"),
        (f"{RED} {SECOND_HIT} get_causes is_among", "no", "counterfactual"),
        (f"objects {RED} filter_moving_without count", "3", "counterfactual"),
    ]
    scene = scene_of(FACTS, CENTERS, VOCABULARY)
    scores = {name: getattr(scene, name) / 10 for name in ("attributes", "motion", "counterfactual")}

    @jax.jit
    @jax.grad
    def gradients(scores, program, answer):
        events = scene.events.replace(logits=scores.pop("events"))
        execution = executor.execute(scene.replace(events=events, **scores), program, VOCABULARY)
        return answer_losses(execution, program, answer)[0].sum()

    for text, answer, read in cases:
        program = stack_programs([compile_program(text, VOCABULARY)])
        found = gradients(scores | {"events": scene.events.logits / 10}, program, encode_answer(answer, VOCABULARY))
        assert all(np.isfinite(leaf).all() for leaf in found.values()) and abs(found[read]).max() > 1e-4, text
