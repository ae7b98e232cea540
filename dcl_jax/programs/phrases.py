"""Puts programs back into English: how a question was understood, and what it names that is absent or ambiguous."""

import dataclasses
import re

from dcl_jax.concepts.vocabulary import NOUN, NOUN_ATTRIBUTE
from dcl_jax.facts import EventKind, MotionKind
from dcl_jax.programs import signatures
from dcl_jax.programs.language import Node
from dcl_jax.programs.signatures import Operator

# Each kind of event, as a noun and as a verb.
_EVENTS: dict[int, tuple[str, str]] = {
    EventKind.IN: ("entry", "enter the scene"),
    EventKind.OUT: ("exit", "exit the scene"),
    EventKind.COLLISION: ("collision", "collide with anything"),
    MotionKind.START_MOVING: ("start of motion", "start moving"),
    MotionKind.STOP_MOVING: ("stop", "stop moving"),
    MotionKind.FIRST_MOTION: ("first motion", "move"),
    MotionKind.CHANGE_OF_COURSE: ("change of course", "change course"),
}
EVENT_NOUNS = {kind: noun for kind, (noun, _) in _EVENTS.items()}
# What a token says of an object, where its own words do not.
_PREDICATES = {
    r"going_(\w+)": r"move \1",
    r"at_center": "be in the center",
    r"at_(\w+)": r"be at the \1",
    r"in_by_(\w+)": r"enter from the \1",
    r"out_by_(\w+)": r"exit by the \1",
    r"ending_(\w+)": r"be \1 at the end than at the start",
    "slowing_down": "slow down",
    "speeding_up": "speed up",
    "changing_direction": "change direction",
    "in_back_of": "be behind",
    "longer_path_than": "travel farther than",
    r"same_(\w+)": r"have the same \1 as",
    "moving_without": "be still moving without",
    "among": "be among",
    "other_than": "be not among",
}
_SUPERLATIVES = {"longest_path": "farthest travelled", "most_hit": "most often hit", "most_central": "most central"}
_LABEL_QUESTIONS = {
    "get_direction": "Which way does {} move{}?",
    "get_quadrant": "Along which diagonal does {} move{}?",
    "get_place": "Where is {}{}?",
    "get_half": "On which side is {}{}?",
    "get_entry_side": "From which side does {} enter?",
    "get_exit_side": "By which side does {} exit?",
    "get_relation": "Is {} left or right of {}{}?",
    "get_depth": "Is {} in front of or behind {}{}?",
    "get_order": "Is {} before or after {}?",
    "same_time": "Is {} at the same time as {}?",
}
_COMPARISONS = {"more_than": ("more", "than"), "fewer_than": ("fewer", "than"), "as_many_as": ("as many", "as")}
_OBJECT_TYPES = signatures.OBJECTS, signatures.OBJECT


@dataclasses.dataclass
class _Set:
    """The words for a set's members."""

    noun: str
    adjectives: list[str] = dataclasses.field(default_factory=list)
    predicates: list[str] = dataclasses.field(default_factory=list)  # Of objects. Each opens with a verb's infinitive.
    kind: int | None = None  # The rest is of events.
    participants: list[Node] = dataclasses.field(default_factory=list)
    conditions: str = ""
    auxiliary: str = "does"

    def words(self, plural: bool = False) -> str:
        head, of, tail = self.noun.partition(" of ")
        noun = (re.sub("y$", "ie", re.sub("(s|x|ch|sh)$", r"\1e", head)) + "s" if plural else head) + of + tail
        named = [_phrase(node) for node in self.participants if node.token != "objects"]
        whose = f" {'between' if len(named) > 1 else 'of'} {' and '.join(named)}" * bool(named)
        clause = " that " * bool(self.predicates) + " and ".join(_finite(text, plural) for text in self.predicates)
        return " ".join([*self.adjectives, noun]) + whose + clause + self.conditions

    @property
    def action(self) -> str:
        """What the first participant does."""
        others = [_phrase(node) for node in self.participants[1:]]
        verb = f"collide with {' and '.join(others)}" if others else _EVENTS[self.kind or 0][1]
        return verb + self.conditions


def understood(root: Node) -> str:
    """The question that a program answers."""
    text = _question(root)
    return text[0].upper() + text[1:]


def understood_choice(root: Node) -> str:
    """The object or the event that a choice names."""
    return _phrase(root)


