"""Judges the choices of a question that has an answer of its own, such as "red", "3" or "Up and to the left".

A choice must state one answer and no more: a word that is neither part of it, nor a filler, nor the question's, might
reverse it. Such a choice is refused.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from dcl_jax.parser.english import mentions
from dcl_jax.parser.english.mentions import Reader, UnreadableError, Word, split_words
from dcl_jax.parser.english.network import MAX_WORDS
from dcl_jax.parser.parser import MAX_CHARACTERS, Parser
from dcl_jax.programs import signatures
from dcl_jax.programs.signatures import Type
from dcl_visa.errors import InputError

_UNSURE = (
    r".*\b(not sure|unsure|unknown|unclear|uncertain|maybe|no idea|no one knows"
    r"|(not|way to|impossible to) (tell|know|say|be \w+ed))\b.*"
)
_NONE_OF_THEM = r"(none|neither) of (the above|these|them|the options)"
_NONE = r"(there (is|are) )?(none|nothing|neither|never|no( objects?| collisions?| one)?)"
_RESTING = r"\b(stationary|(stays|is|stands|remains) still$|at rest|(does |is )?not mov(e|ing)|no (motion|movement))\b"
_SECONDS = r"(?:(?:at|after|about|around) )*(\d{1,6}(?:\.\d+)?) ?(?:s|secs?|seconds?)\.?"
_TRUTHS = {"yes": "yes", "true": "yes", "yeah": "yes", "no": "no", "false": "no", "nope": "no"}
_NUMBERS = {"one": 1, "once": 1, "two": 2, "twice": 2}
_LABEL_WORDS = {
    "left": "left leftward leftwards west",
    "right": "right rightward rightwards east",
    "up": "up upward upwards top upper north away above behind back",
    "down": "down downward downwards bottom lower south below front",
    "center": "center centre middle",
    "before": "before earlier",
    "after": "after later",
    "same": "same simultaneously",
}
_LABELS = {word: plain for plain, words in _LABEL_WORDS.items() for word in words.split()}
_FILLER_WORDS = (
    "the a an it they is are 's was does there and to of in on at about exactly made color kind object objects time "
    "times frame collision collisions move moves moving go goes going towards toward side direction corner"
)
_FILLERS = frozenset(_FILLER_WORDS.split())
_QUALIFIERS = frozenset(("not", "never", "no", "non", "than", "or", "but", "except", "only", "before", "after"))
_PATTERN_WORDS = re.findall(r"(?<!\\)[a-z]+", " ".join((_UNSURE, _NONE_OF_THEM, _NONE, _RESTING)))
_KNOWN = frozenset((*_PATTERN_WORDS, *_FILLERS, *_QUALIFIERS, *_TRUTHS, *_NUMBERS, *_LABELS, "from", "i"))
_FRAMES_APART, _SECONDS_APART = 5, 0.5  # A time that is this near is the answer's.
_TIMES, _OBJECTS = (signatures.FRAME, signatures.MOMENT), (signatures.OBJECTS, signatures.OBJECT)


class Option(NamedTuple):
    """A choice that was understood. It has at most one of the fields after the first."""

    meaning: str  # In plain words.
    number: float | None = None  # Of a frame, or of seconds.
    label: frozenset[str] = frozenset()
    descriptions: tuple[frozenset[str], ...] = ()  # Each is a set of concepts.


NOT_SURE, NONE_OF_THEM = Option("not sure"), Option("none of the other choices")


def read_options(texts: Sequence[str], question: str, kind: Type, parser: Parser) -> list[Option]:
    """Refuses the first choice that cannot be compared with an answer of this type."""
    vocabulary, asked, options = parser.vocabulary, set(split_words(question)) - _QUALIFIERS, []
    names = {value.removesuffix("_object"): value for value in vocabulary.concepts if "_" in value}
    read = Reader(vocabulary, _KNOWN.union(parser.words["words"], asked), _KNOWN, names)
    for text in texts:
        shown = f"The choice {text!r:.120} was not understood:"
        seconds = re.fullmatch(_SECONDS, text.strip().casefold()) if kind in _TIMES else None
        try:
            words = [] if seconds else read(text[:MAX_CHARACTERS], MAX_WORDS)
        except UnreadableError as error:
            raise InputError(f"{shown} {error}") from None
        option = Option(f"{seconds[1]} seconds", float(seconds[1])) if seconds else _option(words, kind, asked)
        if option is None:
            raise InputError(f"{shown} it does not state one answer to this question. Give just the answer.")
        options.append(option)
    return options


def is_right(option: Option, reply: Mapping[str, Any], named: Sequence[Collection[str]], quadrant: str | None) -> bool:
    """Compares a choice with an answer.

    Args:
        option: The choice.
        reply: Has the `answer`, and for a time its `frame_id` and `seconds`.
        named: The concepts of each object in the answer, or the one concept that it is.
        quadrant: For a direction, the nearest diagonal one. A diagonal choice is compared with that.
    """
    if option.descriptions:
        return all(any(description.issubset(concepts) for concepts in named) for description in option.descriptions)
    if option.number is not None:
        key, slack = ("seconds", _SECONDS_APART) if option.meaning.endswith("seconds") else ("frame_id", _FRAMES_APART)
        return bool(abs(reply[key] - option.number) <= slack)
    if option.label:
        told = quadrant if quadrant and len(option.label) > 1 else reply["answer"]
        words = {_LABELS.get(word) for word in told.split()}
        return (
            option.label - {"center"} == words
            if "center" in option.label and len(option.label) > 1
            else option.label <= words
        )
    return bool(option.meaning == reply["answer"])


def _option(words: Sequence[Word], kind: Type, asked: Collection[str]) -> Option | None:
    text = " ".join(word.form for word in words)
    if re.fullmatch(_UNSURE, text):
        return NOT_SURE
    if re.fullmatch(_NONE_OF_THEM, text):
        return NONE_OF_THEM
    if kind == signatures.BOOL:  # "No, it is rubber" says no.
        return Option(_TRUTHS[words[0].form]) if words and words[0].form in _TRUTHS else None
    if re.fullmatch(_NONE, text):
        return Option("0" if kind == signatures.COUNT else "none")
    described = [word for word in words if word.values and word.form in mentions.DESCRIPTIONS]
    rest = [word for word in words if word not in described and word.form not in _FILLERS]
    if kind == signatures.LABEL:
        return _label(text, rest, asked)
    counted = [word for word in rest if word.form in _NUMBERS or (word.values and word.form == mentions.CARDINAL)]
    rest = [word for word in rest if word not in counted and word.typed not in asked]
    numbers = [int(word.values[0]) if word.values else _NUMBERS[word.form] for word in counted]
    if kind == signatures.COUNT or kind in _TIMES:
        if rest or len(numbers) != 1:
            return None
        return Option(str(numbers[0])) if kind == signatures.COUNT else Option(f"frame {numbers[0]}", numbers[0])
    if kind not in (signatures.WORD, *_OBJECTS) or numbers:
        return None
    if not described:  # A colour or a thing that the model does not know is not its answer.
        return Option(rest[0].typed) if len(rest) == 1 and rest[0].form not in _QUALIFIERS else None
    if kind == signatures.WORD:  # In "The cube is red", the answer comes last.
        is_statement = len(described) == 2 and described[0].form != mentions.ADJECTIVE and "and" not in text.split()
        described = described[is_statement:]
    if rest or (kind == signatures.WORD and (len(described) > 1 or len(described[0].values) > 1)):
        return None
    meaning = " and ".join(" ".join(word.values) for word in described).replace("_", " ")
    return Option(meaning, descriptions=tuple(frozenset(word.values) for word in described))


def _label(text: str, words: Sequence[Word], asked: Collection[str]) -> Option | None:
    if re.search(_RESTING, text):
        return None if _QUALIFIERS.intersection(re.sub(_RESTING, "", text).split()) else Option("stationary")
    forms = [word.form for word in words]
    if re.search(r"\b(left|right|top|bottom) to (the )?(left|right|top|bottom)$", text):  # Where it goes comes last.
        forms = forms[-1:]
    said = [_LABELS[form] for form in forms if form in _LABELS]
    is_plain = all(form in _LABELS or form in asked for form in forms)
    return Option(" and ".join(said), label=frozenset(said)) if said and is_plain else None
