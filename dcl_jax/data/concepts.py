"""A file that declares concepts: a whole vocabulary, or what to add to a model's."""

from collections.abc import Mapping
from importlib import resources
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from dcl_jax.concepts.vocabulary import NOUN, READINGS, Vocabulary
from dcl_jax.parser.text import FUNCTION_WORDS, plurals
from dcl_jax.programs.language import Language
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.problems import require_distinct
from dcl_visa.io.schema import Flag, validate

PACKAGED = ("clevrer", "towers")
MAX_ATTRIBUTES, MAX_CONCEPTS = 12, 1000
_ANSWERS = ("yes", "no", "correct", "wrong")


def _normalized(word: str) -> str:
    return "color" if (word := word.strip().casefold()) == "colour" else word


def _word(value: Any) -> str:
    if not (isinstance(value, str) and (word := _normalized(value)).isalpha() and len(word) <= 40):
        raise ValueError("must be one word, of at most 40 letters")
    return word


def _reading(value: Any) -> str:
    if (reading := _normalized(str(value))) not in READINGS:
        raise ValueError(f"must be read as {' or '.join(map(repr, READINGS))}")
    return reading


def _section(example: str) -> BeforeValidator:
    def check(value: Any) -> Any:
        if not isinstance(value, dict | None):
            raise ValueError(f"must look like {example}")
        return value or {}

    return BeforeValidator(check)


_Word = Annotated[str, BeforeValidator(_word)]
_Words = Annotated[list[_Word], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
_WordsByName = Annotated[dict[_Word, _Words], _section('{"NAME": ["WORD", "WORD"]}')]
_Motions = Annotated[dict[_Word, Annotated[str, BeforeValidator(_reading)]], _section('{"falling": "ever"}')]


class _ConceptFile(BaseModel):
    attributes: _WordsByName = Field(default_factory=dict)
    positions: _WordsByName = Field(default_factory=dict)
    motions: _Motions = Field(default_factory=dict)
    events: Flag | None = None
    synonyms: _WordsByName = Field(default_factory=dict)


def read_concepts(source: str, base: Vocabulary | None = None) -> Vocabulary:
    """Reads a concept file.

    Args:
        source: A path, or one of PACKAGED.
        base: The vocabulary that the file adds to. Without one, the file declares the whole vocabulary.

    Returns:
        The vocabulary, in which the concepts of `base` keep their order.
    """
    path = str(resources.files("dcl_jax") / "concepts" / f"{source}.json") if source in PACKAGED else source
    document = files.parse_json(files.read_text(path, max_bytes=2**20), path, distinct_by=_normalized)
    given, table = validate(_ConceptFile, document, path), (base or Vocabulary((), (), ())).to_json()
    if unknown := document.keys() - (sections := _ConceptFile.model_fields).keys():
        raise _wrong(path, f"{min(unknown)!r:.40} is not one of {', '.join(sections)}")
    if given.events is not None:
        if base and given.events != base.events:
            raise _wrong(path, "'events' cannot change in a model that is extended")
        table["events"] = given.events
    _extend(table["attributes"], given.attributes)
    _extend(table["positions"], given.positions)
    table["motions"] |= given.motions
    declared = _declared(table)
    if undeclared := given.synonyms.keys() - {*declared, NOUN}:
        raise _wrong(path, f"'{min(undeclared)}' has synonyms, but is not declared")
    for words in table["synonyms"].values():  # A synonym of `base` may become a concept.
        words[:] = [word for word in words if word not in declared]
    _extend(table["synonyms"], given.synonyms)
    return _checked(table, path)


def _wrong(path: str, cause: str) -> InputError:
    return InputError(f"{path}: {cause}. Correct the concept file.")


def _extend(known: dict[str, list[str]], given: Mapping[str, list[str]]) -> None:
    for name, words in given.items():
        known[name] = list(dict.fromkeys([*known.get(name, []), *words]))


def _declared(table: Mapping[str, Any]) -> list[str]:
    groups = *table["attributes"].items(), *table["positions"].items()
    return [*(word for name, values in groups for word in (name, *values)), *table["motions"]]


def _checked(table: Mapping[str, Any], path: str) -> Vocabulary:
    if not (table["attributes"] and table["motions"]):
        raise _wrong(path, "a whole vocabulary needs at least one of 'attributes' and one of 'motions'")
    vocabulary, words = Vocabulary.from_json(table), _declared(table)
    if len(vocabulary.attributes) > MAX_ATTRIBUTES or len(words) > MAX_CONCEPTS:
        raise _wrong(path, f"it is over the limit of {MAX_ATTRIBUTES} attributes, or of {MAX_CONCEPTS} concepts")
    tokens = (token.removeprefix("filter_") for token in Language(Vocabulary((), (), ())).tokens)
    reserved = {form for word in (*FUNCTION_WORDS, *tokens, *_ANSWERS) for form in (word, *plurals(word))}
    words += [word for _, synonyms in vocabulary.synonyms for word in synonyms]
    singulars = {plural: word for word in words for plural in plurals(word)} | {"colours": "color"}
    for word in words:
        if word in singulars:
            raise _wrong(path, f"'{word}' is the plural of '{singulars[word]}', so write that")
        if word in reserved:
            raise _wrong(path, f"'{word}' has a meaning in questions already")
    require_distinct(words, "the word", path)
    if lone := [name for name, values in vocabulary.attributes if len(values) < 2]:
        raise _wrong(path, f"'{lone[0]}' needs at least two values, since each object has one of them")
    return vocabulary
