"""The one typed table of tokens, derived from a vocabulary: CLEVRER's (tables 7 and 8), and then ours.

A declared concept is one word of letters. Our tokens have more, or a preposition, so that they clash with none.
"""

import enum
import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind, MotionKind

ORDERS = ("first", "second", "last")
NUMBER_TOKEN = "0"  # Stands in the table for every numeral.

SIDES = ("left", "right", "top", "bottom")
TRACK_TESTS = (
    *(f"going_{way}" for way in ("left", "right", "up", "down")),
    *(f"{prefix}_{side}" for prefix in ("at", "in_by", "out_by") for side in SIDES),
    *("at_center", "in_view", "slowing_down", "speeding_up", "changing_direction", "ending_faster", "ending_slower"),
)
# What objects are ranked by: each measure's superlative, and its comparative if it has one.
MEASURES = {
    "leftmost": "left_of",
    "rightmost": "right_of",
    "frontmost": "in_front_of",
    "rearmost": "in_back_of",
    "fastest": "faster_than",
    "slowest": "slower_than",
    "longest_path": "longer_path_than",
    "most_central": "",
    "most_hit": "",  # It stays last: it is not measured from the tracks.
}
_ROWS, _COLUMNS = ("up", "", "down"), ("to the left", "", "to the right")
DIRECTIONS = tuple(
    f"{row} and {column}" if row and column else row or column.removeprefix("to the ") or "stationary"
    for row, column in itertools.product(_ROWS, _COLUMNS)
)
PLACES = tuple(
    f"{row} {column}".strip() or "center"
    for row, column in itertools.product(("top", "", "bottom"), ("left", "", "right"))
)
TRACK_LABELS = {
    "direction": DIRECTIONS,
    "quadrant": DIRECTIONS,
    "place": PLACES,
    "half": SIDES[:2],
    "entry_side": SIDES,
    "exit_side": SIDES,
}
PAIR_LABELS = {"relation": SIDES[:2], "depth": ("in front", "behind")}  # By the measures 0 and 2.
ORDER_LABELS = ("before", "at the same time", "after")
LABELS = tuple(dict.fromkeys(itertools.chain(*TRACK_LABELS.values(), *PAIR_LABELS.values(), ORDER_LABELS)))


class Type(NamedTuple):
    """The type of a value on the stack. Not an enum, because each attribute adds one for its literals."""

    name: str


OBJECTS, OBJECT, EVENTS, EVENT = Type("objects"), Type("object"), Type("events"), Type("event")
FRAME, NULL, ORDER = Type("frame"), Type("null"), Type("order")
BOOL, COUNT, WORD = Type("yes or no"), Type("count"), Type("word")
NUMBER = Type("number")
MOMENT = Type("moment")  # A frame that no event marks.
LABEL = Type("label")  # One of LABELS.
ANSWER_TYPES = (BOOL, COUNT, WORD, LABEL)


class Operator(enum.IntEnum):
    """What a token does once the types of its arguments are known."""

    LITERAL = 0
    OBJECTS = enum.auto()
    EVENTS = enum.auto()
    UNSEEN_EVENTS = enum.auto()
    ALL_EVENTS = enum.auto()
    BOUNDARY = enum.auto()
    FILTER_ATTRIBUTE = enum.auto()
    FILTER_MOTION_AT = enum.auto()
    FILTER_MOTION_OVERALL = enum.auto()
    FILTER_KIND = enum.auto()
    FILTER_BEFORE = enum.auto()
    FILTER_AFTER = enum.auto()
    FILTER_ORDER = enum.auto()
    FILTER_ANCESTOR = enum.auto()
    GET_FRAME = enum.auto()
    GET_OBJECT = enum.auto()
    GET_PARTNER = enum.auto()
    GET_COUNTERFACT = enum.auto()
    UNIQUE = enum.auto()
    QUERY = enum.auto()
    COUNT = enum.auto()
    EXIST = enum.auto()
    OBJECT_BELONGS = enum.auto()
    EVENT_BELONGS = enum.auto()
    NEGATE = enum.auto()

    MOTION_EVENTS = enum.auto()  # From here on they are ours.
    JUST_BEFORE = enum.auto()
    JUST_AFTER = enum.auto()
    AT_FRAME = enum.auto()
    AT_SECOND = enum.auto()
    HALF_WAY = enum.auto()
    FILTER_MOTION_THEN = enum.auto()
    FILTER_TRACK = enum.auto()
    FILTER_COMPARED = enum.auto()
    FILTER_SAME = enum.auto()
    FILTER_MOVING_WITHOUT = enum.auto()
    FILTER_AMONG = enum.auto()
    FILTER_OTHER = enum.auto()
    UNION = enum.auto()
    FILTER_BETWEEN = enum.auto()
    FILTER_UNTIL = enum.auto()
    FILTER_SINCE = enum.auto()
    GET_OBJECTS = enum.auto()
    GET_PARTNERS = enum.auto()
    GET_NTH = enum.auto()
    GET_EXTREME = enum.auto()
    GET_NEAREST = enum.auto()
    GET_TRIGGER = enum.auto()
    GET_CAUSES = enum.auto()
    IS_AMONG = enum.auto()
    MORE = enum.auto()
    FEWER = enum.auto()
    AS_MANY = enum.auto()
    ALL_SAME = enum.auto()
    SAME_TIME = enum.auto()
    COUNT_DISTINCT = enum.auto()
    COUNT_EXCESS = enum.auto()
    MOST_COMMON = enum.auto()
    TRACK_LABEL = enum.auto()
    PAIR_LABEL = enum.auto()
    ORDER_LABEL = enum.auto()


