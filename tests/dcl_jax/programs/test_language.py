"""The language, the compiler, and the interpreter on a scene worked out by hand."""

import subprocess
import sys

import numpy as np
import pytest
from program_samples import LANGUAGE, VOCABULARY, random_program, respell

from dcl_jax.concepts.conversion import facts_of, scene_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.question_files import read_questions
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.programs import signatures
from dcl_jax.programs.compiler import ProgramTooLongError, compile_program
from dcl_jax.programs.interpreter import interpret
from dcl_jax.programs.language import Language, normalize
from dcl_jax.scene import Sizes
from dcl_visa.errors import InputError

RED, BLUE, GRAY, CYAN = (f"objects {color} filter_color unique" for color in ("red", "blue", "gray", "cyan"))
FRAMES = np.arange(10)

# Red enters and hits blue, which hits gray on the frame when red leaves. Cyan rests until blue hits it, unseen.
FACTS = Facts(
    objects=[
        {"color": "red", "material": "metal", "shape": "sphere"},
        {"color": "blue", "material": "rubber", "shape": "cube"},
        {"color": "gray", "material": "rubber", "shape": "cylinder"},
        {"color": "cyan", "material": "metal", "shape": "cube"},
    ],
    visible=np.array([(FRAMES >= 2) & (FRAMES < 7), *3 * [FRAMES >= 0]]),
    motion={
        "moving": np.array([first <= FRAMES for first in (0, 4, 7, 10)]),
        "stationary": np.array([first > FRAMES for first in (0, 4, 7, 10)]),
    },
    events=[
        Event(EventKind.COLLISION, (1, 2), 7),
        Event(EventKind.START, (), 0),
        Event(EventKind.END, (), 9),
        Event(EventKind.IN, (0,), 2),
        Event(EventKind.COLLISION, (1, 0), 4),
        Event(EventKind.OUT, (0,), 7),
        Event(EventKind.COLLISION, (1, 3), 12),
    ],
    counterfactual={0: set(), 1: {(0, 2)}, 2: {(0, 1)}, 3: {(0, 1), (1, 2)}},
)
LAST_COLLISION = "events objects filter_collision last filter_order"


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("objects rubber filter_material count", "2"),
        ("objects null filter_moving count", "3"),
        ("objects null filter_stationary unique query_color", "cyan"),
        ("objects start get_frame filter_moving exist", "no"),  # Red moves, but out of view.
        ("objects end get_frame filter_moving count", "2"),
        (f"objects events {RED} filter_in unique get_frame filter_stationary count", "3"),
        ("events objects filter_out unique get_object query_shape", "sphere"),
        (f"events {BLUE} filter_collision second filter_order {BLUE} get_col_partner query_color", "gray"),
        ("events objects filter_collision count", "2"),
        (f"events events {RED} filter_out unique filter_before objects filter_collision count", "1"),
        (f"events events {RED} filter_out unique filter_after objects filter_collision exist", "no"),
        (f"{RED} events {LAST_COLLISION} filter_ancestor belong_to", "yes"),
        (f"{GRAY} events {LAST_COLLISION} filter_ancestor belong_to negate", "yes"),
        (f"events {RED} filter_in unique events {LAST_COLLISION} filter_ancestor belong_to", "yes"),
        (f"events {RED} filter_out unique events {LAST_COLLISION} filter_ancestor belong_to", "no"),
        (f"all_events {CYAN} filter_collision {BLUE} filter_collision unique unseen_events belong_to", "yes"),
        (f"all_events {RED} filter_collision {BLUE} filter_collision unique unseen_events belong_to", "no"),
        (
            f"all_events {RED} filter_collision {GRAY} filter_collision unique "
            f"all_events {BLUE} get_counterfact belong_to",
            "yes",
        ),
        (f"all_events {RED} get_counterfact count", "0"),
        ("all_events count", "6"),
    ],
)
def test_hand_computed_answers(program, answer):
    round_trip = facts_of(scene_of(FACTS, np.zeros((4, 10, 2)), VOCABULARY, Sizes(6, 16, 9)), VOCABULARY)
    for facts, tokens in ((FACTS, program.split()), (round_trip, respell(program.split()))):
        result = interpret(tokens, facts, VOCABULARY)
        assert (result.answer, result.problem) == (answer, None)


