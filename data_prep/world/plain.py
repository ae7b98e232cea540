"""Questions about looks alone. CLEVRER has none, but they are the first that people ask."""

from collections.abc import Iterator
from typing import Any

from dcl_jax.sentences import wordings

from .descriptive import descriptive_question
from .witness import Witness


def ask_plain(witness: Witness, count: int) -> Iterator[dict[str, Any]]:
    rng = witness.rng
    for _ in range(count):
        index = wordings.pick(rng, witness.indices)
        values = witness.facts.objects[index]
        subtype = wordings.pick(rng, ("count", "exist", f"query_{wordings.pick(rng, list(values))}"))
        if subtype.startswith("query_"):
            subject = witness.name(index, avoid=subtype.removeprefix("query_"))
        else:
            # Values from different objects, so that often nothing fits.
            named = [attribute for attribute in values if rng.random() < 0.5]
            subject = wordings.things({name: wordings.pick(rng, witness.facts.objects)[name] for name in named})
        yield descriptive_question(witness, subtype, wordings.about_looks(rng, subtype, subject))
