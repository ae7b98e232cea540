"""CLEVRER's sentences, each built together with its program in the official spelling.

A `direction` is "in" or "out", for an object that enters or exits. A `subtype` is "count", "exist" or "query_" and an
attribute. A `thing` names one object, and a `noun` any number.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from dcl_jax.concepts.vocabulary import NOUN, NOUN_ATTRIBUTE

T = TypeVar("T")

VERBS = {"in": "enter", "out": "exit"}


class Phrase(NamedTuple):
    text: str
    program: str  # Tokens with spaces between them.


ANY_TIME = Phrase("", "null")
BEGINNING = Phrase(" when the video begins", "start get_frame")
ENDING = Phrase(" when the video ends", "end get_frame")
WHOLE_VIDEO = Phrase("", "events")


def pick(rng: np.random.Generator, options: Sequence[T], weights: Sequence[float] | None = None) -> T:
    """Like `rng.choice`, but quicker, and options that are tuples stay tuples."""
    if weights is None:
        return options[int(rng.integers(len(options)))]
    totals = np.cumsum(weights)
    return options[totals.searchsorted(rng.random() * totals[-1], side="right")]


def things(description: Mapping[str, str]) -> Phrase:
    """The objects that fit a description, in the singular. Its attributes come in the vocabulary's order."""
    words = [
        *(description[name] for name in description if name != NOUN_ATTRIBUTE),
        description.get(NOUN_ATTRIBUTE, NOUN),
    ]
    filters = [f"{value} filter_{attribute}" for attribute, value in description.items()]
    return Phrase(" ".join(words), " ".join(["objects", *filters]))


def the(description: Mapping[str, str]) -> Phrase:
    noun = things(description)
    return Phrase(f"the {noun.text}", f"{noun.program} unique")


def _in_out_event(thing: Phrase, direction: str) -> Phrase:
    return Phrase(f"{thing.text} {VERBS[direction]}s the scene", f"events {thing.program} filter_{direction} unique")


def when(thing: Phrase, direction: str) -> Phrase:
    event = _in_out_event(thing, direction)
    return Phrase(f" when {event.text}", f"{event.program} get_frame")


def period(side: str, thing: Phrase, direction: str) -> Phrase:
    """The events "before" or "after" an entry or exit."""
    event = _in_out_event(thing, direction)
    return Phrase(f" {side} {event.text}", f"events {event.program} filter_{side}")


def about_motion(rng: np.random.Generator, subtype: str, noun: Phrase, motion: str, time: Phrase) -> Phrase:
    members = f"{noun.program} {time.program} filter_{motion}"
    if subtype == "exist":
        return Phrase(f"Are there any {motion} {noun.text}s{time.text}?", f"{members} exist")
    if subtype == "count":
        subject = pick(rng, (f"{noun.text}s are {motion}", f"{motion} {noun.text}s are there"))
        return Phrase(f"How many {subject}{time.text}?", f"{members} count")
    subject = pick(rng, (f"{motion} {noun.text}", f"{noun.text} that is {motion}"))
    return _query(rng, subtype, f"{subject}{time.text}", f"{members} unique")


def about_in_out_events(subtype: str, noun: Phrase, direction: str, events: Phrase) -> Phrase:
    subject = f"How many {noun.text}s" if subtype == "count" else f"Are there any {noun.text}s that"
    program = f"{events.program} {noun.program} filter_{direction} {subtype}"
    return Phrase(f"{subject} {VERBS[direction]} the scene{events.text}?", program)


def about_collisions(subtype: str, events: Phrase) -> Phrase:
    opening = "How many collisions happen" if subtype == "count" else "Are there collisions"
    return Phrase(f"{opening}{events.text}?", f"{events.program} objects filter_collision {subtype}")


def about_in_out_object(rng: np.random.Generator, subtype: str, order: str | None, direction: str) -> Phrase:
    noun = _ordered_object(order)
    program = f"events objects filter_{direction} {noun.program} get_object"
    return _query(rng, subtype, f"{noun.text} that {VERBS[direction]}s the scene", program)


def partner(order: str | None, thing: Phrase) -> Phrase:
    noun = _ordered_object(order)
    program = f"events {thing.program} filter_collision {noun.program} {thing.program} get_col_partner"
    return Phrase(f"{noun.text} to collide with {thing.text}", program)


def about_partner(rng: np.random.Generator, subtype: str, order: str | None, thing: Phrase) -> Phrase:
    return _query(rng, subtype, *partner(order, thing))


def about_attributes(rng: np.random.Generator, subtype: str, subject: Phrase) -> Phrase:
    """Not one of CLEVRER's. A query's subject is one object, and the others' is a noun."""
    if subtype.startswith("query_"):
        return _query(rng, subtype, subject.text.removeprefix("the "), subject.program)
    text = f"How many {subject.text}s are there" if subtype == "count" else f"Are there any {subject.text}s"
    return Phrase(f"{text}{pick(rng, ('', '', ' in the scene', ' in the video'))}?", f"{subject.program} {subtype}")


def _ordered_object(order: str | None) -> Phrase:
    return Phrase(f"{order} object", f"{order} filter_order") if order else Phrase("object", "unique")


def _query(rng: np.random.Generator, subtype: str, subject: str, program: str) -> Phrase:
    attribute = subtype.removeprefix("query_")
    opening = pick(rng, (f"What {attribute} is", f"What is the {attribute} of"))
    return Phrase(f"{opening} the {subject}?", f"{program} {subtype}")


def presence(thing: Phrase) -> Phrase:
    return Phrase(f"the presence of {thing.text}", thing.program)


def in_out_event(rng: np.random.Generator, thing: Phrase, direction: str) -> Phrase:
    noun = pick(rng, ("entrance" if direction == "in" else "exit", f"{VERBS[direction]}ing the scene"))
    return Phrase(f"{thing.text}'s {noun}", _in_out_event(thing, direction).program)


def collision(rng: np.random.Generator, one: Phrase, other: Phrase) -> Phrase:
    texts = (f"the collision between {one.text} and {other.text}", f"{one.text}'s colliding with {other.text}")
    return Phrase(pick(rng, texts), f"events {pair(one, other)}")


def possible_collision(rng: np.random.Generator, one: Phrase, other: Phrase) -> Phrase:
    text = pick(rng, (f"{one.text} collides with {other.text}", f"{one.text} and {other.text} collide"))
    return Phrase(text.capitalize(), f"all_events {pair(one, other)}")


def pair(one: Phrase, other: Phrase) -> str:
    """The tokens that narrow a set of events to two objects' collision."""
    return f"{one.program} filter_collision {other.program} filter_collision unique"


def explanatory(event: Phrase, negated: bool) -> Phrase:
    text = f"Which of the following is {'not ' * negated}responsible for {event.text}?"
    return Phrase(text, f"events {event.program} filter_ancestor belong_to{' negate' * negated}")


def predictive(rng: np.random.Generator) -> Phrase:
    return Phrase(f"{pick(rng, ('What', 'Which event'))} will happen next?", "unseen_events belong_to")


def counterfactual(rng: np.random.Generator, thing: Phrase, negated: bool) -> Phrase:
    question = f"{pick(rng, ('what', 'which event', 'which of the following'))} will {'not ' * negated}happen"
    condition = pick(rng, (f"if {thing.text} is removed", f"without {thing.text}"))
    text = pick(rng, (f"{condition}, {question}?", f"{question} {condition}?"))
    return Phrase(text.capitalize(), f"all_events {thing.program} get_counterfact belong_to{' negate' * negated}")
