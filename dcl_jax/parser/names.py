"""Makes the names that a user gives to a video's objects, such as "white ball", words that questions can use.

They are the values of one more attribute. The network has no weights for it, and reads each as a further shape.
"""

import dataclasses
import re
from collections.abc import Sequence

from dcl_jax.concepts.vocabulary import NOUN, NOUN_ATTRIBUTE, Vocabulary
from dcl_jax.parser.grammar import output_tokens
from dcl_jax.parser.parser import Parse, Parser
from dcl_jax.parser.text import FUNCTION_WORDS, plain_forms
from dcl_visa.errors import InputError

NAME = "name"
MAX_NAMES, _MAX_WORDS, _MAX_CHARACTERS = 32, 6, 60


def read_names(objects: str | Sequence[str]) -> tuple[str, ...]:
    """From a list, or a text with commas between. Letter case and articles do not count."""
    parts = objects.split(",") if isinstance(objects, str) else objects
    plain = (re.sub(r"^(an?|the) ", "", " ".join(str(part).casefold().split())) for part in parts)
    names = tuple({_words(name): name for name in plain if name}.values())
    if not 0 < len(names) <= MAX_NAMES:
        raise InputError(f'The objects have {len(names)} names. Give 1 to {MAX_NAMES}, as in "white ball, red ball".')
    for name in names:
        if not 0 < len(_words(name)) <= _MAX_WORDS or len(name) > _MAX_CHARACTERS or name == NOUN:
            raise InputError(f'{name!r:.70} is no name for an object. Give a few words, such as "toy car".')
    return names


def named_vocabulary(vocabulary: Vocabulary, names: Sequence[str]) -> Vocabulary:
    """Adds the attribute `NAME`, whose values are the names as single tokens, in their order."""
    if NAME in vocabulary.attribute_names:
        raise InputError(f"The model has an attribute called '{NAME}' already, so its objects cannot be named.")
    taken = {*plain_forms(vocabulary), *FUNCTION_WORDS, *output_tokens(vocabulary), NAME}
    tokens = ("_".join(_words(name)) for name in names)
    values = tuple(f"{token}_{NOUN}" if token in taken else token for token in tokens)
    return dataclasses.replace(vocabulary, attributes=(*vocabulary.attributes, (NAME, values)))


class NamedParser(Parser):
    """A parser that also knows some names. Its programs are in the `named_vocabulary`."""

    def __init__(self, parser: Parser, names: Sequence[str]) -> None:
        known, self.vocabulary = parser.vocabulary, named_vocabulary(parser.vocabulary, names)
        self._tokens = dict(zip(names, self.vocabulary.attributes[-1][1], strict=True))
        self._noun = NOUN_ATTRIBUTE if NOUN_ATTRIBUTE in known.attribute_names else known.attribute_names[-1]
        attributes = tuple(
            (name, values + (*self._tokens.values(),) * (name == self._noun)) for name, values in known.attributes
        )
        self._parser = Parser(
            parser.config, dataclasses.replace(known, attributes=attributes), parser.words, parser.params
        )

    def parse(self, texts: Sequence[str], roles: Sequence[str]) -> list[Parse]:
        parses = self._parser.parse([self._joined(text) for text in texts], roles)
        return [dataclasses.replace(parse, program=self._filtering_names(parse.program)) for parse in parses]

    def _joined(self, text: str) -> str:
        for name in sorted(self._tokens, key=len, reverse=True):  # "red ball" before "ball".
            pattern = r"\b{}(?:e?s)?\b".format(r"\W+".join(_words(name)))
            text = re.sub(pattern, self._tokens[name], text, flags=re.IGNORECASE)
        return text

    def _filtering_names(self, program: tuple[str, ...]) -> tuple[str, ...]:
        pairs = zip(("", *program), program, strict=False)
        return tuple(f"filter_{NAME}" if before in self._tokens.values() else token for before, token in pairs)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name))
