"""Reads the answer to a predictive or counterfactual question, with its probability, off a predicted scene."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.programs.interpreter import interpret
from dcl_jax.scene import CERTAIN, Scene, event_in_slot
from dcl_visa.errors import InputError

LISTED_PROBABILITY = 0.1  # Without choices, less likely events are left out.


class Outlook(NamedTuple):
    """For each pair of objects, the probability that its collision is what a question asks for."""

    facts: Facts
    probabilities: dict[tuple[int, ...], float]  # By sorted indices into `facts.objects`.
    removed: int | None
    negated: bool


def outlook(scene: Scene, question: Sequence[str], vocabulary: Vocabulary, name: str) -> Outlook:
    facts, slots = facts_of(scene, vocabulary), np.flatnonzero(scene.present)
    negated = question[-1] == "negate"
    match list(question[: len(question) - negated]):
        case ["unseen_events", "belong_to"]:
            removed, logits = None, np.full(scene.counterfactual.shape[1:], -CERTAIN)
            end = next(event.frame for event in facts.events if event.kind == EventKind.END)
            for slot in np.flatnonzero(np.asarray(scene.events.frames) > end).tolist():
                logits[event_in_slot(scene.events, slot).objects] = scene.events.logits[slot]
            logits = np.maximum(logits, logits.T)
        case ["all_events", *referent, "get_counterfact", "belong_to"]:
            removed = _value(referent, facts, vocabulary, name)
            logits = np.asarray(scene.counterfactual)[slots[removed]]
        case _:
            raise InputError("The question is not understood. Ask what will happen next, or without one object.")
    chances = expit((-1.0 if negated else 1.0) * logits[np.ix_(slots, slots)].astype(float))
    pairs = itertools.combinations(range(len(slots)), 2)
    return Outlook(facts, {pair: float(chances[pair]) for pair in pairs}, removed, negated)


def choice_probability(view: Outlook, text: str, program: Sequence[str], vocabulary: Vocabulary, name: str) -> float:
    event = _value(program, view.facts, vocabulary, name) if "filter_collision" in program else None
    if not isinstance(event, Event) or event.kind != EventKind.COLLISION:
        raise InputError(f'Only collisions are predicted, and {text!r} is none. Write "The X and the Y collide".')
    return view.probabilities[tuple(sorted(event.objects))]


def _value(program: Sequence[str], facts: Facts, vocabulary: Vocabulary, name: str) -> Any:
    result = interpret(program, facts, vocabulary)
    if result.problem:
        raise InputError(f"{name}: {result.problem}. `dcl-jax describe` lists what was seen.")
    return result.steps[-1].value
