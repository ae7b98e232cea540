"""Questions about looks alone. CLEVRER has none, but they are the first that people ask."""

from collections.abc import Iterator
from typing import Any

from dcl_jax.parser.templates import wordings

from .descriptive import descriptive_question
from .ground_truth import GroundTruth


def ask_plain(ground_truth: GroundTruth, count: int) -> Iterator[dict[str, Any]]:
    rng = ground_truth.rng
    for _ in range(count):
        index = wordings.pick(rng, ground_truth.indices)
        values = ground_truth.facts.objects[index]
        subtype = wordings.pick(rng, ("count", "exist", f"query_{wordings.pick(rng, list(values))}"))
        if subtype.startswith("query_"):
            subject = ground_truth.name(index, avoid=subtype.removeprefix("query_"))
        else:
            # Values from different objects, so that often nothing fits.
            named = [attribute for attribute in values if rng.random() < 0.5]
            subject = wordings.things({name: wordings.pick(rng, ground_truth.facts.objects)[name] for name in named})
        yield descriptive_question(ground_truth, subtype, wordings.about_looks(rng, subtype, subject))
