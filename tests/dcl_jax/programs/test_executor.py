"""The tensor executor against the plain interpreter, and its gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from program_samples import LANGUAGE, VOCABULARY, random_program, random_scene, respell
from scipy.special import logit

from dcl_jax import Events, make_scene
from dcl_jax.concepts.conversion import facts_of, scene_of
from dcl_jax.facts import EventKind
from dcl_jax.programs import executor, signatures
from dcl_jax.programs.answer import answer_programs, answer_scenes
from dcl_jax.programs.codes import encode_answer
from dcl_jax.programs.compiler import DEFAULT_LENGTH, ProgramTooLongError, compile_program, lay_out, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.programs.interpreter import interpret
from dcl_jax.programs.losses import answer_losses
from dcl_jax.programs.tables import Thresholds, tabulate
from dcl_jax.scene import CERTAIN, Sizes, observed_counterfactual, pad_scene
from dcl_visa.errors import InputError

SIZES = Sizes(objects=6, frames=12, events=48)
PROGRAMS = 64
LITERALS = {
    token for token, (first, *_) in LANGUAGE.signatures.items() if first.operator == signatures.Operator.LITERAL
}


def fitting_programs(rng, facts, count, sound_share):
    """Most random programs stop at a bad referent, so this keeps drawing until enough of them run to the end."""
    programs = []
    while len(programs) < count:
        tokens = random_program(rng)
        if len(programs) >= sound_share * count or interpret(tokens, facts, VOCABULARY).problem is None:
            try:
                compile_program(tokens, VOCABULARY)
            except ProgramTooLongError:
                continue
            programs.append(tokens)
    return programs


def compiled(programs):
    return stack_programs([compile_program(tokens, VOCABULARY) for tokens in programs])


def steps_of(answer):
    return tuple((node.token, answer.values[node]) for node in answer.root.operations())


def test_hard_executor_equals_interpreter_at_every_step():
    rng = np.random.default_rng(0)
    scenes = [random_scene(rng, n) for n in [0, 1, *rng.integers(2, 8, 38)]]
    facts = [facts_of(scene, VOCABULARY) for scene in scenes]
    programs = [fitting_programs(rng, known, 100, 0.7) for known in facts]
    spelt = [[respell(tokens) if rng.random() < 0.5 else tokens for tokens in batch] for batch in programs]
    answers = answer_scenes(list(zip(scenes, spelt, strict=True)), VOCABULARY)
    covered, problems = set(), set()
    for scene_facts, scene_programs, scene_answers in zip(facts, programs, answers, strict=True):
        for tokens, answer in zip(scene_programs, scene_answers, strict=True):
            expected = interpret(tokens, scene_facts, VOCABULARY)
            assert answer.problem == expected.problem, tokens
            assert steps_of(answer)[: len(expected.steps)] == expected.steps, tokens
            if expected.problem:
                problems.add("ambiguous" in expected.problem)
            else:
                assert answer.text == expected.answer, tokens
                covered |= {(node.token, node.signature) for node in LANGUAGE.parse(tokens).operations()}
                covered |= {(token, LANGUAGE.signatures[token][0]) for token in tokens if token in LITERALS}
    assert covered == {
        (token, one) for token, group in LANGUAGE.signatures.items() for one in group if not one.is_extended
    }
    assert problems == {True, False}


def test_ancestors_follow_a_chain_through_every_object():
    n = 8
    scene = random_scene(np.random.default_rng(0), n, frames=20)
    kinds, (first, second) = scene.events.kinds, np.sort(scene.events.objects).T
    link = (kinds == EventKind.COLLISION) & (second == first + 1)
    entry, exit_ = (kinds == EventKind.IN) & (second == 0), (kinds == EventKind.OUT) & (second == n - 1)
    frames = np.select([link, entry, exit_], [first + 2, 1, 15], scene.events.frames).astype(np.int32)
    logits = np.where(link | entry | exit_ | (kinds <= EventKind.END), 5, -5).astype(np.float32)
    scene = scene.replace(events=scene.events.replace(frames=frames, logits=logits))
    program = "events events objects filter_out unique filter_ancestor objects filter_in count"
    assert answer_programs(scene, [program.split()], VOCABULARY)[0].text == "1"


def test_bad_referents_go_on_with_the_likeliest_candidate():
    scene = random_scene(np.random.default_rng(0), 3)
    scores = [
        {"red": 1, "blue": 0.5, "cube": 4},
        {"red": 4, "sphere": 4},
        {"green": 3, "blue": 2.9, "cylinder": 4},
    ]
    attributes = np.array([[row.get(concept, -4) for concept in VOCABULARY.concepts] for row in scores], np.float32)
    programs = [f"objects {color} filter_color unique query_shape".split() for color in ("red", "blue", "green")]
    red, blue, green = answer_programs(scene.replace(attributes=attributes), programs, VOCABULARY)
    assert (red.text, blue.text, green.text) == ("sphere", "cylinder", "cylinder")
    assert red.problem.startswith("the red object is ambiguous")
    assert blue.problem.startswith("the blue object is absent")
    assert green.problem is None


def test_predicted_events_are_decided_at_their_thresholds_and_observed_ones_at_a_half():
    programs = (
        "events objects filter_collision",
        "unseen_events",
        "all_events objects red filter_color unique get_counterfact",
    )
    attributes = np.outer([-1, -1, 1], np.array(VOCABULARY.concepts) == "red")
    for future, removal, holds in ((0.11, 0.36, True), (0.09, 0.34, False)):
        events = Events([EventKind.COLLISION] * 2, [[0, 1]] * 2, [0, 1], logit([0.45, future]))
        counterfactual = np.full((3, 3, 3), logit(removal))
        scene = make_scene(
            VOCABULARY, attributes, visible=np.ones((3, 1)), events=events, counterfactual=counterfactual
        )
        answers = answer_programs(
            scene, [[*text.split(), "exist"] for text in programs], VOCABULARY, Thresholds(0.1, 0.35)
        )
        assert [answer.text == "yes" for answer in answers] == [False, holds, holds]
        assert [answer.probability for answer in answers[:2]] == pytest.approx([0.45, future], abs=1e-4)


def test_scenes_past_the_limits_are_refused():
    with pytest.raises(InputError, match="33 objects, over the limit of 32"):
        answer_programs(random_scene(np.random.default_rng(0), 33), [["objects", "count"]], VOCABULARY)


@pytest.mark.slow
def test_larger_scenes_and_longer_programs_take_larger_buckets():
    scene = random_scene(np.random.default_rng(0), 10, frames=200)
    tokens = ["events", *20 * ["objects", "filter_collision"], "count"]
    (answer,) = answer_programs(scene, [tokens], VOCABULARY)
    assert (answer.text, steps_of(answer)) == interpret(tokens, facts_of(scene, VOCABULARY), VOCABULARY)[:2]


def test_soft_mode_on_certain_facts_agrees_with_the_interpreter_in_one_compilation(monkeypatch):
    rng, traces = np.random.default_rng(1), []
    monkeypatch.setattr(executor, "tabulate", lambda *args, **kwargs: traces.append(1) or tabulate(*args, **kwargs))
    execute.clear_cache()
    for n in (2, 3, 4, 5, 6):
        uncertain = random_scene(rng, n)
        facts = facts_of(uncertain, VOCABULARY)
        programs = fitting_programs(rng, facts, PROGRAMS, 1)
        expected = [encode_answer(interpret(tokens, facts, VOCABULARY).answer, VOCABULARY) for tokens in programs]
        execution = execute(
            scene_of(facts, uncertain.centers, VOCABULARY, SIZES), compiled(programs), VOCABULARY, False
        )
        loss, correct = answer_losses(execution, compiled(programs), np.array(expected))
        assert correct.all()
        assert loss.max() < 1e-3
    assert len(traces) == 1


@pytest.mark.parametrize("hard", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_padding_changes_nothing(hard):
    rng = np.random.default_rng(2)
    scene = random_scene(rng, 4)
    programs = compiled(fitting_programs(rng, facts_of(scene, VOCABULARY), PROGRAMS, 0.5))
    plain, padded = (execute(one, programs, VOCABULARY, hard) for one in (scene, pad_scene(scene, SIZES)))
    for name in ("answer", "word_logits", "truth", "count", "absent", "ambiguous"):
        np.testing.assert_allclose(getattr(padded, name), getattr(plain, name), rtol=1e-3, atol=1e-3, err_msg=name)


def test_soft_order_is_the_probability_of_each_rank():
    scene = random_scene(np.random.default_rng(3), 3)
    entries = np.flatnonzero(scene.events.kinds == EventKind.IN)
    a, b, c = chances = np.array([0.3, 0.6, 0.8])
    frames, logits = scene.events.frames.copy(), scene.events.logits.copy()
    frames[entries], logits[entries] = [1, 2, 3], np.log(chances / (1 - chances))
    scene = pad_scene(scene.replace(events=scene.events.replace(frames=frames, logits=logits)), SIZES)
    expected = {
        "first": [a, (1 - a) * b, (1 - a) * (1 - b) * c],
        "second": [0, a * b, (a * (1 - b) + (1 - a) * b) * c],
        "last": [a * (1 - b) * (1 - c), b * (1 - c), c],
    }
    programs = [["events", "objects", "filter_in", order, "filter_order"] for order in expected]
    execution = execute(scene, compiled((programs * PROGRAMS)[:PROGRAMS]), VOCABULARY, False)
    for index, (tokens, weights) in enumerate(zip(programs, expected.values(), strict=True)):
        root = LANGUAGE.parse(tokens)
        result = execution.events[index, lay_out(root, DEFAULT_LENGTH).registers[root], entries]
        np.testing.assert_allclose(result, np.divide(weights, sum(weights)), atol=1e-4)


@pytest.mark.parametrize("conjunction", ["product", pytest.param("min", marks=pytest.mark.slow)])
def test_gradients_are_finite_on_empty_sets_and_reach_every_score(conjunction):
    @jax.jit
    @jax.value_and_grad
    def gradients(scores, scene, programs, answers):
        events = scene.events.replace(logits=scores["events"])
        scene = scene.replace(attributes=scores["attributes"], motion=scores["motion"], events=events)
        scene = scene.replace(counterfactual=observed_counterfactual(events, SIZES.objects))
        execution = execute(scene, programs, VOCABULARY, False, conjunction)
        return answer_losses(execution, programs, answers)[0].sum()

    def run(scene, programs, answers, scale=1):
        scene = pad_scene(scene, SIZES)
        scores = {"attributes": scene.attributes, "motion": scene.motion, "events": scene.events.logits}
        codes = jnp.array([encode_answer(answer, VOCABULARY) for answer in answers])
        return gradients(jax.tree.map(lambda score: score * scale, scores), scene, compiled(programs), codes)

    rng = np.random.default_rng(4)
    labels = {"count": "2", "query_color": "red", "query_material": "metal", "query_shape": "cube"}
    calm = random_scene(rng, 3)
    no_collision = np.where(calm.events.kinds == EventKind.COLLISION, -CERTAIN, calm.events.logits).astype(np.float32)
    calm = calm.replace(events=calm.events.replace(logits=no_collision))
    for scene in (random_scene(rng, 0), random_scene(rng, 1), calm, random_scene(rng, 6)):
        for scale in (0.1, 1, 5, 100):
            programs = fitting_programs(rng, None, PROGRAMS - 1, 0)
            programs.append(["all_events", "objects", "unique", "get_counterfact", "exist"])
            answers = [labels.get(tokens[-1], rng.choice(["yes", "no"])) for tokens in programs]
            loss, gradient = run(scene, programs, answers, scale)
            assert all(np.isfinite(leaf).all() for leaf in [loss, *gradient.values()])

    scene = random_scene(rng, 6)
    programs = fitting_programs(rng, facts_of(scene, VOCABULARY), PROGRAMS, 1)
    _, gradient = run(scene, programs, [labels.get(tokens[-1], "yes") for tokens in programs])
    assert all(np.abs(leaf).max() > 1e-3 for leaf in gradient.values())


def test_losses_match_hand_computed_values():
    scene = random_scene(np.random.default_rng(5), 1)
    metal = VOCABULARY.concepts.index("metal")
    attributes = np.zeros_like(scene.attributes)
    attributes[0, metal] = np.log(3)  # Metal with probability 3/4.
    cases = [
        ("objects unique query_material", "rubber", -np.log(0.25), False),
        ("objects metal filter_material exist", "yes", -np.log(0.75), True),
        ("objects metal filter_material exist negate", "correct", -np.log(0.25), False),
        ("objects metal filter_material count", "3", 2.25**2, False),
        ("objects metal filter_material count", "1", 0.25**2, True),
        ("objects unique query_material", "red", 0, False),
        ("objects count", "yes", 0, False),
        ("objects exist", "2", 0, False),
    ]
    texts, answers, losses, marks = zip(*cases * (PROGRAMS // len(cases)), strict=True)
    programs = compiled([text.split() for text in texts])
    execution = execute(pad_scene(scene.replace(attributes=attributes), SIZES), programs, VOCABULARY, False)
    loss, correct = answer_losses(execution, programs, np.array([encode_answer(a, VOCABULARY) for a in answers]))
    np.testing.assert_allclose(loss, losses, atol=1e-4)
    assert tuple(correct.tolist()) == marks
    with pytest.raises(InputError, match="'maybe' is unknown"):
        encode_answer("maybe", VOCABULARY)
