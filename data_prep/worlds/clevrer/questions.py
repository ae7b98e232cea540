"""Questions about a world, in CLEVRER's schema."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from dcl_jax.parser.templates import wordings

from .descriptive import ask_descriptive, descriptive_question
from .ground_truth import GroundTruth
from .multiple_choice import ask_counterfactual, ask_explanatory, ask_predictive
from .world import World


@dataclasses.dataclass(frozen=True)
class QuestionCounts:
    """Upper bounds for one video. The defaults are about CLEVRER's."""

    descriptive: int = 11
    explanatory: int = 2
    predictive: int = 1
    counterfactual: int = 2
    attribute: int = 0  # About attributes alone. CLEVRER has none, but they are the first that people ask.


def ask_about(world: World, rng: np.random.Generator, counts: QuestionCounts) -> list[dict[str, Any]]:
    """Draws questions about a world. No two share their text.

    Args:
        world: One that `sample_world` made.
        rng: Draws the questions and their wordings.
        counts: The most questions of each type.

    Returns:
        The questions as in CLEVRER's files, each with its program and its answer.
    """
    truth = GroundTruth(world, rng)
    questions = itertools.chain(
        ask_descriptive(truth, counts.descriptive),
        itertools.islice(_distinct(ask_explanatory(truth)), counts.explanatory),
        itertools.islice(_distinct(ask_predictive(truth)), counts.predictive),
        itertools.islice(_distinct(ask_counterfactual(truth)), counts.counterfactual),
        _distinct(_ask_attributes(truth, counts.attribute)),
    )
    return [{"question_id": question_id} | question for question_id, question in enumerate(questions)]


def _ask_attributes(truth: GroundTruth, count: int) -> Iterator[dict[str, Any]]:
    rng = truth.rng
    for _ in range(count):
        index = wordings.pick(rng, truth.indices)
        values = truth.facts.objects[index]
        subtype = wordings.pick(rng, ("count", "exist", f"query_{wordings.pick(rng, list(values))}"))
        if subtype.startswith("query_"):
            subject = truth.name(index, avoid=subtype.removeprefix("query_"))
        else:
            # Values from different objects, so that often nothing fits.
            named = [attribute for attribute in values if rng.random() < 0.5]
            subject = wordings.things({name: wordings.pick(rng, truth.facts.objects)[name] for name in named})
        yield descriptive_question(truth, subtype, wordings.about_attributes(rng, subtype, subject))


def _distinct(questions: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    seen = set()
    for question in questions:
        if question["question"] not in seen:
            seen.add(question["question"])
            yield question
