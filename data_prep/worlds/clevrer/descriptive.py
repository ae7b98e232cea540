"""Descriptive questions: lists all that a video allows, then draws the subtype, the answer and a question in turn."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import Event, EventKind
from dcl_jax.parser.templates import wordings
from dcl_jax.parser.templates.wordings import Phrase, pick

from .ground_truth import DIRECTIONS, GroundTruth

SUBTYPE_SHARES = {"count": 0.364, "exist": 0.182, "query_color": 0.168, "query_shape": 0.153, "query_material": 0.133}
COUNT_WEIGHTS = {0: 0.22, 1: 0.25, 2: 0.22, 3: 0.2, 4: 0.2}  # High counts run out first, so they are favoured.
# The attributes that describe a set, with their odds. Real questions about motion seldom use two.
# People describe sets in ways that CLEVRER does not, and the parser must have seen them.
RARE_SETS = dict.fromkeys([("color", "shape"), ("color", "material"), ("color", "material", "shape")], 0.06)
MOTION_SETS = RARE_SETS | {(): 1.0, ("shape",): 1.0, ("material",): 1.0, ("color",): 1.0, ("material", "shape"): 0.3}
CROSSING_SETS = MOTION_SETS | {("material", "shape"): 1.0, ("color", "shape"): 1.0}
ABSENT_WEIGHT = 0.3  # A set that nothing fits says nothing about motion or events.
ONE_ANSWER_WEIGHT = 0.15  # Of a yes-or-no form that has only one answer in this video.
EXIT_WEIGHT = 1.6  # Few videos have an exit, and the parser must see its wordings.

Description = Mapping[str, str]


class Candidate(NamedTuple):
    """A question that the video allows."""

    answer: int | bool | None  # Known ahead for balance. None for a query, which random attributes balance.
    weight: float
    word: Callable[[], Phrase]  # Draws its wording and program.


class Scope(NamedTuple):
    """The objects that something holds for, such as "moving when the video ends"."""

    members: Sequence[int]
    anchor: int | None  # The object that the time clause names.
    weight: float
    sets: Mapping[tuple[str, ...], float]
    word: Callable[[str, Phrase], Phrase]  # From a subtype and a noun.


def ask_descriptive(truth: GroundTruth, count: int) -> list[dict[str, Any]]:
    """Draws up to `count` questions, with CLEVRER's shares of subtypes and with balanced answers."""
    pools = _pools(truth)
    questions: list[dict[str, Any]] = []
    while len(questions) < count and (subtypes := [name for name, pool in pools.items() if any(pool.values())]):
        subtype = pick(truth.rng, subtypes, [SUBTYPE_SHARES[name] for name in subtypes])
        answers = [answer for answer, candidates in pools[subtype].items() if candidates]
        odds = [COUNT_WEIGHTS.get(answer, 0.02) for answer in answers] if subtype == "count" else None
        candidates = pools[subtype][pick(truth.rng, answers, odds)]
        drawn = pick(truth.rng, range(len(candidates)), [candidate.weight for candidate in candidates])
        questions.append(descriptive_question(truth, subtype, candidates.pop(drawn).word()))
    return questions


def descriptive_question(truth: GroundTruth, subtype: str, phrase: Phrase) -> dict[str, Any]:
    return {
        "question": phrase.text,
        "question_type": "descriptive",
        "question_subtype": subtype,
        "program": phrase.program.split(),
        "answer": truth.run(phrase.program).answer,
    }


def _pools(truth: GroundTruth) -> dict[str, dict[Any, list[Candidate]]]:
    """Groups the candidates by subtype, then by answer."""
    motions, crossings = list(_motion_scopes(truth)), list(_crossing_scopes(truth))
    sets = {
        attributes: [
            (description, truth.matching(description))
            for description in _descriptions(attributes, truth.world.vocabulary)
        ]
        for attributes in CROSSING_SETS
    }
    pools: dict[str, dict[Any, list[Candidate]]] = {}
    for subtype in SUBTYPE_SHARES:
        if subtype in ("count", "exist"):
            sources = [_counts(subtype, scope, sets) for scope in motions + crossings]
            sources.append(_collision_counts(truth, subtype))
        else:
            sources = [_motion_queries(subtype, scope, sets) for scope in motions]
            sources += [_crosser_queries(truth, subtype), _partner_queries(truth, subtype)]
        pools[subtype] = collections.defaultdict(list)
        for candidate in itertools.chain(*sources):
            pools[subtype][candidate.answer].append(candidate)
    return pools


@functools.cache
def _descriptions(attributes: tuple[str, ...], vocabulary: Vocabulary) -> list[Description]:
    values = dict(vocabulary.attributes)
    choices = itertools.product(*(values[attribute] for attribute in attributes))
    return [dict(zip(attributes, choice, strict=True)) for choice in choices]


def _selected(truth: GroundTruth, program: str) -> tuple[Any, ...]:
    return truth.run(program).steps[-1].value


def _time(truth: GroundTruth, moment: Phrase | Event, asked: str | None = None) -> Phrase:
    if isinstance(moment, Phrase):
        return moment
    return wordings.when(truth.name(moment.objects[0], asked), DIRECTIONS[moment.kind])


def _period(truth: GroundTruth, side: str, event: Event | None) -> Phrase:
    if event is None:
        return wordings.WHOLE_VIDEO
    return wordings.period(side, truth.name(event.objects[0]), DIRECTIONS[event.kind])


def _periods(truth: GroundTruth) -> Iterator[tuple[str, Event | None, float]]:
    yield "", None, 1.8
    for side, event in itertools.product(("before", "after"), truth.crossings):
        yield side, event, _event_weight(truth, event)