class Signature(NamedTuple):
    arguments: tuple[Type, ...]  # From the bottom of the stack to its top.
    result: Type
    operator: Operator
    parameter: int = 0  # Which concept, attribute, motion, order or kind of event the token names.

    @property
    def is_extended(self) -> bool:
        """Whether CLEVRER's language lacks it."""
        is_motion = self.operator == Operator.FILTER_KIND and self.parameter > EventKind.COLLISION
        return self.operator >= Operator.MOTION_EVENTS or self.result == NUMBER or is_motion


@functools.cache
def signature_table(vocabulary: Vocabulary) -> Mapping[str, tuple[Signature, ...]]:
    table: dict[str, tuple[Signature, ...]] = {}
    for token, signature in (
        *_clevrer_rows(vocabulary),
        *_set_rows(vocabulary),
        *_track_rows(vocabulary),
        *_event_rows(),
    ):
        table[token] = (*table.get(token, ()), signature)
    return table


def _clevrer_rows(vocabulary: Vocabulary) -> Iterator[tuple[str, Signature]]:
    op = Operator
    for index, (attribute, values) in enumerate(vocabulary.attributes):
        literal = Type(f"{attribute} literal")
        for value in values:
            yield value, Signature((), literal, op.LITERAL, vocabulary.concepts.index(value))
        yield f"filter_{attribute}", Signature((OBJECTS, literal), OBJECTS, op.FILTER_ATTRIBUTE, index)
        yield f"query_{attribute}", Signature((OBJECT,), WORD, op.QUERY, index)
    for index, motion in enumerate(vocabulary.motion_names):
        yield f"filter_{motion}", Signature((OBJECTS, FRAME), OBJECTS, op.FILTER_MOTION_AT, index)
        yield f"filter_{motion}", Signature((OBJECTS, NULL), OBJECTS, op.FILTER_MOTION_OVERALL, index)
    for index, order in enumerate(ORDERS):
        yield order, Signature((), ORDER, op.LITERAL, index)
    yield "null", Signature((), NULL, op.LITERAL)
    yield "objects", Signature((), OBJECTS, op.OBJECTS)
    yield "events", Signature((), EVENTS, op.EVENTS)
    yield "unseen_events", Signature((), EVENTS, op.UNSEEN_EVENTS)
    yield "all_events", Signature((), EVENTS, op.ALL_EVENTS)
    for kind in (EventKind.START, EventKind.END):
        yield kind.name.lower(), Signature((), EVENT, op.BOUNDARY, kind)
    for kind in (EventKind.IN, EventKind.OUT, EventKind.COLLISION):
        for participants in (OBJECTS, OBJECT):
            yield f"filter_{kind.name.lower()}", Signature((EVENTS, participants), EVENTS, op.FILTER_KIND, kind)
    yield "filter_before", Signature((EVENTS, EVENT), EVENTS, op.FILTER_BEFORE)
    yield "filter_after", Signature((EVENTS, EVENT), EVENTS, op.FILTER_AFTER)
    yield "filter_order", Signature((EVENTS, ORDER), EVENT, op.FILTER_ORDER)
    yield "filter_ancestor", Signature((EVENTS, EVENT), EVENTS, op.FILTER_ANCESTOR)
    yield "get_frame", Signature((EVENT,), FRAME, op.GET_FRAME)
    yield "get_object", Signature((EVENT,), OBJECT, op.GET_OBJECT)
    yield "get_col_partner", Signature((EVENT, OBJECT), OBJECT, op.GET_PARTNER)
    yield "get_counterfact", Signature((EVENTS, OBJECT), EVENTS, op.GET_COUNTERFACT)
    for many, one in ((OBJECTS, OBJECT), (EVENTS, EVENT)):
        yield "unique", Signature((many,), one, op.UNIQUE)
        yield "count", Signature((many,), COUNT, op.COUNT)
        yield "exist", Signature((many,), BOOL, op.EXIST)
    yield "belong_to", Signature((OBJECT, EVENTS), BOOL, op.OBJECT_BELONGS)
    yield "belong_to", Signature((EVENT, EVENTS), BOOL, op.EVENT_BELONGS)
    yield "negate", Signature((BOOL,), BOOL, op.NEGATE)


_SOME_OBJECTS, _SOME_EVENTS, _TIMES = (OBJECTS, OBJECT), (EVENTS, EVENT), (FRAME, MOMENT, NULL)


