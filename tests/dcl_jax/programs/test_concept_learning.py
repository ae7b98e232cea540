"""Concepts are learned through the soft executor from answers alone, starting from random weights."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from program_samples import VOCABULARY

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.facts import EventKind
from dcl_jax.programs.codes import encode_answer
from dcl_jax.programs.compiler import compile_program, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.programs.interpreter import interpret
from dcl_jax.programs.losses import answer_losses
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events, Scene

N, FRAMES, FEATURES, PROGRAMS, BATCH = 5, 32, 32, 32, 8
PAIRS = 2 * list(itertools.combinations(range(N), 2))
KINDS = np.array([EventKind.START, EventKind.END, *N * [EventKind.IN], *N * [EventKind.OUT]] + [4] * len(PAIRS))
PARTICIPANTS = np.array(2 * [(NO_OBJECT, NO_OBJECT)] + 2 * [(n, NO_OBJECT) for n in range(N)] + PAIRS)
CHANCES = np.array([1, 1, 0.4, 0.1, 0.12])  # By kind of event.
WIDTHS = {"attributes": len(VOCABULARY.concepts), "motion": 2, "events": 2}


def true_scene(rng):
    values = [np.eye(len(values))[rng.integers(len(values), size=N)] for _, values in VOCABULARY.attributes]
    moving = (np.arange(FRAMES) < rng.integers(2 * FRAMES, size=(N, 1))) & (rng.random((N, 1)) < 0.6)
    frames = np.array([0, FRAMES - 1, *rng.integers(1, FRAMES - 1, len(KINDS) - 2)])
    happens = rng.random(len(KINDS)) < CHANCES[KINDS]
    return Scene(
        present=np.ones(N, bool),
        attributes=np.concatenate(values, axis=1),
        centers=np.zeros((N, FRAMES, 2)),
        visible=np.ones((N, FRAMES), bool),
        motion=np.stack([moving, ~moving], axis=-1).astype(float),
        events=Events(KINDS, PARTICIPANTS, frames, happens.astype(float)),
        counterfactual=np.zeros((N, N, N)),
    )


def question(rng, facts):
    def pick(*options):
        return options[rng.integers(len(options))]

    def some(share):
        named = pick(*facts.objects).items()
        return " ".join(["objects", *(f"{value} filter_{name}" for name, value in named if rng.random() < share)])

    one, other = f"{some(0.6)} unique", f"{some(0.6)} unique"
    crossing, order = pick("filter_in", "filter_out"), pick("unique", "first filter_order", "second filter_order")
    query, measure = f"query_{pick(*VOCABULARY.attribute_names)}", pick("count", "exist")
    motion = f"{pick('null', 'start get_frame', 'end get_frame')} {pick('filter_moving', 'filter_stationary')}"
    collision = f"events {one} filter_collision {order}"
    return pick(
        f"{collision} {one} get_col_partner {query}",
        f"events objects {crossing} {order} get_object {query}",
        f"{some(0.3)} {motion} unique {query}",
        f"{some(0.3)} {motion} {measure}",
        f"events {some(0.3)} {crossing} {measure}",
        f"events events {one} filter_in unique {pick('filter_before', 'filter_after')} objects filter_collision count",
        f"{other} events {collision} filter_ancestor belong_to",
    ).split()


def example(rng, mixing):
    truth = true_scene(rng)
    facts = facts_of(truth, VOCABULARY)
    programs, answers = [], []
    while len(programs) < PROGRAMS:
        tokens = question(rng, facts)
        if (result := interpret(tokens, facts, VOCABULARY)).problem is None:
            programs.append(compile_program(tokens, VOCABULARY))
            answers.append(encode_answer(result.answer, VOCABULARY))
    hidden = {
        "attributes": truth.attributes,
        "motion": truth.motion,
        "events": np.eye(2)[truth.events.logits.astype(int)],
    }
    features = {name: rng.normal(value @ mixing[name], 0.5) for name, value in hidden.items()}
    return {"features": features, "truth": truth, "programs": stack_programs(programs), "answers": np.array(answers)}


def perceive(params, features, truth):
    """Scores as in eq. 9. Of the true scene, only the candidates for events and their frames are kept."""

    def scores(name):
        mapped, embeddings = features[name] @ params[name]["map"], params[name]["embeddings"]
        return (optax.cosine_similarity(mapped[..., None, :], embeddings) - 0.15) / 0.2

    logits = jnp.where(KINDS <= EventKind.END, CERTAIN, scores("events")[np.arange(len(KINDS)), KINDS])
    events = truth.events.replace(logits=logits)
    return truth.replace(attributes=scores("attributes"), motion=scores("motion"), events=events)


def learn(seed, conjunction, steps):
    rng = np.random.default_rng(seed)
    mixing = {name: rng.normal(size=(width, FEATURES)) for name, width in WIDTHS.items()}
    data = jax.tree.map(lambda *arrays: np.stack(arrays), *(example(rng, mixing) for _ in range(200)))
    params = {
        name: {"map": rng.normal(0, 0.2, (FEATURES, FEATURES)), "embeddings": rng.normal(0, 0.2, (count, FEATURES))}
        for name, count in (WIDTHS | {"events": len(EventKind)}).items()
    }
    optimizer = optax.adam(3e-3)

    def loss(params, one):
        scene = perceive(params, one["features"], one["truth"])
        execution = execute(scene, one["programs"], VOCABULARY, False, conjunction)
        return answer_losses(execution, one["programs"], one["answers"])[0].mean()

    @jax.jit
    def step(params, state, batch):
        gradient = jax.grad(lambda params: jax.vmap(loss, (None, 0))(params, batch).mean())(params)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state

    def accuracies(params):
        held_out = jax.tree.map(lambda array: array[150:], data)
        truth = held_out["truth"]
        scene = jax.vmap(perceive, (None, 0, 0))(params, held_out["features"], truth)
        result = {"motion": np.mean((scene.motion > 0) == (truth.motion > 0))}
        for name, members in zip(VOCABULARY.attribute_names, VOCABULARY.membership, strict=True):
            result[name] = np.mean(
                scene.attributes[..., members].argmax(-1) == truth.attributes[..., members].argmax(-1)
            )
        for kind in (EventKind.IN, EventKind.OUT, EventKind.COLLISION):
            found, real = (one.events.logits[:, kind == KINDS] > 0 for one in (scene, truth))
            result[kind.name] = 2 * np.sum(found & real) / (found.sum() + real.sum())
        return {name: float(value) for name, value in result.items()}

    state = optimizer.init(params)
    before = accuracies(params)
    for _ in range(steps):
        chosen = rng.integers(150, size=BATCH)
        params, state = step(params, state, jax.tree.map(lambda array: array[chosen], data))  # noqa: B023
    return before, accuracies(params)


@pytest.mark.slow
@pytest.mark.parametrize("conjunction", ["product", "min"])
def test_concepts_are_learned_from_answers_alone(conjunction):
    before, after = learn(0, conjunction, steps=160)
    assert np.mean(list(before.values())) < 0.6
    assert min(after.values()) > 0.95, after
