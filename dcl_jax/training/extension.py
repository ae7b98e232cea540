"""Makes room for new concepts in trained weights. Every old concept keeps its scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dcl_jax.concepts.embeddings import MEMBERSHIP
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_visa.training.task import Params

# A cosine ignores length, so a short vector turns quickly, even at a rate that barely moves the trained weights.
_SHORT = 0.01


def extended(params: Params, old: Vocabulary, new: Vocabulary, seed: int) -> Params:
    """`params` are the concept learner's."""
    rng, grown = np.random.default_rng(seed), dict(params)
    grown["static"] = _grown(params["static"], old.looks.attributes, new.looks.attributes, rng)
    grown["motion"] = _grown(params["motion"], [("", old.motion_names)], [("", new.motion_names)], rng)
    if old.positions:
        grown["place"] = _grown(params["place"], old.positions, new.positions, rng)
    if "allowance" in params:
        traits = params["allowance"]["Dense_0"]
        kernel = np.zeros((len(new.looks.concepts), traits["kernel"].shape[1]), np.float32)
        kernel[list(map(new.concepts.index, old.looks.concepts))] = traits["kernel"]
        grown["allowance"] = params["allowance"] | {"Dense_0": traits | {"kernel": kernel}}
    return grown


Groups = Sequence[tuple[str, Sequence[str]]]


def _grown(params: Params, old: Groups, new: Groups, rng: np.random.Generator) -> Params:
    """One `ConceptEmbeddings`. New spaces come after the old ones, and new values after their space's old ones."""
    spaces, names = zip(*((space, name) for space, (_, values) in enumerate(new) for name in values), strict=True)
    kept = [names.index(name) for _, values in old for name in values]

    def drawn(*shape: int) -> Any:
        return rng.normal(0, _SHORT, shape).astype(np.float32)

    features, _, width = params["maps"]["kernel"].shape
    kernel, bias = drawn(features, len(new), width), np.zeros((len(new), width), np.float32)
    kernel[:, : len(old)], bias[: len(old)] = params["maps"]["kernel"], params["maps"]["bias"]
    embeddings = drawn(len(names), width)
    embeddings[kept] = params["embeddings"]
    membership = MEMBERSHIP * (np.arange(len(new))[:, None] == spaces).astype(np.float32)
    membership[len(old) :, kept] = -MEMBERSHIP
    membership[: len(old), kept] = params["membership"]
    return params | {"maps": {"kernel": kernel, "bias": bias}, "embeddings": embeddings, "membership": membership}
