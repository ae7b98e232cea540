"""Makes the names that a user gives to a video's objects, such as "white ball", words that questions can use.

They are the values of one more attribute.
"""

import dataclasses
import re
from collections.abc import Sequence

from dcl_jax.concepts.vocabulary import NOUN, Vocabulary
from dcl_jax.parser.parser import Parser
from dcl_jax.parser.text import FUNCTION_WORDS, plain_forms
from dcl_jax.programs.language import Language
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
    taken = {*plain_forms(vocabulary), *FUNCTION_WORDS, *Language(vocabulary).tokens, NAME}
    tokens = ("_".join(_words(name)) for name in names)
    values = tuple(f"{token}_{NOUN}" if token in taken or token.isdecimal() else token for token in tokens)
    return dataclasses.replace(vocabulary, attributes=(*vocabulary.attributes, (NAME, values)))


def named_parser(parser: Parser, names: Sequence[str]) -> Parser:
    """A parser that also knows some names. Its programs are in the `named_vocabulary`."""
    vocabulary = named_vocabulary(parser.vocabulary, names)
    return parser.with_names(dict(zip(names, vocabulary.attributes[-1][1], strict=True)), vocabulary)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name))