def problem_with(node: Node, *, ambiguous: bool) -> str:
    """Says that what `node` should pick out is absent or ambiguous. Only the user's words are ever quoted."""
    operator = node.signature.operator
    if node.signature.result in signatures.ANSWER_TYPES:
        cause = "it is a tie" if ambiguous else "what it is about is absent at that time"
        return f"there is no one answer to {_question(node)[:-1].lower()}: {cause}"
    if operator == Operator.FILTER_COMPARED:
        return f"{_phrase(node.arguments[1])} is absent{_phrase(node.arguments[2])}"
    if operator == Operator.GET_CAUSES:
        return f"there is no {_phrase(node.arguments[0]).partition(' ')[2]} in the video"
    if ambiguous and operator in (Operator.FILTER_ORDER, Operator.GET_NTH):
        return f"{_phrase(node)} is ambiguous: it is a tie, since several such events happen in the same frame"
    if ambiguous:
        return f"{_phrase(node)} is ambiguous: several things in the video match it"
    return f"{_phrase(node)} is absent: nothing in the video matches it"


def _question(node: Node) -> str:
    token, operator, arguments = node.token, node.signature.operator, node.arguments
    attribute = token.rpartition("_")[2]
    match operator:
        case Operator.NEGATE if arguments[0].token == "belong_to":
            return _multiple_choice(arguments[0].arguments[1], "not ")
        case Operator.NEGATE:
            return f"is the answer no to this: {_question(arguments[0])}"
        case Operator.OBJECT_BELONGS | Operator.EVENT_BELONGS if arguments[0].token == "start":
            return _multiple_choice(arguments[1], "")
        case Operator.OBJECT_BELONGS | Operator.EVENT_BELONGS:
            relation = "involved in" if operator == Operator.OBJECT_BELONGS else "the same as"
            return f"is {_phrase(arguments[0])} {relation} {_phrase(arguments[1])}?"
        case Operator.QUERY:
            return f"what is the {attribute} of {_phrase(arguments[0])}?"
        case Operator.COUNT | Operator.EXIST:
            return _how_many(_set(arguments[0]), operator == Operator.COUNT)
        case Operator.IS_AMONG:
            return _whether(_phrase(arguments[0]), arguments[1])
        case Operator.MORE | Operator.FEWER | Operator.AS_MANY if arguments[1].signature.result == signatures.NUMBER:
            bound = "exactly" if operator == Operator.AS_MANY else token.replace("_", " ")
            return f"are there {bound} {arguments[1].token} {_set(arguments[0]).words(True)}?"
        case Operator.MORE | Operator.FEWER | Operator.AS_MANY | Operator.COUNT_EXCESS:
            (more, than), (one, other) = (
                _COMPARISONS.get(token, ("", "")),
                (_set(part).words(True) for part in arguments),
            )
            return f"are there {more} {one} {than} {other}?" if more else f"how many more {one} than {other} are there?"
        case Operator.ALL_SAME:
            return f"do {_all(arguments[0])} have the same {attribute}?"
        case Operator.COUNT_DISTINCT:
            return f"how many different {attribute}s do {_all(arguments[0])} have?"
        case Operator.MOST_COMMON:
            return f"what is the most common {attribute} among {_all(arguments[0])}?"
    if token in _LABEL_QUESTIONS:
        return _LABEL_QUESTIONS[token].format(*map(_phrase, arguments))
    return _which(node)


def _multiple_choice(events: Node, negation: str) -> str:
    match events.token:
        case "filter_ancestor":
            return f"which of the following is {negation}responsible for {_phrase(events.arguments[1])}?"
        case "get_counterfact":
            return f"what will {negation}happen without {_phrase(events.arguments[1])}?"
        case "unseen_events":
            return f"what will {negation}happen next?"
    return f"which of the following is {negation}among the {_set(events).words(True)}?"


def _how_many(members: _Set, counts: bool) -> str:
    subject = members.participants[0] if members.participants else None
    if subject and subject.signature.result == signatures.OBJECT:
        return f"{'how many times ' * counts}{members.auxiliary} {_phrase(subject)} {members.action}?"
    if subject and members.kind != EventKind.COLLISION:
        return f"{'how many' if counts else 'do any'} {_set(subject).words(True)} {members.action}?"
    if counts and members.predicates:
        subjects = dataclasses.replace(members, predicates=[]).words(True)
        return f"how many {subjects} {' and '.join(_finite(text, True) for text in members.predicates)}?"
    many, conditions = dataclasses.replace(members, conditions="").words(True), members.conditions
    if members.auxiliary != "does":
        return (
            f"how many {many} {members.auxiliary} there be{conditions}?"
            if counts
            else f"{members.auxiliary} there be any {many}{conditions}?"
        )
    return f"how many {many} are there{conditions}?" if counts else f"are there any {many}{conditions}?"


