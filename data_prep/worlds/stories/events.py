"""Who does what to whom, how and where; and the English for it."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from visa_jax.data.sentence import Argument, Sentence, Structure

_ACTORS = "man woman boy girl dog cat horse robot clown farmer doctor monkey teacher soldier nurse rabbit"
_WORDS = {
    "actor": _ACTORS,
    "adjective": "tall small young old happy tired angry thin",
    "verb": "chase follow push pull lift feed greet carry visit attack ignore photograph",
    "manner": "slowly quickly gently quietly eagerly calmly",
    "preposition": "near behind under beside",
    "kind": "garden kitchen school stone glass beach",
    "place": "table door wall bench window gate",
}
# Videos of every split show these, and only the novel-word split's sentences name them.
NOVEL_WORDS = {"NOUN": ("nurse", "rabbit"), "VERB": ("ignore", "photograph"), "ADJ": ("thin",)}
_NOVEL_PAIRS = 8  # One pair of words in this many is held out.


class Event(NamedTuple):
    """As in "The tall man slowly chases the old dog near the garden wall", where "garden" is the `kind` of `place`."""

    agent: str
    agent_adjective: str
    verb: str
    manner: str
    patient: str
    patient_adjective: str
    preposition: str
    kind: str
    place: str


_SLOTS = ("actor", "adjective", "verb", "manner", "actor", "adjective", "preposition", "kind", "place")
CHOICES = {field: tuple(_WORDS[slot].split()) for field, slot in zip(Event._fields, _SLOTS, strict=True)}
CORE = frozenset({"agent", "verb", "patient"})
DETAILS = (("agent_adjective", "patient_adjective"), ("manner",), ("preposition", "kind", "place"))
_COMPOSITIONS = (
    ("v-n", "verb", "patient"),
    ("a-n", "agent_adjective", "agent"),
    ("a-n", "patient_adjective", "patient"),
    ("n-n", "kind", "place"),
    ("v-adv", "verb", "manner"),
    ("p-n", "preposition", "place"),
)


class Mention(NamedTuple):
    """An event as one clause tells it."""

    event: Event
    fields: frozenset[str]  # Those that the sentence names.

    def fits(self, event: Event) -> bool:
        return all(getattr(event, field) == getattr(self.event, field) for field in self.fields)


def random_event(rng: np.random.Generator) -> Event:
    event = Event(*(words[rng.integers(len(words))] for words in CHOICES.values()))
    are_distinct = event.agent != event.patient and event.agent_adjective != event.patient_adjective
    return event if are_distinct else random_event(rng)


def novel_compositions(mentions: Sequence[Mention]) -> dict[str, list[list[str]]]:
    """The mentions' pairs of words that training holds out, by type of composition."""
    found: dict[str, list[list[str]]] = {}
    for event, fields in mentions:
        for kind, *named in _COMPOSITIONS:
            pair = [getattr(event, field) for field in named]
            if fields.issuperset(named) and zlib.crc32(" ".join(pair).encode()) % _NOVEL_PAIRS == 0:
                found.setdefault(kind, []).append(pair)
    return found


def novel_words(mentions: Sequence[Mention]) -> dict[str, list[str]]:
    """The mentions' words that training holds out, by part of speech."""
    named = {getattr(event, field) for event, fields in mentions for field in fields}
    return {part: new for part, words in NOVEL_WORDS.items() if (new := [word for word in words if word in named])}


def describe(mentions: Sequence[Mention], link: str = "") -> tuple[str, Sentence]:
    """One clause for each mention, joined by `link`. Gives the text and its true roles."""
    words: list[str] = []
    lemmas: list[str] = []

    def say(*new: str) -> tuple[int, ...]:
        lemmas.extend(new)
        words.extend(new)
        return tuple(range(len(words) - len(new), len(words)))

    def phrase(role: str, mention: Mention, *fields: str, before: tuple[int, ...] = ()) -> Argument:
        say("the")
        span = say(*(getattr(mention.event, field) for field in fields if field in mention.fields))
        return Argument(role, span[-1], before + span)

    structures: list[Structure] = []
    for mention in mentions:
        event, linking = mention.event, say(link) if structures else ()
        arguments = [phrase("agent", mention, "agent_adjective", "agent")]
        if "manner" in mention.fields:
            arguments.append(Argument("manner", len(words), say(event.manner)))
        (verb,) = say(event.verb)
        words[verb] = _third_person(event.verb)
        arguments.append(phrase("patient", mention, "patient_adjective", "patient"))
        if "place" in mention.fields:
            arguments.append(phrase("oblique", mention, "kind", "place", before=say(event.preposition)))
        if linking:
            first = structures[0]
            structures[0] = first._replace(arguments=(*first.arguments, Argument("clause", verb, linking)))
        structures.append(Structure(verb, tuple(arguments)))
    words[0] = words[0].capitalize()
    text = " ".join(words) + "."
    say(".")
    return text, Sentence(tuple(words), tuple(lemmas), tuple(structures))


def _third_person(verb: str) -> str:
    return verb[:-1] + "ies" if verb.endswith("y") else verb + ("es" if verb.endswith("sh") else "s")
