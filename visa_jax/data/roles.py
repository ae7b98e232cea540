"""Semantic roles as JSON lines, for those who have a role labeller of their own."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from dcl_visa.io import files
from dcl_visa.io.problems import malformed
from dcl_visa.io.schema import Integer, Lowercase, Text, one_of, validate
from visa_jax.data.sentence import ROLES, Argument, Sentence, Structure


class _Argument(BaseModel):
    role: Annotated[Lowercase, one_of(ROLES)]
    head: Integer
    words: tuple[Integer, ...]


class _Structure(BaseModel):
    predicate: Integer | None = None
    arguments: list[_Argument]


class _Roles(BaseModel):
    words: Annotated[tuple[Text, ...], Field(min_length=1)]
    lemmas: tuple[Text, ...] | None = None
    structures: list[_Structure]


class _Text(BaseModel):
    sentence: Text


def read_roles(path: files.PathLike) -> dict[str, Sentence]:
    """Reads a file of semantic roles.

    Args:
        path: JSON lines, as `roles_record` makes them.

    Returns:
        Each sentence's words and structures, by its text with single spaces.
    """
    sentences: dict[str, Sentence] = {}
    for where, record in files.read_json_lines(path):
        text, sentence = " ".join(validate(_Text, record, where).sentence.split()), parse_roles(record, where)
        if sentences.setdefault(text, sentence) != sentence:
            raise malformed(where, f"an earlier line gives other roles for {text!r:.60}")
    return sentences


def parse_roles(record: Any, where: str) -> Sentence:
    """The inverse of `roles_record`. `where` names the record in messages."""
    roles = validate(_Roles, record, where)
    words, lemmas = roles.words, roles.words if roles.lemmas is None else roles.lemmas
    if len(lemmas) != len(words):
        raise malformed(where, f"there are {len(words)} words and {len(lemmas)} lemmas")
    structures = tuple(
        Structure(structure.predicate, tuple(Argument(**vars(argument)) for argument in structure.arguments))
        for structure in roles.structures
    )
    for predicate, arguments in structures:
        for index in (predicate or 0, *(index for _, head, members in arguments for index in (head, *members))):
            if not 0 <= index < len(words):
                raise malformed(where, f"there is no word {index}: they are numbered from 0 to {len(words) - 1}")
    return Sentence(words, tuple(map(str.lower, lemmas)), structures)


def roles_record(text: str, sentence: Sentence) -> dict[str, Any]:
    """A sentence's line in a file of roles."""
    structures = [
        {"predicate": predicate, "arguments": [argument._asdict() for argument in arguments]}
        for predicate, arguments in sentence.structures
    ]
    return {"sentence": text, "words": sentence.words, "lemmas": sentence.lemmas, "structures": structures}
