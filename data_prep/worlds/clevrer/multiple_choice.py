"""Explanatory, predictive and counterfactual questions."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from dcl_jax.facts import Event, EventKind
from dcl_jax.parser.templates import wordings
from dcl_jax.parser.templates.wordings import Phrase, pick

from .ground_truth import DIRECTIONS, GroundTruth

T = TypeVar("T")

CHOICE_COUNTS = {1: 0.01, 2: 0.06, 3: 0.08, 4: 0.85}  # As far as a video has that many.
ROUNDS = 8  # How often one subject may be asked about, in other words and with other choices.
UNCAUSED_SHARE = 0.45  # Of events for which no choice is responsible, those asked about.
BYSTANDER_SHARE = 0.1  # Of objects that touch nothing, those whose removal is asked about.


def ask_explanatory(truth: GroundTruth) -> Iterator[dict[str, Any]]:
    """Which presences and events are, or are not, responsible for an event?"""

    def word(cause: Event | int) -> Phrase:
        if not isinstance(cause, Event):
            return wordings.presence(truth.name(cause))
        if cause.kind == EventKind.COLLISION:
            return wordings.collision(truth.rng, *truth.names(cause.objects))
        return wordings.in_out_event(truth.rng, truth.name(cause.objects[0]), DIRECTIONS[cause.kind])

    for target in _in_rounds(truth.rng, [event for event in truth.events if event.kind != EventKind.IN]):
        event = word(target)
        ancestors = truth.run(f"events {event.program} filter_ancestor").steps[-1].value
        # A participant's presence or entrance is responsible whatever the video shows, so it is not offered.
        others = [index for index in truth.indices if index not in target.objects]
        events = [
            other
            for other in truth.events
            if other.kind != EventKind.OUT and not set(other.objects) <= set(target.objects)
        ]
        involved = {index for ancestor in ancestors for index in ancestor.objects}
        causes: list[Event | int] = [*others, *events]
        holds = [cause in ancestors or cause in involved for cause in causes]
        if any(holds) or truth.rng.random() < UNCAUSED_SHARE:
            choices = [word(cause) for cause in _balanced(truth.rng, causes, holds)]
            yield _question(truth, "explanatory", wordings.explanatory(event, truth.rng.random() < 0.5), choices)


def ask_predictive(truth: GroundTruth) -> Iterator[dict[str, Any]]:
    """Which of two collisions happens after the video ends?"""
    run = truth.world.run
    colliding = {(first, second) for _, first, second in run.collisions}
    apart = [pair for pair in itertools.combinations(truth.indices, 2) if pair not in colliding]
    future = run.collisions[len(run.observed_collisions) :]
    coming = [(first, second) for frame, first, second in future if run.visible[frame, [first, second]].all()]
    for pair in _shuffled(truth.rng, coming if apart else []):
        pairs = _shuffled(truth.rng, [pair, pick(truth.rng, apart)])
        yield _question(truth, "predictive", wordings.predictive(truth.rng), _collisions(truth, pairs))


def ask_counterfactual(truth: GroundTruth) -> Iterator[dict[str, Any]]:
    """Which collisions would, or would not, happen without an object?"""
    touching = {index for _, *pair in truth.world.run.collisions for index in pair}
    # A removal after which nothing collides would make every choice wrong.
    removable = [
        index
        for index in truth.indices
        if truth.facts.counterfactual[index] and (index in touching or truth.rng.random() < BYSTANDER_SHARE)
    ]
    for removed in _in_rounds(truth.rng, removable):
        pairs = [pair for pair in itertools.combinations(truth.indices, 2) if removed not in pair]
        holds = [pair in truth.facts.counterfactual[removed] for pair in pairs]
        question = wordings.counterfactual(truth.rng, truth.name(removed), truth.rng.random() < 0.5)
        choices = _collisions(truth, _balanced(truth.rng, pairs, holds))
        yield _question(truth, "counterfactual", question, choices)


def _collisions(truth: GroundTruth, pairs: Sequence[tuple[int, int]]) -> list[Phrase]:
    return [wordings.possible_collision(truth.rng, *truth.names(pair)) for pair in pairs]


def _shuffled(rng: np.random.Generator, items: Sequence[T]) -> list[T]:
    return [items[index] for index in rng.permutation(len(items))]


def _in_rounds(rng: np.random.Generator, subjects: Sequence[T]) -> Iterator[T]:
    for _ in range(ROUNDS):
        yield from _shuffled(rng, subjects)


def _balanced(rng: np.random.Generator, options: Sequence[T], holds: Sequence[bool]) -> list[T]:
    """Draws choices, taking those that hold and those that do not in turn while both last."""
    sides = [_shuffled(rng, [index for index, value in enumerate(holds) if value == side]) for side in (True, False)]
    in_turn = [index for pair in itertools.zip_longest(*_shuffled(rng, sides)) for index in pair if index is not None]
    count = pick(rng, list(CHOICE_COUNTS), list(CHOICE_COUNTS.values()))
    return _shuffled(rng, [options[index] for index in in_turn[:count]])


def _question(truth: GroundTruth, question_type: str, question: Phrase, choices: Sequence[Phrase]) -> dict[str, Any]:
    return {
        "question": question.text,
        "question_type": question_type,
        "program": question.program.split(),
        "choices": [
            {
                "choice_id": choice_id,
                "choice": choice.text,
                "program": choice.program.split(),
                "answer": "correct" if truth.run(choice.program, question.program).answer == "yes" else "wrong",
            }
            for choice_id, choice in enumerate(choices)
        ],
    }
