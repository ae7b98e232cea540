"""From text as people type it to plain words, and the paraphrases that the parser is trained on."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from dcl_jax.concepts.vocabulary import NOUN, Vocabulary

Sentence: TypeAlias = tuple[str, ...]

# Number and tense change no program, so each word has one form. Plurals and third persons follow by rule.
_VARIANTS = {
    "a": "an",
    "contain": "",
    "involve": "",
    "show": "",
    "is": "are was were",
    "will": "would",
    "will not": "won't wouldn't",
    "is not": "isn't wasn't aren't",
    "what is": "what's whats",
    "that is": "that's",
    "color": "colour",
    "object": "thing item",
    "video": "clip",
    "scene": "view",
    "begin": "start started began",
    "end": "ended finish",
    "enter": "entered",
    "entrance": "entry",
    "exit": "exited leave",
    "exiting": "leaving",
    "happen": "happened occur occurred",
    "collide": "collided",
    "collide with": "hit",
    "colliding with": "hitting",
    "collision": "",
    "event": "",
    "first": "1st",
    "second": "2nd",
    "last": "final",
}
_APOSTROPHES = str.maketrans(dict.fromkeys("\u2018\u2019\u02bc\u00b4`", "'"))
# A word, or any sign other than ordinary punctuation: a sign may carry meaning, so it is kept as an unknown word.
_WORD = re.compile(r"\w+(?:'\w+)*|[^\s.,;:?!'\"\u201c\u201d\ufeff-]")

# Each phrase of CLEVRER's wording, in plain words, with others that mean the same.
_PARAPHRASES = {
    "to collide with": ("that collide with", "which collide with", "colliding with"),
    "that enter": ("to enter", "which enter"),
    "that exit": ("to exit", "which exit"),
    "that is": ("which is",),
    "enter the scene": ("enter",),
    "exit the scene": ("exit",),
    "when the video begin": ("at the beginning", "at the beginning of the video", "at the begin of the video"),
    "when the video end": ("at the end", "at the end of the video"),
    "how many collision happen": ("how many collision is there",),
    "is there collision": ("is there any collision",),
    "is there any collision": ("is there collision",),
    "is there any": ("is there a",),
    "will happen next": ("happen next",),
    "collision that happen": ("collision", "collision which happen"),
    "collision that involve": ("collision involving", "collision of", "collision with"),
    "collision between": ("collision of",),
}
_ARTICLES = ("a", "the")
_OPENING = re.compile(r"^video (?:(?:that |which )?(?:contain|show)(?:ing)?|with|of|in which|where) ")
# No concept may be named like one of these.
FUNCTION_WORDS = frozenset(
    " ".join(
        [
            *itertools.chain(*_VARIANTS.items(), _PARAPHRASES, *_PARAPHRASES.values()),
            "after and before containing entering following for if in on presence removed responsible showing",
            "where without",
        ]
    ).split()
) - {"color"}


def plurals(word: str) -> tuple[str, ...]:
    """The regular plurals of a noun, which are also a verb's third person."""
    return (f"{word}s", f"{word}es") if word.endswith(("s", "x", "ch", "sh")) else (f"{word}s",)


@functools.cache
def plain_forms(vocabulary: Vocabulary) -> Mapping[str, str]:
    """Spellings, with the plain words that each becomes."""
    forms = {word: plain for plain, variants in _VARIANTS.items() for word in (plain, *variants.split())}
    forms |= {word: word for word in (*vocabulary.attribute_names, *vocabulary.concepts, *vocabulary.motion_names)}
    forms |= {word: concept for concept, synonyms in vocabulary.synonyms for word in synonyms}
    inflected = [word for word in forms if word not in ("a", "an", "is", "will")]
    return {plural: forms[word] for word in inflected for plural in plurals(word)} | forms


def normalise(text: str, vocabulary: Vocabulary) -> Sentence:
    """Gives the plain words of a text. Words that it does not know pass through."""
    forms = plain_forms(vocabulary)
    text = unicodedata.normalize("NFKC", text.translate(_APOSTROPHES)).casefold()
    words: list[str] = []
    for word in _WORD.findall(text):
        stem = word if word in forms else word.removesuffix("'s")
        words += forms.get(stem, stem).split()
    return _in_order(_with_positions_joined(words, vocabulary), vocabulary)


def chunks(sentence: Sequence[str], vocabulary: Vocabulary) -> list[Sentence]:
    """Single words, except that the words which describe one object stay together."""
    describing = {*vocabulary.concepts, NOUN}
    pieces: list[Sentence] = []
    for is_description, group in itertools.groupby(sentence, describing.__contains__):
        words = tuple(group)
        pieces += [words] if is_description else [(word,) for word in words]
    return pieces


def bare_expression(sentence: Sentence) -> Sentence:
    """Drops articles and the opening, so that "the cube" and "a video that contains a cube" read the same."""
    return tuple(_OPENING.sub("", " ".join(word for word in sentence if word not in _ARTICLES)).split())


def _with_positions_joined(words: list[str], vocabulary: Vocabulary) -> list[str]:
    """Reads "the object that is at the top" as "the top object"."""
    if not vocabulary.positional:
        return words
    nouns = "|".join((*vocabulary.concepts, NOUN))
    places = "|".join(place for _, values in vocabulary.positions for place in values)
    pattern = rf"\b({nouns}) (?:(?:that|which) is )?(?:at|in|on) (?:the )?({places})\b"
    return re.sub(pattern, r"\1 \2", " ".join(words)).split()


def _in_order(words: list[str], vocabulary: Vocabulary) -> Sentence:
    """The network is trained on one order within a description: "red metal cube", never "metal red cube"."""
    order = (*vocabulary.concepts, NOUN)
    pieces = (sorted(chunk, key=order.index) if len(chunk) > 1 else chunk for chunk in chunks(words, vocabulary))
    return tuple(itertools.chain(*pieces))


def paraphrases(sentence: Sentence) -> list[Sentence]:
    """The sentence first, then every rewording of it."""
    texts = [f" {' '.join(sentence)} "]
    for phrase, others in _PARAPHRASES.items():
        texts += list(_replaced(texts, phrase, others))
    return [tuple(text.split()) for text in dict.fromkeys(texts)]


def _replaced(texts: list[str], phrase: str, others: tuple[str, ...]) -> Iterator[str]:
    for text in texts:
        start = text.find(f" {phrase} ")
        while start >= 0:
            for other in others:
                yield f"{text[:start]} {other} {text[start + len(phrase) + 2 :]}"
            start = text.find(f" {phrase} ", start + 1)
