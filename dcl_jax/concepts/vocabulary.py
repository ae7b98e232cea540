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
    """The concepts that a model knows, and their synonyms. It is hashable, so it can be a static argument of `jit`.

    `clevrer_vocabulary()` gives CLEVRER's. The smallest of your own is `Vocabulary((("color", ("red", "blue")),))`.

    Attributes:
        attributes: Each attribute with its values, of which an object has one. The positional ones come last.
        motions: Each concept that holds frame by frame, with what it means of a whole video: that it "ever" holds,
            or that it "always" holds while the object is in view.
        synonyms: Concepts, each with the other words that a question may use for it.
        positional: The names of the attributes that say where an object stands as the video begins.
        events: Whether objects enter, exit and collide.
    """

    attributes: tuple[tuple[str, tuple[str, ...]], ...]
    motions: tuple[tuple[str, str], ...] = ()
    synonyms: tuple[tuple[str, tuple[str, ...]], ...] = ()
    positional: tuple[str, ...] = ()
    events: bool = True

    @classmethod
    def from_json(cls, table: Mapping[str, Any]) -> "Vocabulary":
        """Makes a vocabulary from the contents of a concept file, without checking them.

        Args:
            table: Maps "attributes" to lists of words by name. It may also have "synonyms" and "positions" in that
                form, "motions" with "ever" or "always" by name, and the flag "events".

        Returns:
            The vocabulary, in the table's order.
        """
        positions = table.get("positions", {})
        attributes = *table["attributes"].items(), *positions.items()
        return cls(
            attributes=tuple((name, tuple(values)) for name, values in attributes),
            motions=tuple(table.get("motions", {}).items()),
            synonyms=tuple((name, tuple(words)) for name, words in table.get("synonyms", {}).items()),
            positional=tuple(positions),
            events=table.get("events", True),
        )

    def to_json(self) -> dict[str, Any]:
        """The table that `from_json` reads."""
        return {
            "attributes": {name: list(values) for name, values in self.visual.attributes},
            "positions": {name: list(values) for name, values in self.positions},
            "motions": dict(self.motions),
            "events": self.events,
            "synonyms": {name: list(words) for name, words in self.synonyms},
        }

    def name(self, description: Mapping[str, str]) -> str:
        """Names an object by its value of each attribute, as in "red metal cube" or "top red object"."""
        adjectives = sorted(description.keys() - {NOUN_ATTRIBUTE}, key=(*self.positional, *self.attribute_names).index)
        return " ".join([*(description[name] for name in adjectives), description.get(NOUN_ATTRIBUTE, NOUN)])

    @property
    def visual(self) -> "Vocabulary":
        """Without the positions: what a single crop can show. Its concepts are the first of the C axis."""
        attributes = tuple((name, values) for name, values in self.attributes if name not in self.positional)
        return dataclasses.replace(self, attributes=attributes, positional=())

    @property
    def positions(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """The positional attributes, with their values."""
        return tuple((name, values) for name, values in self.attributes if name in self.positional)

    @property
    def attribute_names(self) -> tuple[str, ...]:
        """The A axis, such as ("color", "material", "shape")."""
        return tuple(name for name, _ in self.attributes)

    @functools.cached_property
    def concepts(self) -> tuple[str, ...]:
        """The C axis of `Scene.attributes`: every attribute's values, in declared order."""
        return tuple(value for _, values in self.attributes for value in values)

    @property
    def motion_names(self) -> tuple[str, ...]:
        """The M axis of `Scene.motion`."""
        return tuple(name for name, _ in self.motions)

    @property
    def membership(self) -> Bool[np.ndarray, "A C"]:
        """Which attribute each concept is a value of."""
        return np.array([[concept in values for concept in self.concepts] for _, values in self.attributes])


@functools.cache
def clevrer_vocabulary() -> Vocabulary:
    """CLEVRER's concepts: eight colours, two materials, three shapes, and "moving" and "stationary"."""
    return Vocabulary.from_json(json.loads((resources.files("dcl_jax") / "concepts/clevrer.json").read_text("utf-8")))