def _set_rows(vocabulary: Vocabulary) -> Iterator[tuple[str, Signature]]:
    op = Operator
    yield NUMBER_TOKEN, Signature((), NUMBER, op.LITERAL)
    for many, one in (_SOME_OBJECTS, _SOME_EVENTS):
        for other in (many, one):
            yield "filter_among", Signature((many, other), many, op.FILTER_AMONG)
            yield "union_with", Signature((other, other), many, op.UNION)
        for token, operator in (("more_than", op.MORE), ("fewer_than", op.FEWER), ("as_many_as", op.AS_MANY)):
            for other in (many, NUMBER):
                yield token, Signature((many, other), BOOL, operator)
        yield "count_excess", Signature((many, many), COUNT, op.COUNT_EXCESS)
    yield "union_with", Signature((OBJECTS, OBJECT), OBJECTS, op.UNION)
    for other in _SOME_OBJECTS:
        yield "filter_other_than", Signature((OBJECTS, other), OBJECTS, op.FILTER_OTHER)
        yield "is_among", Signature((OBJECT, other), BOOL, op.IS_AMONG)
    for index, attribute in enumerate(vocabulary.attribute_names):
        for other in _SOME_OBJECTS:
            yield f"filter_same_{attribute}", Signature((OBJECTS, other), OBJECTS, op.FILTER_SAME, index)
        yield f"all_same_{attribute}", Signature((OBJECTS,), BOOL, op.ALL_SAME, index)
        yield f"count_distinct_{attribute}", Signature((OBJECTS,), COUNT, op.COUNT_DISTINCT, index)
        yield f"most_common_{attribute}", Signature((OBJECTS,), WORD, op.MOST_COMMON, index)


def _track_rows(vocabulary: Vocabulary) -> Iterator[tuple[str, Signature]]:
    op = Operator
    yield "just_before", Signature((EVENT,), MOMENT, op.JUST_BEFORE)
    yield "just_after", Signature((EVENT,), MOMENT, op.JUST_AFTER)
    yield "at_frame", Signature((NUMBER,), MOMENT, op.AT_FRAME)
    yield "at_second", Signature((NUMBER,), MOMENT, op.AT_SECOND)
    yield "half_way", Signature((), MOMENT, op.HALF_WAY)
    for index, motion in enumerate(vocabulary.motion_names):
        yield f"filter_{motion}", Signature((OBJECTS, MOMENT), OBJECTS, op.FILTER_MOTION_THEN, index)
    for time in _TIMES:
        for index, test in enumerate(TRACK_TESTS):
            yield f"filter_{test}", Signature((OBJECTS, time), OBJECTS, op.FILTER_TRACK, index)
        for index, (most, more) in enumerate(MEASURES.items()):
            yield f"get_{most}", Signature((OBJECTS, time), OBJECT, op.GET_EXTREME, index)
            if more:
                yield f"filter_{more}", Signature((OBJECTS, OBJECT, time), OBJECTS, op.FILTER_COMPARED, index)
        for index, name in enumerate(("nearest", "farthest")):
            yield f"get_{name}", Signature((OBJECTS, OBJECT, time), OBJECT, op.GET_NEAREST, index)
        for index, name in enumerate(PAIR_LABELS):
            yield f"get_{name}", Signature((OBJECT, OBJECT, time), LABEL, op.PAIR_LABEL, index)
    for index, name in enumerate(TRACK_LABELS):
        for arguments in [(OBJECT,)] if name.endswith("_side") else [(OBJECT, time) for time in _TIMES]:
            yield f"get_{name}", Signature(arguments, LABEL, op.TRACK_LABEL, index)


def _event_rows() -> Iterator[tuple[str, Signature]]:
    op = Operator
    yield "motion_events", Signature((), EVENTS, op.MOTION_EVENTS)
    for objects in _SOME_OBJECTS:
        for kind in MotionKind:
            yield f"filter_{kind.name.lower()}", Signature((EVENTS, objects), EVENTS, op.FILTER_KIND, kind)
        for others in _SOME_OBJECTS:
            yield "filter_between", Signature((EVENTS, objects, others), EVENTS, op.FILTER_BETWEEN)
        yield "get_partners", Signature((EVENTS, objects), OBJECTS, op.GET_PARTNERS)
    for events in _SOME_EVENTS:
        yield "get_objects", Signature((events,), OBJECTS, op.GET_OBJECTS)
        for index, token in enumerate(("get_causes", "get_other_causes")):
            yield token, Signature((events,), OBJECTS, op.GET_CAUSES, index)
    yield "filter_before", Signature((EVENTS, MOMENT), EVENTS, op.FILTER_UNTIL)
    yield "filter_after", Signature((EVENTS, MOMENT), EVENTS, op.FILTER_SINCE)
    yield "get_nth", Signature((EVENTS, NUMBER), EVENT, op.GET_NTH)
    yield "get_trigger", Signature((EVENT,), EVENT, op.GET_TRIGGER)
    yield "get_order", Signature((EVENT, EVENT), LABEL, op.ORDER_LABEL)
    yield "same_time", Signature((EVENT, EVENT), BOOL, op.SAME_TIME)
    yield "filter_moving_without", Signature((OBJECTS, OBJECT), OBJECTS, op.FILTER_MOVING_WITHOUT)
