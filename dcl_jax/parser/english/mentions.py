"""From text as people type it to the network's words. What names a concept or a number becomes a mention.

The network sees a stand-in for each mention, such as "cube" for any one kind of object, and points at it. So no weight
belongs to a concept, and the same weights serve any vocabulary.
"""

import collections
import contextlib
import difflib
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dcl_jax.concepts.vocabulary import NOUN, NOUN_ATTRIBUTE, Vocabulary
from dcl_jax.parser.text import plurals
from dcl_jax.programs.language import NUMERAL

# The stand-ins.
SINGULAR, PLURAL, ADJECTIVE = DESCRIPTIONS = ("cube", "cubes", "red")
ATTRIBUTE, MADE, KIND = ATTRIBUTES = ("color", "made", "kind")
CARDINAL, ORDINAL = NUMBERS = ("five", "third")
MOTION = "spinning"

_KNOWN_MOTIONS = ("moving", "stationary")  # The network reads these in any words.
_NOUNS = ("object", "thing", "thingy", "stuff", "item", "one", "body", "piece", "figure")
# Everyday words for CLEVRER's concepts. One counts only if its concept is declared, and it is not.
_EVERYDAY = {
    "gray": "silver silvery greyish grayish",
    "red": "reddish crimson scarlet",
    "blue": "bluish",
    "green": "greenish",
    "brown": "bronze brownish copper",
    "cyan": "teal aqua",
    "yellow": "gold golden yellowish",
    "metal": "steel chrome reflective glossy polished shining gleaming",
    "rubber": "rubbery matt dull",
    "sphere": "orb globe marble circle",
    "cube": "square",
    "cylinder": "tube barrel drum",
}
_SHAPELY = {"round": "sphere", "spherical": "sphere", "cylindrical": "cylinder", "cubic": "cube", "cubical": "cube"}
_ATTRIBUTE_WORDS = {"color": "colour hue shade", "material": "substance", "shape": "form geometry"}
_HINTS = {"made": (MADE, "material")} | dict.fromkeys(("kind", "type", "sort"), (KIND, NOUN_ATTRIBUTE))
_CARDINALS = "zero one two three four five six seven eight nine ten eleven twelve"
_ORDINALS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth"
_SPELLINGS = {
    **{f"{verb}nt": f"{verb} not" for verb in ("is", "are", "was", "were", "do", "does", "did", "would", "has", "had")},
    **{f"{word}s": f"{word} is" for word in ("what", "where", "who", "that", "there")},
    **{"wont": "will not", "cant": "can not", "cannot": "can not", "1st": "first", "2nd": "second", "1": "one"},
    **{"2": "two", "u": "you", "r": "are", "b4": "before", "#": "number", "&": "and", "w": "with", "wat": "what"},
    **{"thrice": "3 times", "obj": "object", "objs": "objects", "vid": "video", "pls": "please", "plz": "please"},
    # Slips that are English words themselves.
    **{"dose": "does", "fist": "first", "cub": "cube", "cubs": "cubes", "tow": "two", "whit": "with", "bal": "ball"},
    **{"ll": "will", "re": "are", "ve": "have", "d": "would", "m": "am", "sec": "second", "secs": "seconds"},
}
_NUMBER = re.compile(f"{NUMERAL.pattern}(st|nd|rd|th)?")
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
# A word, or any sign other than ordinary punctuation: a sign may carry meaning, so it is kept as an unknown word.
_WORD = re.compile(r"\d+\.\d+|\w+n't|(?<=\w)'s\b|[^\W_]+|[^\s.,;:?!'\"()/_\u201c\u201d\u2013\u2014\ufeff-]")


class Word(NamedTuple):
    """One input of the network."""

    form: str  # A word that it knows, or a stand-in.
    typed: str
    values: tuple[str, ...] = ()  # What a mention names: concepts, an attribute, a motion or a numeral.


class UnreadableError(Exception):
    """Its text is the cause."""