def _event_weight(truth: GroundTruth, event: Event) -> float:
    """A kind of clause weighs the same however many events could fill it."""
    alike = sum(other.kind == event.kind for other in truth.crossings)
    return (EXIT_WEIGHT if event.kind == EventKind.OUT else 1.3) / alike


def _motion_scopes(truth: GroundTruth) -> Iterator[Scope]:
    def word(motion: str, moment: Phrase | Event, subtype: str, noun: Phrase) -> Phrase:
        return wordings.about_motion(
            truth.rng, subtype, noun, motion, _time(truth, moment, _revealing_attribute(subtype))
        )

    moments: list[Phrase | Event] = [wordings.ANY_TIME, wordings.BEGINNING, wordings.ENDING, *truth.crossings]
    for motion, moment in itertools.product(truth.world.vocabulary.motion_names, moments):
        members = _selected(truth, f"objects {_time(truth, moment).program} filter_{motion}")
        anchor, weight = (moment.objects[0], _event_weight(truth, moment)) if isinstance(moment, Event) else (None, 1)
        yield Scope(members, anchor, weight, MOTION_SETS, functools.partial(word, motion, moment))


def _crossing_scopes(truth: GroundTruth) -> Iterator[Scope]:
    """A crossing is an object's entering or leaving the view."""

    def word(direction: str, side: str, event: Event | None, subtype: str, noun: Phrase) -> Phrase:
        return wordings.about_in_out_events(subtype, noun, direction, _period(truth, side, event))

    for direction, (side, event, weight) in itertools.product(DIRECTIONS.values(), _periods(truth)):
        events = _selected(truth, f"{_period(truth, side, event).program} objects filter_{direction}")
        members = [crossing.objects[0] for crossing in events]
        anchor = event.objects[0] if event else None
        share = 1.0 if members else 0.4  # Or most zeros would be about exits.
        yield Scope(members, anchor, share * weight, CROSSING_SETS, functools.partial(word, direction, side, event))


def _word_scope(scope: Scope, subtype: str, description: Description) -> Phrase:
    return scope.word(subtype, wordings.things(description))


Sets = Mapping[tuple[str, ...], Sequence[tuple[Description, set[int]]]]


def _counts(subtype: str, scope: Scope, sets: Sets) -> Iterator[Candidate]:
    """Count and exist questions. Within one form every answer weighs the same, so the form does not reveal it."""
    for attributes, weight in scope.sets.items():
        by_answer = collections.defaultdict(list)
        for description, fitting in sets[attributes]:
            size = sum(map(fitting.__contains__, scope.members))
            # "Are there any moving cubes when the cube enters?" answers itself.
            if subtype == "count" or not (description and scope.anchor in fitting):
                by_answer[size if subtype == "count" else size > 0].append(
                    (description, 1 if fitting else ABSENT_WEIGHT)
                )
        share = ONE_ANSWER_WEIGHT if subtype == "exist" and len(by_answer) == 1 else 1.0
        for answer, options in by_answer.items():
            scale = scope.weight * weight * share / sum(odds for _, odds in options)
            for description, odds in options:
                yield Candidate(answer, scale * odds, functools.partial(_word_scope, scope, subtype, description))


def _collision_counts(truth: GroundTruth, subtype: str) -> Iterator[Candidate]:
    def word(side: str, event: Event | None) -> Phrase:
        return wordings.about_collisions(subtype, _period(truth, side, event))

    for side, event, weight in _periods(truth):
        size = len(_selected(truth, f"{_period(truth, side, event).program} objects filter_collision"))
        answer, share = (size, 3.0) if subtype == "count" else (size > 0, 0.8)
        yield Candidate(answer, share * weight, functools.partial(word, side, event))


def _revealing_attribute(subtype: str) -> str | None:
    """Naming "the metal object" tells that every other one is rubber."""
    return "material" if subtype == "query_material" else None


def _motion_queries(subtype: str, scope: Scope, sets: Sets) -> Iterator[Candidate]:
    for attributes, weight in scope.sets.items():
        if subtype.removeprefix("query_") in attributes:
            continue
        options = [
            description
            for description, fitting in sets[attributes]
            if len(found := fitting.intersection(scope.members)) == 1 and scope.anchor not in found
        ]
        for description in options:
            word = functools.partial(_word_scope, scope, subtype, description)
            yield Candidate(None, scope.weight * weight / len(options), word)


def _orders(events: Sequence[Event]) -> list[str | None]:
    """The words that pick out one of these events, with None for the only one. Ties have no order."""
    if len(events) == 1:
        return [None]
    frames = [event.frame for event in events]
    places = {"first": 0, "second": 1, "last": -1} if events else {}
    return [order for order, place in places.items() if frames.count(frames[place]) == 1]


def _crosser_queries(truth: GroundTruth, subtype: str) -> Iterator[Candidate]:
    for kind, direction in DIRECTIONS.items():
        events = _selected(truth, f"events objects filter_{direction}")
        # Two exits are too rare to teach the parser their order words, so a lone exit is also first and last.
        orders = [None, "first", "last"] if kind == EventKind.OUT and len(events) == 1 else _orders(events)
        for order in orders:
            word = functools.partial(wordings.about_in_out_object, truth.rng, subtype, order, direction)
            yield Candidate(None, 1.5 * (EXIT_WEIGHT if kind == EventKind.OUT else 1.0), word)


def _partner_queries(truth: GroundTruth, subtype: str) -> Iterator[Candidate]:
    def word(order: str | None, index: int) -> Phrase:
        return wordings.about_partner(truth.rng, subtype, order, truth.name(index, _revealing_attribute(subtype)))

    for index in truth.indices:
        events = [event for event in truth.events if event.kind == EventKind.COLLISION and index in event.objects]
        for order in _orders(events):
            yield Candidate(None, 1.0 if order == "second" else 3.0, functools.partial(word, order, index))
