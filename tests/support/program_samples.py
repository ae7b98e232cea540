"""Random scenes and random well-typed programs, for the tests of the executor."""

import functools
import itertools

import numpy as np

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.facts import EventKind
from dcl_jax.programs import signatures
from dcl_jax.programs.language import Language
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events, Scene

VOCABULARY = clevrer_vocabulary()
LANGUAGE = Language(VOCABULARY)
NS_DR = {
    "start": ["events", "filter_start"],
    "end": ["events", "filter_end"],
    "get_frame": ["query_frame"],
    "get_object": ["query_object"],
    "get_col_partner": ["query_collision_partner"],
    "get_counterfact": ["filter_counterfact"],
}


def respell(tokens):
    return ["<START>", *(word for token in tokens for word in NS_DR.get(token, [token])), "<END>", "<NULL>"]


def random_scene(rng, n, frames=10):
    """Uncertain scores, few frames so that events tie, repeated collisions, unseen events, and slots in any order."""
    end = frames - 3
    rows = [(EventKind.START, NO_OBJECT, NO_OBJECT, 0, CERTAIN), (EventKind.END, NO_OBJECT, NO_OBJECT, end, CERTAIN)]
    for kind, slot in itertools.product((EventKind.IN, EventKind.OUT), range(n)):
        rows.append((kind, slot, NO_OBJECT, rng.integers(frames + 1), rng.normal(0, 3)))
    for pair in 2 * list(itertools.combinations(range(n), 2)):
        rows.append((EventKind.COLLISION, *rng.permutation(pair), rng.integers(frames + 1), rng.normal(-2, 3)))
    table = rng.permutation(np.array(rows))
    whole = table[:, :4].astype(np.int32)
    counterfactual = rng.normal(size=(n, n, n))
    return Scene(
        present=np.ones(n, bool),
        attributes=rng.normal(0, 3, (n, len(VOCABULARY.concepts))).astype(np.float32),
        centers=rng.random((n, frames, 2), np.float32),
        visible=rng.random((n, frames)) < rng.choice([0.0, 0.5, 0.9, 1.0], (n, 1)),
        motion=rng.normal(rng.normal(0, 2, (n, 1, 2)), 1, (n, frames, 2)).astype(np.float32),
        events=Events(whole[:, 0], whole[:, 1:3], whole[:, 3], table[:, 4].astype(np.float32)),
        counterfactual=(counterfactual + counterfactual.swapaxes(1, 2)).astype(np.float32),
    )


def moving_scene(rng, n, frames=40):
    """With tracks that enter, leave, rest and turn, and motion scores that last."""
    scene, end = random_scene(rng, n, frames), frames - 3
    legs = rng.integers(4, size=(n, 1)) + np.cumsum(rng.random((n, frames)) < 0.07, 1)
    speeds = rng.normal(0, 0.008, (n, frames, 2)) * (rng.random((n, frames, 1)) < 0.65)
    steps = speeds[np.arange(n)[:, None], legs]
    moving = np.where(steps.any(-1) ^ (rng.random((n, frames)) < 0.02), 1, -1) * rng.uniform(0.5, 4, (n, frames))
    first, last = rng.choice([0, 0, 5, 12], (n, 1)), rng.choice([end, end, frames, 25, -1], (n, 1))
    return scene.replace(
        centers=(rng.uniform(0.2, 0.8, (n, 1, 2)) + np.cumsum(steps, 1)).astype(np.float32),
        visible=(np.arange(frames) >= first) & (np.arange(frames) <= last) & (rng.random((n, frames)) < 0.99),
        motion=np.stack([moving, -moving], -1).astype(np.float32),
    )


@functools.cache
def _rules(extended):
    rules = {}
    for token, group in LANGUAGE.signatures.items():
        for signature in group:
            for spelling in ("0", "1", "2", "3", "20", "50") if signature.result == signatures.NUMBER else (token,):
                if extended or not signature.is_extended:
                    rules.setdefault(signature.result, []).append((spelling, signature.arguments))
    return rules


_WAY_OUT = {signatures.OBJECT: "unique", signatures.FRAME: "get_frame", signatures.BOOL: "exist"}


def random_program(rng, result=None, depth=4, extended=False):
    """Drawn from the language's own table, so every token and every signature can appear."""
    results = [kind for kind in (*signatures.ANSWER_TYPES, signatures.BOOL) if kind in _rules(extended)]
    result = result or results[rng.integers(len(results))]
    rules = _rules(extended)[result]
    if depth <= 0 or (result in (signatures.OBJECTS, signatures.EVENTS) and rng.random() < 0.3):
        rules = [rule for rule in rules if not rule[1] or rule[0] == _WAY_OUT.get(result)] or rules
    return program_ending_in(rng, *rules[rng.integers(len(rules))], depth, extended)


def program_ending_in(rng, token, arguments, depth, extended):
    return [*(word for argument in arguments for word in random_program(rng, argument, depth - 1, extended)), token]