class Reader:
    """Reads texts about one vocabulary.

    Args:
        vocabulary: The concepts.
        known: The words that have a vector.
        expected: Those among them that a typo is taken for, with the concepts.
        names: More names for objects, of any number of words, each with its concept.
    """

    def __init__(
        self, vocabulary: Vocabulary, known: Collection[str], expected: Iterable[str], names: Mapping[str, str]
    ) -> None:
        self._known, self._attribute_of = known, {v: name for name, values in vocabulary.attributes for v in values}
        self._nouns = {*dict(vocabulary.attributes).get(NOUN_ATTRIBUTE, ()), *names.values(), NOUN}
        self._forms = _forms(vocabulary)
        self._names = {tuple(split_words(name)): concept for name, concept in names.items()}
        self._name_words = {form for name in self._names for word in name for form in (word, *plurals(word))}
        self._near = collections.defaultdict(set)
        for word in (*expected, *self._forms, *self._name_words):
            for key in _deletions(word):
                self._near[key].add(word)

    def __call__(self, text: str, limit: int, skip_unknown: bool = False) -> list[Word]:
        """Raises UnreadableError for an unknown word, a contradiction, or more words than the limit."""
        typed = split_words(text)
        if len(typed) > 2 * limit:  # Before any time is spent on typos.
            raise UnreadableError(f"it has {len(typed)} words, over the limit of {limit}. Shorten it.")
        plain: list[Word] = []
        for last, word in itertools.pairwise(["", *typed]):
            with contextlib.suppress(*[UnreadableError] * skip_unknown):
                # Elsewhere 1 and 2 are read as words, since "the 2 cubes" counts nothing.
                as_typed = word in self._forms or (last == "frame" and word.isdecimal())
                spelled = word if as_typed else _SPELLINGS.get(word.replace("n't", "nt"), word).replace("n't", " not")
                plain += [Word(self._mended(part, word), word) for part in spelled.split()]
        words = self._described(_with_lists(list(self._with_mentions(plain)), self._attribute_of))
        if len(words) > limit:
            raise UnreadableError(f"it has {len(words)} words, over the limit of {limit}. Shorten it.")
        return words

    def _with_mentions(self, words: list[Word]) -> Iterator[Word]:
        while words:
            (form, typed, _), size = words[0], 1
            digits = re.sub("(?<=[0-9])(st|nd|rd|th)$", "", form)
            found = self._forms.get(form) or (Word(form, "") if form in self._known else None)
            if NUMERAL.fullmatch(digits):
                found = Word(CARDINAL if digits == form else ORDINAL, "", (str(int(digits)),))
            for name in sorted(self._names, key=len):  # "red ball" outranks "ball".
                *first, last = (word.form for word in words[: len(name)])
                if tuple(first) == name[:-1] and last in (name[-1], *plurals(name[-1])):
                    found, size = Word(SINGULAR if last == name[-1] else PLURAL, "", (self._names[name],)), len(name)
            if found is None:
                raise UnreadableError(f"the word {typed!r:.60} is only part of a name.")
            yield found._replace(typed=" ".join(word.typed for word in words[:size]))
            words = words[size:]

    def _mended(self, word: str, typed: str) -> str:
        if word in self._forms or word in self._known or word in self._name_words or _NUMBER.fullmatch(word):
            return word
        candidates = sorted({near for key in _deletions(word) for near in self._near.get(key, ())})
        # A slip seldom changes the first letter, while another real word often differs in just that.
        candidates = [
            near
            for near in candidates
            if len(near) > 2 and (near[0] == word[0] or len(near) != len(word) or sorted(near) == sorted(word))
        ]
        if not (word.isalpha() and len(word) > 2 and candidates):
            raise UnreadableError(f"the word {typed!r:.60} is unknown.")

        def closeness(near: str) -> tuple[bool, float, bool]:
            return sorted(near) == sorted(word), difflib.SequenceMatcher(None, word, near).ratio(), near in self._forms

        return max(candidates, key=closeness)

    def _described(self, words: list[Word]) -> list[Word]:
        """Joins the words that describe one object: adjectives, then a noun."""
        joined: list[Word] = []
        for word, following in zip(words, [*words[1:], None], strict=False):
            last = joined[-1] if joined else Word("", "")
            noun = word.form.removesuffix("s") if word.form.removesuffix("s") in _NOUNS else None
            is_pronoun = noun == "one" and (last.form != ADJECTIVE or (following and following.form == "of"))
            is_open = last.values and last.form == ADJECTIVE and [earlier.form for earlier in joined[-2:-1]] != ["non"]
            if last.form in (ADJECTIVE, SINGULAR) and last.values and word.form in ("shaped", "colored", "coloured"):
                joined[-1] = last._replace(form=ADJECTIVE, typed=f"{last.typed} {word.typed}")
            elif is_open and word.values and word.form in DESCRIPTIONS:
                joined[-1] = self._join(last, word)
            elif last.values and last.form in (ADJECTIVE, SINGULAR) and noun and not is_pronoun:
                joined[-1] = self._join(last, Word(SINGULAR if noun == word.form else PLURAL, word.typed))
            else:
                joined.append(word)
        return self._with_shared_nouns(self._with_positions(joined))

    def _join(self, first: Word, second: Word) -> Word:
        word = Word(second.form, f"{first.typed} {second.typed}", tuple(dict.fromkeys(first.values + second.values)))
        counts = collections.Counter(self._attribute_of.get(value) for value in word.values)
        if twice := next((attribute for attribute, count in counts.items() if count > 1), None):
            raise UnreadableError(f"{word.typed!r} gives one object more than one {twice}. Keep one.")
        return word

    def _with_positions(self, words: list[Word]) -> list[Word]:
        """Reads "the object at the top" as "the top object", where top is a declared position."""
        joined: list[Word] = []
        for index, word in enumerate(words):
            before = " ".join(earlier.form for earlier in joined)
            found = re.search(rf"\b({SINGULAR}|{NOUN})(s?) ((that|which) (is|are) )?(at|in|on)( the)?$", before)
            if (
                found
                and word.form == ADJECTIVE
                and index + 1 == len(words)
                and before.startswith(("is the", "are the"))
            ):
                joined[len(joined) - len(found[0].split()) + 1 :] = [word]  # There it is what the question asks.
            elif found and word.form == ADJECTIVE and word.values:
                noun, *_ = joined[-(size := len(found[0].split())) :]
                joined[-size:] = [self._join(word, noun._replace(form=SINGULAR + found[2]))]
            else:
                joined.append(word)
        return joined

    def _with_shared_nouns(self, words: list[Word]) -> list[Word]:
        """In "the red and the blue cube", both are cubes."""
        for index, word in enumerate(words):
            later = [other for other in words[index + 1 : index + 4] if other.form != "the"][:2]
            forms = [other.form for other in later]
            if word.form == ADJECTIVE and forms[:1] in (["and"], ["or"]) and forms[1:] in ([SINGULAR], [PLURAL]):
                *adjectives, noun = later[1].values or (NOUN,)
                if adjectives and noun in self._nouns and self._nouns.isdisjoint(word.values):
                    words[index] = word._replace(values=(*word.values, noun))
        return words


