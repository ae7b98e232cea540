"""Questions about a world, in CLEVRER's schema."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .descriptive import ask_descriptive
from .ground_truth import GroundTruth
from .multiple_choice import ask_counterfactual, ask_explanatory, ask_predictive
from .physics import World
from .plain import ask_plain


@dataclasses.dataclass(frozen=True)
class QuestionCounts:
    """Upper bounds for one video. The defaults are about CLEVRER's."""

    descriptive: int = 11
    explanatory: int = 2
    predictive: int = 1
    counterfactual: int = 2
    plain: int = 0


def ask_about(world: World, rng: np.random.Generator, counts: QuestionCounts) -> list[dict[str, Any]]:
    """No two questions share their text."""
    ground_truth = GroundTruth(world, rng)
    questions = itertools.chain(
        ask_descriptive(ground_truth, counts.descriptive),
        itertools.islice(_distinct(ask_explanatory(ground_truth)), counts.explanatory),
        itertools.islice(_distinct(ask_predictive(ground_truth)), counts.predictive),
        itertools.islice(_distinct(ask_counterfactual(ground_truth)), counts.counterfactual),
        _distinct(ask_plain(ground_truth, counts.plain)),
    )
    return [{"question_id": question_id} | question for question_id, question in enumerate(questions)]


def _distinct(questions: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    seen = set()
    for question in questions:
        if question["question"] not in seen:
            seen.add(question["question"])
            yield question