def _whether(subject: str, node: Node) -> str:
    if node.signature.result == signatures.OBJECT:
        return f"is {subject} {_phrase(node)}?"
    if node.token == "filter_moving_without" and node.arguments[0].token == "objects":
        return f"would {subject} move without {_phrase(node.arguments[1])}?"
    members = _set(node)
    if members.noun == NOUN and not members.predicates and members.adjectives:
        return f"is {subject} {' and '.join(members.adjectives)}?"
    if members.noun != NOUN or members.adjectives or len(members.predicates) != 1:
        return f"is {subject} {_a(members.words())}?"
    verb, _, rest = members.predicates[0].partition(" ")
    return f"is {subject} {rest}?" if verb == "be" else f"{members.auxiliary} {subject} {members.predicates[0]}?"


def _which(node: Node) -> str:
    """For a program that ends in objects, events or a time."""
    result = node.signature.result
    is_why = node.token == "get_col_partner" and node.arguments[0].token == "get_trigger"
    if is_why and (effect := _single(node.arguments[0].arguments[0])):
        return f"what makes {_phrase(effect.participants[0])} {effect.action}?"
    if result == signatures.FRAME:
        if (event := _single(node.arguments[0])) is not None:
            return f"when {event.auxiliary} {_phrase(event.participants[0])} {event.action}?"
        return f"when is {_phrase(node.arguments[0])}?"
    if result == signatures.MOMENT:
        return f"which frame is{_phrase(node)}?"
    if result in (signatures.OBJECT, signatures.EVENT):
        return f"which is {_phrase(node)}?"
    members = _set(node)
    if not members.predicates:
        return f"which {members.words(True)} are there?"
    predicates = " and ".join(_finite(text, True) for text in members.predicates)
    auxiliary = f"{members.auxiliary} " * (members.auxiliary != "does")
    return f"which {dataclasses.replace(members, predicates=[]).words(True)} {auxiliary}{predicates}?"


def _single(event: Node) -> _Set | None:
    """The set of which an event is the only member, if one object is its subject."""
    members = _set(event.arguments[0]) if event.token == "unique" else None
    is_plain = members and members.participants and members.participants[0].signature.result == signatures.OBJECT
    return members if is_plain else None


def _all(node: Node) -> str:
    if node.token == "union_with":
        return " and ".join(map(_all, node.arguments))
    return f"the {_set(node).words(True)}" if node.signature.result == signatures.OBJECTS else _phrase(node)


def _phrase(node: Node) -> str:
    """A noun phrase. That of a time is an adverbial, and opens with a space."""
    arguments, name = node.arguments, node.token.removeprefix("get_")
    match node.signature.operator:
        case Operator.LITERAL:
            return "" if node.token == "null" else node.token
        case Operator.BOUNDARY:
            return f"the {node.token} of the video"
        case Operator.UNIQUE:
            return f"the {_set(arguments[0]).words()}"
        case Operator.FILTER_ORDER:
            return f"the {arguments[1].token} {_set(arguments[0]).words()}"
        case Operator.GET_NTH:
            number = arguments[1].token
            ending = "th" if number[-2:-1] == "1" else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1], "th")
            return f"the {number}{ending} {_set(arguments[0]).words()}"
        case Operator.GET_FRAME:
            return f" at {_phrase(arguments[0])}"
        case Operator.JUST_BEFORE | Operator.JUST_AFTER:
            return f" {node.token.replace('_', ' ')} {_phrase(arguments[0])}"
        case Operator.AT_FRAME:
            return f" at frame {arguments[0].token}"
        case Operator.AT_SECOND:
            return f" at {arguments[0].token} seconds"
        case Operator.HALF_WAY:
            return " at the middle of the video"
        case Operator.GET_OBJECT:
            return f"the object in {_phrase(arguments[0])}"
        case Operator.GET_PARTNER:
            return f"the partner of {_phrase(arguments[1])} in {_phrase(arguments[0])}"
        case Operator.GET_EXTREME:
            return f"the {_SUPERLATIVES.get(name, name)} {_among(arguments[0])}{_phrase(arguments[1])}"
        case Operator.GET_NEAREST:
            whence = f"{name} {'to' if name == 'nearest' else 'from'} {_phrase(arguments[1])}"
            return f"the {_among(arguments[0])} {whence}{_phrase(arguments[2])}"
        case Operator.GET_TRIGGER:
            return f"the collision that brings about {_phrase(arguments[0])}"
        case Operator.UNION:
            return " or ".join(map(_phrase, arguments))
    return f"any {_set(node).words()}"