def _with_lists(words: list[Word], attribute_of: Mapping[str, str]) -> list[Word]:
    """Reads "red, blue or green" as "red or blue or green"."""
    for index in reversed(range(len(words) - 2)):
        one, other, link = words[index : index + 3]
        are_listed = one.form == other.form == ADJECTIVE and link.form in ("and", "or")
        if are_listed and {*map(attribute_of.get, one.values)} == {*map(attribute_of.get, other.values)}:
            words.insert(index + 1, link)
    return words


def split_words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold())


def _deletions(word: str) -> Sequence[str]:
    """Two words that share one of these differ by a letter that is added, dropped, changed or moved."""
    return [word, *(word[:index] + word[index + 1 :] for index in range(len(word)))] if len(word) < 30 else []


def _forms(vocabulary: Vocabulary) -> dict[str, Word]:
    """How each word for a concept or a number is read. A declared word outranks ours."""
    nouns = (*dict(vocabulary.attributes).get(NOUN_ATTRIBUTE, ()), NOUN)
    names = (*vocabulary.concepts, *vocabulary.attribute_names, *vocabulary.motion_names, NOUN)
    everyday = {word: name for name, words in (_EVERYDAY | _ATTRIBUTE_WORDS).items() for word in words.split()}
    declared = {word: name for name, words in vocabulary.synonyms for word in words} | {name: name for name in names}

    forms = {word: Word(ADJECTIVE, "", (name,)) for word, name in _SHAPELY.items() if name in vocabulary.concepts}
    forms |= {word: Word(form, "", (name,)) for word, (form, name) in _HINTS.items() if name in names}
    forms |= {f"{word}s": Word(ATTRIBUTE, "", forms[word].values) for word in ("kind", "type", "sort") if word in forms}
    for form, numbers in ((CARDINAL, _CARDINALS), (ORDINAL, _ORDINALS)):
        forms |= {word: Word(form, "", (str(n),)) for n, word in enumerate(numbers.split()) if n not in (1, 2)}
    for word, name in (everyday | declared).items():
        if name == NOUN:
            one, many = Word(NOUN, ""), Word(f"{NOUN}s", "")
        elif name in vocabulary.concepts:
            one, many = Word(SINGULAR if name in nouns else ADJECTIVE, "", (name,)), Word(PLURAL, "", (name,))
        elif name in vocabulary.attribute_names:
            one = many = Word(ATTRIBUTE, "", (name,))
        elif name in vocabulary.motion_names:
            one = many = Word(name, "") if name in _KNOWN_MOTIONS else Word(MOTION, "", (name,))
        else:
            continue
        forms = dict.fromkeys(plurals(word), many) | forms | {word: one}
    return forms
