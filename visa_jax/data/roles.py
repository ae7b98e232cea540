"""Semantic roles as JSON lines, for those who have a role labeller of their own."""

from typing import Any

from dcl_visa.io import files
from dcl_visa.io.fields import field, integer, list_field, malformed, text_field
from visa_jax.sentence import ROLES, Argument, Sentence, Structure


def read_roles(path: files.PathLike) -> dict[str, Sentence]:
    """By the sentence's text, with single spaces."""
    sentences: dict[str, Sentence] = {}
    for where, record in files.read_json_lines(path):
        text, sentence = " ".join(text_field(record, "sentence", where).split()), parse_roles(record, where)
        if sentences.setdefault(text, sentence) != sentence:
            raise malformed(where, f"an earlier line gives other roles for {text!r:.60}")
    return sentences


def parse_roles(record: Any, where: str) -> Sentence:
    def texts(key: str) -> tuple[str, ...]:
        return tuple(text_field({key: value}, key, where) for value in list_field(record, key, where))

    words = texts("words")
    if not words:
        raise malformed(where, "'words' is empty")
    lemmas = words if record.get("lemmas") is None else texts("lemmas")
    if len(lemmas) != len(words):
        raise malformed(where, f"there are {len(words)} words and {len(lemmas)} lemmas")

    def index(value: Any, name: str) -> int:
        if not 0 <= (result := integer(value, name, where)) < len(words):
            raise malformed(where, f"'{name}' has {result}, and the words are numbered from 0 to {len(words) - 1}")
        return result

    def argument(entry: Any) -> Argument:
        if (role := text_field(entry, "role", where).lower()) not in ROLES:
            raise malformed(where, f"'role' must be one of {', '.join(ROLES)}, not {role!r:.40}")
        members = tuple(index(value, "words") for value in list_field(entry, "words", where))
        return Argument(role, index(field(entry, "head", where), "head"), members)

    def structure(entry: Any) -> Structure:
        arguments = tuple(map(argument, list_field(entry, "arguments", where)))
        return Structure(None if entry.get("predicate") is None else index(entry["predicate"], "predicate"), arguments)

    return Sentence(
        words, tuple(map(str.lower, lemmas)), tuple(map(structure, list_field(record, "structures", where)))
    )


def roles_record(text: str, sentence: Sentence) -> dict[str, Any]:
    structures = [
        {"predicate": predicate, "arguments": [argument._asdict() for argument in arguments]}
        for predicate, arguments in sentence.structures
    ]
    return {"sentence": text, "words": sentence.words, "lemmas": sentence.lemmas, "structures": structures}