def _among(node: Node) -> str:
    return f"one of {_all(node)}" if node.token == "union_with" else _set(node).words()


def _set(node: Node) -> _Set:
    operator, name = node.signature.operator, node.token.removeprefix("filter_")
    if not node.arguments:
        is_future, noun = operator == Operator.UNSEEN_EVENTS, NOUN if operator == Operator.OBJECTS else "event"
        return _Set(noun, conditions=" after the video ends" * is_future, auxiliary="will" if is_future else "does")
    if operator == Operator.UNION:
        return _Set(NOUN if node.signature.result == signatures.OBJECTS else "event", conditions=f" among {_all(node)}")
    if operator in (Operator.GET_OBJECTS, Operator.GET_PARTNERS, Operator.GET_CAUSES):
        return _from_events(node)
    members, others = _set(node.arguments[0]), node.arguments[1:]
    words = "".join(text if text[:1] in " " else f" {text}" for text in map(_phrase, others))
    match operator:
        case Operator.FILTER_ATTRIBUTE if name in (NOUN_ATTRIBUTE, "name") and members.noun == NOUN:
            members.noun = others[0].token.removesuffix(f"_{NOUN}").replace("_", " ")
        case Operator.FILTER_ATTRIBUTE:
            members.adjectives.append(others[0].token.replace("_", " "))
        case Operator.FILTER_KIND | Operator.FILTER_BETWEEN:
            members.kind = EventKind.COLLISION if operator == Operator.FILTER_BETWEEN else node.signature.parameter
            members.noun, members.participants = EVENT_NOUNS[members.kind], [*members.participants, *others]
        case Operator.FILTER_BEFORE | Operator.FILTER_AFTER | Operator.FILTER_UNTIL | Operator.FILTER_SINCE:
            members.conditions += f" {name}{words.removeprefix(' at')}"
        case Operator.FILTER_ANCESTOR:
            members.conditions += f" leading to{words}"
        case Operator.GET_COUNTERFACT:
            members.noun, members.conditions, members.auxiliary = (
                "collision",
                f"{members.conditions} without{words}",
                "would",
            )
        case Operator.FILTER_AMONG if node.signature.result == signatures.EVENTS:
            members.predicates.append(f"be{words}")
        case Operator.FILTER_AMONG | Operator.FILTER_OTHER:
            negation, other = "not " * (operator == Operator.FILTER_OTHER), others[0]
            named = _a(_set(other).words()) if other.signature.result == signatures.OBJECTS else _phrase(other)
            members.predicates.append(f"be {negation}{named}")
        case _:
            found = (
                re.sub(pattern, text, name) for pattern, text in _PREDICATES.items() if re.fullmatch(pattern, name)
            )
            members.predicates.append(next(found, f"be {name.replace('_', ' ')}") + words)
    return members


def _from_events(node: Node) -> _Set:
    events = node.arguments[0]
    if node.signature.operator == Operator.GET_CAUSES:
        return _Set(NOUN, ["other"] * node.signature.parameter, [f"cause {_phrase(events)}"])
    members = _set(events) if events.signature.result == signatures.EVENTS else None
    if members and node.token == "get_partners":
        action = f"collide with {_phrase(node.arguments[1])}{members.conditions}"
        return _Set(NOUN, predicates=[action], auxiliary=members.auxiliary)
    if members and len(members.participants) == 1 and members.participants[0].signature.result == signatures.OBJECTS:
        subjects = _set(members.participants[0])
        if members.kind != EventKind.COLLISION or members.participants[0].token == "objects":
            return dataclasses.replace(
                subjects, predicates=[*subjects.predicates, members.action], auxiliary=members.auxiliary
            )
    return _Set(NOUN, predicates=[f"take part in {_phrase(events)}"])


def _finite(predicate: str, plural: bool) -> str:
    verb, _, rest = predicate.partition(" ")
    singular = {"be": "is", "have": "has"}.get(verb, f"{verb}s")
    return f"{('are' if verb == 'be' else verb) if plural else singular} {rest}".strip()


def _a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
