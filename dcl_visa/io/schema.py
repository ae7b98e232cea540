"""What the pydantic models of the JSON formats share: the types of their fields, and one way to word their errors."""

import functools
import re
from collections.abc import Collection
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, StringConstraints

from dcl_visa.io.problems import malformed

T = TypeVar("T")
_ID_KEY = re.compile(r"([a-z]+)_(?:id|index)")
_CAUSES = {  # By pydantic's type of error, where its message would speak of Python.
    **dict.fromkeys(("string_type", "string_too_short"), "must be some text"),
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "must be a finite number"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("list_type", "tuple_type"), "must be a list"),
    **dict.fromkeys(("dict_type", "model_type"), "must be a JSON object"),
    "bool_parsing": "must be true or false",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than_equal": "must be at most {le:g}",
    "too_short": "must have a length of at least {min_length}",
    "too_long": "must have a length of at most {max_length}",
    "string_unicode": "has half a character",  # JSON can spell a lone surrogate, and UTF-8 cannot.
    "missing": "is missing",
    "extra_forbidden": "is not a key of this format",
    "value_error": "{error}",
}


def _spell_bool(value: Any) -> Any:
    """pydantic would take `true` for 1."""
    return str(value) if type(value) is bool else value


def _spell_integer(value: Any) -> Any:
    return str(int(value)) if type(value) is int or (type(value) is float and value.is_integer()) else value


# Numbers and flags may be written as strings, and an id as a number.
Number = Annotated[pydantic.FiniteFloat, BeforeValidator(_spell_bool)]
Integer = Annotated[int, BeforeValidator(_spell_bool)]
Flag = Annotated[bool, BeforeValidator(lambda value: str(value).strip())]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Lowercase = Annotated[Text, AfterValidator(str.lower)]
Id = Annotated[Text, BeforeValidator(_spell_integer)]


def one_of(words: Collection[str]) -> AfterValidator:
    """Restricts a field to these words."""

    def check(word: str) -> str:
        if word not in words:
            raise ValueError(f"must be one of {', '.join(words)}")
        return word

    return AfterValidator(check)


_adapter: Any = functools.cache(pydantic.TypeAdapter)


def validate(schema: type[T], value: Any, where: str) -> T:
    """Checks a JSON value against a schema.

    Args:
        schema: A pydantic model, or a type such as `list[Text]`. A validator's ValueError either goes on from the
            field's name ("must be ..."), or is a whole sentence.
        value: As `json.loads` gives it.
        where: The file, and the value's place in it.

    Returns:
        The value as an instance of `schema`.

    Raises:
        InputError: For the first fault, such as "a.json, question 1, choice 0: 'choice' is missing".
    """
    try:
        return _adapter(schema).validate_python(value)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
    field = ""
    for step in error["loc"]:
        # A record that has a key such as "frame_id" goes by that number, which people can search the file for.
        if isinstance(value, dict) and (key := next(filter(None, map(_ID_KEY.fullmatch, value)), None)):
            where, field = f"{where}, {key[1]} {value[key[0]]!r:.40}", ""
        field += f"[{step}]" if isinstance(step, int) else f".{step}".removesuffix(".[key]")
        children = dict(enumerate(value)) if isinstance(value, list) else value
        value = children.get(step) if isinstance(children, dict) else None
    name = repr(field.lstrip(".")) if field else "it"
    cause = _CAUSES.get(error["type"], "must be valid").format(**error.get("ctx", {}))
    if cause.startswith("must"):
        raise malformed(where, f"{name} {cause}, not {error['input']!r:.40}")
    if error["type"] == "value_error":
        raise malformed(where, f"{cause} (in {name})" if field else cause)
    raise malformed(where, f"{name} {cause}")
