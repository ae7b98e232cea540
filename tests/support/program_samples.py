"""Random scenes and random well-typed programs, for the tests of the executor."""

import itertools

import numpy as np

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.facts import EventKind
from dcl_jax.programs import language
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


def _rules():
    rules = {}
    for token, signatures in LANGUAGE.signatures.items():
        for signature in signatures:
            rules.setdefault(signature.result, []).append((token, signature.arguments))
    return rules


_RULES = _rules()
_WAY_OUT = {language.OBJECT: "unique", language.FRAME: "get_frame", language.BOOL: "exist"}


def random_program(rng, result=None, depth=4):
    """Drawn from the language's own table, so every token and every signature can appear."""
    result = result or [*language.ANSWER_TYPES, language.BOOL][rng.integers(4)]
    rules = _RULES[result]
    if depth <= 0 or (result in (language.OBJECTS, language.EVENTS) and rng.random() < 0.3):
        rules = [rule for rule in rules if not rule[1] or rule[0] == _WAY_OUT.get(result)] or rules
    token, arguments = rules[rng.integers(len(rules))]
    return [*(word for argument in arguments for word in random_program(rng, argument, depth - 1)), token]
