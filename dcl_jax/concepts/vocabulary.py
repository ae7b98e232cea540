"""The declared table of concepts, which compiler, parser and executor all read."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from importlib import resources
from typing import Any

import numpy as np
from jaxtyping import Bool

NOUN = "object"  # Stands for anything, and may have synonyms.
NOUN_ATTRIBUTE = "shape"  # Its values are nouns, and all other values adjectives.
READINGS = ("ever", "always")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Concepts and their synonyms. Hashable, so that it can be a static argument of `jit`."""

    attributes: tuple[tuple[str, tuple[str, ...]], ...]  # Those of looks, and then those of position.
    # Each motion concept with its reading over a whole video: true "ever", or "always" while in view.
    motions: tuple[tuple[str, str], ...]
    synonyms: tuple[tuple[str, tuple[str, ...]], ...]
    positional: tuple[str, ...] = ()  # The attributes that say where an object stands as the video begins.
    events: bool = True  # Whether objects enter, exit and collide.

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> "Vocabulary":
        positions = table.get("positions", {})
        return cls(
            attributes=tuple((name, tuple(own)) for name, own in (*table["attributes"].items(), *positions.items())),
            motions=tuple(table["motions"].items()),
            synonyms=tuple((name, tuple(words)) for name, words in table["synonyms"].items()),
            positional=tuple(positions),
            events=table.get("events", True),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "attributes": {name: list(values) for name, values in self.looks.attributes},
            "positions": {name: list(values) for name, values in self.positions},
            "motions": dict(self.motions),
            "events": self.events,
            "synonyms": {name: list(words) for name, words in self.synonyms},
        }

    def name(self, description: Mapping[str, str]) -> str:
        """Such as "red metal cube", or "top red object"."""
        adjectives = sorted(description.keys() - {NOUN_ATTRIBUTE}, key=(*self.positional, *self.attribute_names).index)
        return " ".join([*(description[name] for name in adjectives), description.get(NOUN_ATTRIBUTE, NOUN)])

    @property
    def looks(self) -> "Vocabulary":
        """Without the positions: what a single crop can show. Its concepts are the first of the C axis."""
        attributes = tuple(own for own in self.attributes if own[0] not in self.positional)
        return dataclasses.replace(self, attributes=attributes, positional=())

    @property
    def positions(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        return tuple(own for own in self.attributes if own[0] in self.positional)

    @property
    def attribute_names(self) -> tuple[str, ...]:
        """The A axis."""
        return tuple(name for name, _ in self.attributes)

    @functools.cached_property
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
    return Vocabulary.from_json(json.loads((resources.files("dcl_jax") / "concepts/clevrer.json").read_text("utf-8")))
