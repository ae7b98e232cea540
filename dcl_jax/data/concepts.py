"""A file that declares concepts: a whole vocabulary, or what to add to a model's."""

import json
from collections.abc import Iterable, Mapping
from importlib import resources
from typing import Any

from dcl_jax.concepts.vocabulary import NOUN, READINGS, Vocabulary
from dcl_jax.parser.text import FUNCTION_WORDS, plurals
from dcl_jax.programs.language import Language
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.fields import flag_field, require_distinct

PACKAGED = ("clevrer", "towers")
MAX_ATTRIBUTES, MAX_CONCEPTS = 12, 1000
_SECTIONS = ("attributes", "positions", "motions", "events", "synonyms")
_ANSWERS = ("yes", "no", "correct", "wrong")


def read_concepts(source: str, base: Vocabulary | None = None) -> Vocabulary:
    """`source` is a path, or one of PACKAGED. The concepts of `base` all stay, and in their order."""
    path = str(resources.files("dcl_jax") / "concepts" / f"{source}.json") if source in PACKAGED else source
    document = _document(path)
    table: dict[str, Any] = base.to_json() if base else {name: {} for name in _SECTIONS} | {"events": True}
    if "events" in document:
        table["events"] = flag_field(document, "events", path)
    for section in ("attributes", "positions"):
        for name, values in _entries(document, section, path).items():
            table[section][name] = _joined(table[section].get(name, []), values, f"'{name}'", path)
    for name, reading in _entries(document, "motions", path).items():
        if (reading := str(reading).strip().lower()) not in READINGS:
            raise _wrong(path, f"'{name}' must be read as {' or '.join(map(repr, READINGS))}, not {reading!r:.40}")
        table["motions"][name] = reading
    declared = _declared(table)
    table["synonyms"] = {
        name: [own for own in words if own not in declared] for name, words in table["synonyms"].items()
    }
    for name, words in _entries(document, "synonyms", path).items():
        if name not in (*declared, NOUN):
            raise _wrong(path, f"'{name}' has synonyms, but is not declared")
        table["synonyms"][name] = _joined(table["synonyms"].get(name, []), words, f"the synonyms of '{name}'", path)
    if base and table["events"] != base.events:
        raise _wrong(path, "'events' cannot change in a model that is extended")
    return _checked(table, path)


def _wrong(path: str, cause: str) -> InputError:
    return InputError(f"{path}: {cause}. Correct the concept file.")


def _document(path: str) -> dict[str, Any]:
    def lowered(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        pairs = [(key.strip().lower(), value) for key, value in pairs]
        require_distinct((key for key, _ in pairs), "the key", path)
        return dict(pairs)

    files.parse_json(text := files.read_text(path, max_bytes=2**20), path)
    if not isinstance(document := json.loads(text, object_pairs_hook=lowered), dict):
        raise _wrong(path, f"expected one JSON object, with some of {', '.join(_SECTIONS)}")
    if unknown := [key for key in document if key not in _SECTIONS]:
        raise _wrong(path, f"{unknown[0]!r:.40} is not one of {', '.join(_SECTIONS)}")
    return document


def _entries(document: Mapping[str, Any], section: str, path: str) -> dict[str, Any]:
    entries = {} if document.get(section) is None else document[section]
    if not isinstance(entries, dict):
        example = '{"falling": "ever"}' if section == "motions" else '{"NAME": ["WORD", "WORD"]}'
        raise _wrong(path, f"'{section}' must look like {example}")
    names = [_word(name, path) for name in entries]
    require_distinct(names, "the key", path)
    return dict(zip(names, entries.values(), strict=True))


def _joined(known: list[str], given: Any, what: str, path: str) -> list[str]:
    if not isinstance(given, list | str):
        raise _wrong(path, f"{what} must be a list of words, not {given!r:.40}")
    return list(dict.fromkeys([*known, *(_word(own, path) for own in ([given] if isinstance(given, str) else given))]))


def _word(value: Any, path: str) -> str:
    if not (isinstance(value, str) and (word := value.strip().casefold()).isalpha() and len(word) <= 40):
        raise _wrong(path, f"{value!r:.50} must be one word, of at most 40 letters")
    return "color" if word == "colour" else word


def _declared(table: Mapping[str, Any]) -> list[str]:
    groups: Iterable[tuple[str, list[str]]] = (*table["attributes"].items(), *table["positions"].items())
    return [*(word for name, values in groups for word in (name, *values)), *table["motions"]]


def _checked(table: Mapping[str, Any], path: str) -> Vocabulary:
    if not (table["attributes"] and table["motions"]):
        raise _wrong(path, "a whole vocabulary needs at least one of 'attributes' and one of 'motions'")
    vocabulary, words = Vocabulary.from_json(table), _declared(table)
    if len(vocabulary.attributes) > MAX_ATTRIBUTES or len(words) > MAX_CONCEPTS:
        raise _wrong(path, f"it is over the limit of {MAX_ATTRIBUTES} attributes, or of {MAX_CONCEPTS} concepts")
    tokens = (token.removeprefix("filter_") for token in Language(Vocabulary((), (), ())).tokens)
    taken = {*FUNCTION_WORDS, *tokens, *_ANSWERS}
    words += [word for _, synonyms in vocabulary.synonyms for word in synonyms]
    singulars = {plural: word for word in words for plural in plurals(word)} | {"colours": "color"}
    for word in words:
        if word in singulars:
            raise _wrong(path, f"'{word}' is the plural of '{singulars[word]}', so write that")
        if word in taken or word in {plural for own in taken for plural in plurals(own)}:
            raise _wrong(path, f"'{word}' has a meaning in questions already")
    require_distinct(words, "the word", path)
    if lone := [name for name, values in vocabulary.attributes if len(values) < 2]:
        raise _wrong(path, f"'{lone[0]}' needs at least two values, since each object has one of them")
    return vocabulary
