"""A video's plot: pairs of moments that are easily confused, and a sentence for each moment."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .events import CHOICES, CORE, DETAILS, Event, Mention, novel_compositions, novel_words, random_event

SEGMENTS = 32


class Moment(NamedTuple):
    mentions: tuple[Mention, ...]  # In the order that they happen.
    asked: bool  # Its sentence belongs in this split.


class TimedMoment(NamedTuple):
    moment: Moment
    edges: tuple[int, ...]  # Segment boundaries: each event's start, and then the last one's end.


def split_of(mentions: Sequence[Mention]) -> str:
    if novel_words(mentions):
        return "novel_word"
    return "novel_composition" if novel_compositions(mentions) else "train"


def sample_plot(rng: np.random.Generator, split: str) -> list[TimedMoment]:
    """Two pairs have the same words, in other roles and in another order. The third differs in one word."""
    while True:
        moments = [moment for draw in (_swapped, _reordered, _altered) for moment in _pair(rng, draw, split)]
        events = [mention.event for moment in moments for mention in moment.mentions]
        mentions = [(mention, len(moment.mentions)) for moment in moments for mention in moment.mentions]
        if all(sum(map(mention.fits, events)) == copies for mention, copies in mentions):
            return _schedule(rng, [moments[index] for index in rng.permutation(len(moments))])


MinimalPair = tuple[tuple[Mention, ...], tuple[Mention, ...]]


def _pair(rng: np.random.Generator, draw: Callable[[np.random.Generator], MinimalPair], split: str) -> list[Moment]:
    while split_of((pair := draw(rng))[0]) != split:
        pass
    return [Moment(mentions, split_of(mentions) == split) for mentions in pair]


def _mention(rng: np.random.Generator, *needed: str) -> Mention:
    details = [group for group in DETAILS if rng.random() < 0.4 or set(group) & set(needed)]
    return Mention(random_event(rng), CORE.union(*details))


def _swapped(rng: np.random.Generator) -> MinimalPair:
    """The two actors trade their roles, or only their adjectives."""
    roles = rng.random() < 0.5
    event, fields = mention = _mention(rng) if roles else _mention(rng, "agent_adjective")
    other = event._replace(agent_adjective=event.patient_adjective, patient_adjective=event.agent_adjective)
    return (mention,), (Mention(other._replace(agent=event.patient, patient=event.agent) if roles else other, fields),)


def _reordered(rng: np.random.Generator) -> MinimalPair:
    one, other = (Mention(random_event(rng), CORE) for _ in range(2))
    return (one, other), (other, one)


def _altered(rng: np.random.Generator) -> MinimalPair:
    field = Event._fields[rng.integers(len(Event._fields))]
    event, fields = mention = _mention(rng, field)
    others = [word for word in CHOICES[field] if word not in event]
    return (mention,), (Mention(event._replace(**{field: others[rng.integers(len(others))]}), fields),)


def _schedule(rng: np.random.Generator, moments: list[Moment]) -> list[TimedMoment]:
    """Events last two to four segments. Empty stretches lie between moments, and a moment's events follow at once."""
    lengths = [rng.integers(2, 5, len(moment.mentions)) for moment in moments]
    if (spare := SEGMENTS - sum(map(sum, lengths)) - len(moments) + 1) < 0:
        return _schedule(rng, moments)
    timed, now = [], 0
    for moment, durations, gap in zip(moments, lengths, rng.multinomial(spare, [1 / 7] * 7), strict=False):
        edges = tuple((now + gap + np.r_[0, durations.cumsum()]).tolist())
        timed.append(TimedMoment(moment, edges))
        now = edges[-1] + 1
    return timed
