"""A sentence's semantic structures (section 4.1): predicates, each with its arguments. Numbers index the words."""

from typing import NamedTuple

ROLES = ("agent", "patient", "oblique", "manner", "clause")


class Argument(NamedTuple):
    role: str
    head: int  # A phrase's noun, and not its preposition.
    words: tuple[int, ...]  # Those that become object nodes. For a clause, only what links it, such as "before".


class Structure(NamedTuple):
    predicate: int | None  # None gathers the phrases that belong to no verb.
    arguments: tuple[Argument, ...]


class Sentence(NamedTuple):
    words: tuple[str, ...]
    lemmas: tuple[str, ...]  # In lower case.
    structures: tuple[Structure, ...]