@pytest.mark.parametrize(
    ("program", "problem"),
    [
        ("objects red filter_color cube filter_shape unique query_material", "the red cube is absent"),
        ("objects metal filter_material unique query_color", "the metal object is ambiguous"),
        ("objects null filter_moving unique query_color", "the object that is moving is ambiguous"),
        (f"events {BLUE} filter_collision unique", "the collision of the blue object is ambiguous"),
        ("events objects filter_in second filter_order", "the second entry is absent"),
    ],
)
def test_problems_name_the_referent(program, problem):
    result = interpret(program.split(), FACTS, VOCABULARY)
    assert result.answer == "error"
    assert result.problem.startswith(problem)


def test_clevrer_has_its_47_tokens():
    literals = "gray red blue green brown cyan purple yellow metal rubber sphere cube cylinder first second last null"
    filters = "color material shape moving stationary in out collision before after order ancestor"
    others = """objects events unseen_events all_events start end get_frame get_object get_col_partner get_counterfact
        unique query_color query_material query_shape count exist belong_to negate"""
    expected = [*literals.split(), *(f"filter_{name}" for name in filters.split()), *others.split()]
    clevrers = [token for token, group in LANGUAGE.signatures.items() if not group[0].is_extended]
    assert sorted(clevrers) == sorted(expected)
    ours = {token.removeprefix("filter_") for token in {*LANGUAGE.tokens} - {*expected}}
    assert set(filter(str.isalpha, ours)) == {"among", "between"}  # No user's concept is called so.
    assert len(expected) == 47


def test_another_vocabulary_gives_another_language():
    vocabulary = Vocabulary((("size", ("small", "large")),), (("falling", "ever"),), ())
    facts = Facts([{"size": "large"}], np.ones((1, 10), bool), {"falling": FRAMES[None] > 5}, FACTS.events[1:3])
    assert "filter_color" not in Language(vocabulary).tokens
    assert interpret(["objects", "null", "filter_falling", "unique", "query_size"], facts, vocabulary).answer == "large"


def test_stepping_follows_well_typed_programs_and_refuses_others():
    rng = np.random.default_rng(0)
    for _ in range(200):
        tokens, stack = random_program(rng), ()
        assert normalize(respell(tokens)) == tuple(tokens)
        for token in tokens:
            stack = LANGUAGE.step(stack, token)
        assert stack in [(result,) for result in signatures.ANSWER_TYPES]
    assert LANGUAGE.step(LANGUAGE.step((signatures.OBJECTS,), "red"), "filter_shape") is None
    assert LANGUAGE.step((), "unique") is None
    assert LANGUAGE.step((), "pink") is None


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("objects red filter_shape", r"token 3, 'filter_shape', takes \(objects, shape literal\)"),
        ("objects pink filter_color", "token 2, 'pink', is not in the language"),
        ("objects objects count", r"leaves \(objects, count\)"),
        ("", r"leaves \(\)"),
        ("objects exist" + 300 * " negate", "302 tokens, over the limit of 256"),
    ],
)
def test_ill_formed_programs_are_refused(program, message):
    with pytest.raises(InputError, match=message):
        compile_program(program.split(), VOCABULARY)


def test_the_default_length_just_holds_the_longest_clevrer_program():
    a, b, c, d = (
        f"objects {color} filter_color metal filter_material cube filter_shape unique"
        for color in ("red", "blue", "gray", "cyan")
    )
    choice = f"events {a} filter_collision {b} filter_collision unique"
    question = f"events events {c} filter_collision {d} filter_collision unique filter_ancestor belong_to negate"
    program = compile_program(f"{choice} {question}".split(), VOCABULARY)
    assert program.operators.all()
    assert program.negated
    with pytest.raises(ProgramTooLongError, match="does not fit in 23 instructions"):
        compile_program(f"{choice} {question}".split(), VOCABULARY, 23)


def test_repeated_subexpressions_run_once():
    tokens = f"events {RED} filter_collision unique {RED} get_col_partner query_shape".split()
    assert np.count_nonzero(compile_program(tokens, VOCABULARY).operators) == 6


def test_official_programs_compile(real_data):
    videos = read_questions(real_data / "clevrer/questions/explanatory_programs.json")
    programs = [choice.program + q.program for video in videos for q in video.questions for choice in q.choices]
    belongs = (signatures.Operator.OBJECT_BELONGS, signatures.Operator.EVENT_BELONGS)
    assert len(programs) == 4 * 564
    assert all(compile_program(tokens, VOCABULARY).operators[-1] in belongs for tokens in programs)


def test_the_interpreter_imports_no_jax():
    code = "import sys, dcl_jax.programs.interpreter; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
