"""Judges the choices of a question that has an answer of its own, such as "red", "3" or "Up and to the left"."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.english import mentions
from dcl_jax.parser.english.mentions import Reader, UnreadableError
from dcl_jax.parser.english.network import MAX_WORDS
from dcl_jax.parser.parser import MAX_CHARACTERS, Parser
from dcl_jax.programs import signatures
from dcl_jax.programs.signatures import Type
from dcl_visa.errors import InputError

_UNSURE = re.compile(
    r"\b(not sure|unsure|unknown|unclear|uncertain|maybe|(can|do) not (tell|know|say|be \w+)|no idea)\b"
)
_NONE_OF_THEM = re.compile(r"(none|neither) of (the above|these|them|the options)")
_NONE = re.compile(r"(there (is|are) )?(none|nothing|neither|never|no( \w+)?)")
_RESTING = re.compile(r"\b(stationary|still|at rest|not mov\w+|no motion)\b")
_QUALIFIED = frozenset(("not", "never", "no", "than", "least", "most", "or", "except", "over", "under"))
_YES, _NO = ("yes", "true", "yeah"), ("no", "false", "nope")
_NUMBERS = {"one": 1, "once": 1, "two": 2, "twice": 2}
# Each word of a label, with others for it.
_LABEL_WORDS = {
    "left": "left leftward leftwards west",
    "right": "right rightward rightwards east",
    "up": "up upward upwards top upper north away above behind back",
    "down": "down downward downwards bottom lower south below front",
    "center": "center centre middle",
    "before": "before earlier",
    "after": "after later",
    "same": "same simultaneously",
    "stationary": "stationary",
}
_LABELS = {word: plain for plain, words in _LABEL_WORDS.items() for word in words.split()}
_JOINING = frozenset(("the", "a", "an", "and", "both", "it", "is", "they", "are"))
_OWN_WORDS = " ".join(
    [_UNSURE.pattern, _NONE_OF_THEM.pattern, _NONE.pattern, _RESTING.pattern, "frame second seconds times to 's"]
)
_KNOWN = frozenset(
    (*re.findall(r"(?<!\\)[a-z']+", _OWN_WORDS), *_QUALIFIED, *_YES, *_NO, *_NUMBERS, *_LABELS, *_JOINING)
)
_FRAMES_APART, _SECONDS_APART = 5, 0.5  # A time that is this near is the answer's.


class Option(NamedTuple):
    """A choice that was understood."""

    meaning: str  # In plain words. An answer of "not sure" is never right.
    number: float | None = None
    words: frozenset[str] = frozenset()  # Concepts, or the plain words of a label.
    descriptions: tuple[frozenset[str], ...] = ()


NOT_SURE, NONE_OF_THEM, NOTHING = Option("not sure"), Option("none of the other choices"), Option("none")


def read_options(texts: Sequence[str], kind: Type, parser: Parser) -> list[Option]:
    """Refuses the first choice that cannot be compared with an answer of this type."""
    read, options = _reader(parser), []
    for text in texts:
        shown = f"The choice {text!r:.120} was not understood:"
        try:
            is_time = kind in (signatures.FRAME, signatures.MOMENT)
            decimal = re.fullmatch(r"(?i)\D*(\d{1,6}\.\d+) ?(s|secs?|seconds?)\.?", text.strip()) if is_time else None
            words = [] if decimal else read(text[:MAX_CHARACTERS], MAX_WORDS)
        except UnreadableError as error:
            raise InputError(f"{shown} {error}") from None
        option = Option(f"{decimal[1]} seconds", float(decimal[1])) if decimal else _option(words, kind)
        if option is None:
            raise InputError(
                f"{shown} it does not state one answer to this question. Give just the answer, or no choices."
            )
        options.append(option)
    return options


def is_right(
    option: Option, answer: Mapping[str, object], objects: Sequence[frozenset[str]] | None, quadrant: str | None
) -> bool:
    """Compares a choice with an answer.

    Args:
        option: The choice.
        answer: The reply's `answer`, and for a time its `frame_id` and `seconds`.
        objects: The concepts of each object, if the answer is objects.
        quadrant: For a direction, the nearest diagonal one. A diagonal choice is compared with that.
    """
    text = str(answer["answer"])
    if objects is not None and option.descriptions:
        return all(any(description <= concepts for concepts in objects) for description in option.descriptions)
    if "frame_id" in answer and option.number is not None:
        key, slack = ("seconds", _SECONDS_APART) if option.meaning.endswith("seconds") else ("frame_id", _FRAMES_APART)
        return abs(float(str(answer[key])) - option.number) <= slack
    if option.words:
        told = quadrant if quadrant and len(option.words) > 1 else text
        return text in option.words or option.words <= {_LABELS.get(word) for word in told.split()}
    return option.meaning == text


def _reader(parser: Parser) -> Reader:
    vocabulary: Vocabulary = parser.vocabulary
    names = {value.removesuffix("_object"): value for value in vocabulary.concepts if "_" in value}
    return Reader(vocabulary, _KNOWN | set(parser.words["words"]), _KNOWN, names)


def _option(words: Sequence[mentions.Word], kind: Type) -> Option | None:
    forms = [word.form for word in words]
    text, described = " ".join(forms), [word for word in words if word.values and word.form in mentions.DESCRIPTIONS]
    numbers = [int(word.values[0]) for word in words if word.form == mentions.CARDINAL and word.values]
    numbers += [_NUMBERS[form] for form in forms if form in _NUMBERS]
    if _UNSURE.search(text):
        return NOT_SURE
    if _NONE_OF_THEM.fullmatch(text):
        return NONE_OF_THEM
    if kind == signatures.BOOL:
        return Option("yes" if forms[0] in _YES else "no") if forms and forms[0] in (*_YES, *_NO) else None
    if kind == signatures.LABEL and _RESTING.search(text):
        return Option("stationary")
    if _NONE.fullmatch(text):
        return Option("0") if kind == signatures.COUNT else NOTHING
    if not forms or _QUALIFIED.intersection(forms):
        return None
    if kind == signatures.COUNT:
        return Option(str(numbers[0])) if len(numbers) == 1 else None
    if kind in (signatures.FRAME, signatures.MOMENT):
        in_seconds = {"second", "seconds"}.intersection(forms)
        return (
            Option(f"{numbers[0]} seconds" if in_seconds else f"frame {numbers[0]}", numbers[0])
            if len(numbers) == 1
            else None
        )
    if kind == signatures.LABEL:
        # In "from left to right", it is the last that counts.
        said = [
            _LABELS[form]
            for form in forms[forms.index("to") if "from" in forms and "to" in forms else 0 :]
            if form in _LABELS
        ]
        return Option(" and ".join(said), words=frozenset(said)) if said else None
    meaning = " and ".join(" ".join(word.values).replace("_", " ") for word in described) or " ".join(
        word.typed for word in words
    )
    if kind == signatures.WORD:
        return Option(meaning, words=frozenset(value for word in described for value in word.values))
    is_event = len(described) > 1 and not _JOINING.issuperset(word.form for word in words if word not in described)
    if kind not in (signatures.OBJECTS, signatures.OBJECT) or is_event or (not described and len(forms) > 2):
        return None
    return Option(meaning, descriptions=tuple(frozenset(word.values) for word in described))
