"""The declared table of concepts, which compiler, parser and executor all read."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

import numpy as np
from jaxtyping import Bool


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Concepts and their synonyms. Hashable, so that it can be a static argument of `jit`."""

    attributes: tuple[tuple[str, tuple[str, ...]], ...]
    # Each motion concept with its reading over a whole video: true "ever", or "always" while in view.
    motions: tuple[tuple[str, str], ...]
    synonyms: tuple[tuple[str, tuple[str, ...]], ...]

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> "Vocabulary":
        return cls(
            attributes=tuple((name, tuple(values)) for name, values in table["attributes"].items()),
            motions=tuple(table["motions"].items()),
            synonyms=tuple((name, tuple(words)) for name, words in table["synonyms"].items()),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "attributes": {name: list(values) for name, values in self.attributes},
            "motions": dict(self.motions),
            "synonyms": {name: list(words) for name, words in self.synonyms},
        }

    @property
    def attribute_names(self) -> tuple[str, ...]:
        """The A axis."""
        return tuple(name for name, _ in self.attributes)

    @property
    def concepts(self) -> tuple[str, ...]:
        """The C axis: every attribute's values, in declared order."""
        return tuple(value for _, values in self.attributes for value in values)

    @property
    def motion_names(self) -> tuple[str, ...]:
        """The M axis."""
        return tuple(name for name, _ in self.motions)

    @property
    def membership(self) -> Bool[np.ndarray, "A C"]:
        """Which attribute each concept is a value of."""
        return np.array([[concept in values for concept in self.concepts] for _, values in self.attributes])


@functools.cache
def clevrer_vocabulary() -> Vocabulary:
    return Vocabulary.from_json(json.loads((resources.files("dcl_jax") / "clevrer_concepts.json").read_text("utf-8")))
