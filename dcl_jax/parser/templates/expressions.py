"""The expressions of CLEVRER-Grounding and CLEVRER-Retrieval (section 4.4), which name one object or one event."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.templates import wordings
from dcl_jax.parser.templates.wordings import VERBS, Phrase, pick
from dcl_jax.programs.signatures import ORDERS

TYPES = ("object", "in", "out", "collision")
_MAX_VALUES = 3  # In one description.


@dataclasses.dataclass(frozen=True)
class Filler:
    """Fills the blanks of a sentence at random. Nothing says that the result is true."""

    rng: np.random.Generator
    vocabulary: Vocabulary
    objects: Sequence[Mapping[str, str]] = ()  # Descriptions come from these, or else from any values.
    sizes: Sequence[int] = (1, 2, 3)  # How many values a description has.

    def description(self, sizes: Sequence[int] | None = None) -> dict[str, str]:
        attributes, rng = self.vocabulary.attributes, self.rng
        whole = pick(rng, self.objects) if self.objects else {name: pick(rng, values) for name, values in attributes}
        kept = rng.permutation(len(attributes))[: min(pick(rng, sizes or self.sizes), _MAX_VALUES)]
        return {name: whole[name] for index, (name, _) in enumerate(attributes) if index in kept}

    def noun(self) -> Phrase:
        return wordings.things(self.description())

    def any_noun(self) -> Phrase:
        """It may be the bare "object"."""
        return wordings.things(self.description((0, *self.sizes)))

    def thing(self) -> Phrase:
        return wordings.the(self.description())

    def motion(self) -> str:
        return pick(self.rng, self.vocabulary.motion_names)

    def direction(self) -> str:
        return pick(self.rng, list(VERBS))

    def order(self) -> str | None:
        return pick(self.rng, (None, *ORDERS))

    def time(self) -> Phrase:
        if self.vocabulary.events and self.rng.random() < 0.5:
            return wordings.when(self.thing(), self.direction())
        return pick(self.rng, (wordings.ANY_TIME, wordings.BEGINNING, wordings.ENDING))

    def period(self) -> Phrase:
        return wordings.period(pick(self.rng, ("before", "after")), self.thing(), self.direction())

    def any_period(self) -> Phrase:
        return self.period() if self.rng.random() < 0.6 else wordings.WHOLE_VIDEO


class Form(NamedTuple):
    """One template of an expression."""

    word: Callable[[Filler], Phrase]  # Without the opening article.
    grounds: str  # The type of what it names.
    retrieves: str | None  # Its type as a query. Nearly every video has a "first collision", so that is none.
    is_clause: bool = False  # Such as "cube enters the scene", and not a noun phrase.

    def for_grounding(self, fill: Filler) -> Phrase:
        text, program = self.word(fill)
        return Phrase(f"The {text}", program)

    def for_retrieval(self, fill: Filler) -> Phrase:
        text, program = self.word(fill)
        opening = "A video in which" if self.is_clause else "A video that contains"
        return Phrase(f"{opening} {'an' if text[0] in 'aeiou' else 'a'} {text}", program)


def forms(vocabulary: Vocabulary) -> Iterator[Form]:
    """Every template that the vocabulary can fill."""
    yield Form(_plain, "object", "object")
    yield Form(_that_moves, "object", "object")
    yield Form(_moving, "object", "object")
    if not vocabulary.events:
        return
    yield Form(_partner, "object", "object")
    yield Form(_ordered_partner, "object", None)
    yield Form(_described_partner, "object", "collision")
    for direction in VERBS:
        yield Form(functools.partial(_in_out_object, direction), "object", direction)
        yield Form(functools.partial(_ordered_in_out_object, direction), "object", None)
        yield Form(functools.partial(_in_out_clause, direction), direction, direction, is_clause=True)
        yield Form(functools.partial(_in_out_event, direction), direction, direction)
    yield Form(_collision_between, "collision", "collision")
    yield Form(_collide, "collision", "collision", is_clause=True)
    yield Form(_collision_in_period, "collision", "collision")
    yield Form(_collision_of, "collision", "collision")
    yield Form(_ordered_collision, "collision", None)


def _plain(fill: Filler) -> Phrase:
    noun = fill.noun()
    return Phrase(noun.text, f"{noun.program} unique")


def _that_moves(fill: Filler, pattern: str = "{noun} that is {motion}{time}") -> Phrase:
    noun, motion, time = fill.any_noun(), fill.motion(), fill.time()
    text = pattern.format(noun=noun.text, motion=motion, time=time.text)
    return Phrase(text, f"{noun.program} {time.program} filter_{motion} unique")


def _moving(fill: Filler) -> Phrase:
    return _that_moves(fill, "{motion} {noun}{time}")


def _partner(fill: Filler) -> Phrase:
    text, program = wordings.partner(None, fill.thing())
    return Phrase(pick(fill.rng, (text, text.replace("to collide", "that collides"))), program)


def _ordered_partner(fill: Filler) -> Phrase:
    return wordings.partner(pick(fill.rng, ORDERS), fill.thing())


def _described_partner(fill: Filler) -> Phrase:
    one, other = fill.thing(), fill.thing()
    text = f"{_bare(one)} {pick(fill.rng, ('that collides', 'to collide'))} with {other.text}"
    return Phrase(text, f"events {wordings.pair(one, other)} {other.program} get_col_partner")


def _in_out_object(direction: str, fill: Filler) -> Phrase:
    noun, period = fill.any_noun(), fill.any_period()
    text = f"{noun.text} that {VERBS[direction]}s the scene{period.text}"
    return Phrase(text, f"{period.program} {noun.program} filter_{direction} unique get_object")


def _ordered_in_out_object(direction: str, fill: Filler) -> Phrase:
    noun, order = fill.any_noun(), pick(fill.rng, ORDERS)
    text = f"{order} {noun.text} that {VERBS[direction]}s the scene"
    return Phrase(text, f"events {noun.program} filter_{direction} {order} filter_order get_object")


def _in_out_clause(direction: str, fill: Filler) -> Phrase:
    noun, period = fill.any_noun(), fill.any_period()
    text = f"{noun.text} {VERBS[direction]}s the scene{period.text}"
    return Phrase(text, f"{period.program} {noun.program} filter_{direction} unique")


def _in_out_event(direction: str, fill: Filler) -> Phrase:
    noun, name = fill.noun(), "entrance" if direction == "in" else "exit"
    texts = f"{name} of the {noun.text}", f"{noun.text}'s {name}", f"{noun.text} {VERBS[direction]}ing the scene"
    return Phrase(pick(fill.rng, texts), f"events {noun.program} filter_{direction} unique")


def _collision_between(fill: Filler, pattern: str = "collision between the {} and the {}") -> Phrase:
    one, other = fill.thing(), fill.thing()
    return Phrase(pattern.format(_bare(one), _bare(other)), f"events {wordings.pair(one, other)}")


def _collide(fill: Filler) -> Phrase:
    return _collision_between(fill, pick(fill.rng, ("{} collides with the {}", "{} and the {} collide")))


def _collision_in_period(fill: Filler) -> Phrase:
    period = fill.period() if fill.rng.random() < 0.9 else wordings.WHOLE_VIDEO
    text = f"collision that happens{period.text}" if period.text else "collision"
    return Phrase(text, f"{period.program} objects filter_collision unique")


def _collision_of(fill: Filler) -> Phrase:
    thing = fill.thing()
    return Phrase(f"collision that involves {thing.text}", f"events {thing.program} filter_collision unique")


def _ordered_collision(fill: Filler) -> Phrase:
    order, any_collision = pick(fill.rng, ORDERS), Phrase("collision", "events objects filter_collision unique")
    text, program = pick(fill.rng, (any_collision, _collision_of(fill), _collision_between(fill)))
    return Phrase(f"{order} {text}", f"{program.removesuffix('unique')}{order} filter_order")


def _bare(thing: Phrase) -> str:
    return thing.text.removeprefix("the ")
