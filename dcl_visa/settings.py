"""Turns a section of a config into the frozen dataclass that pure code takes, checking each value with pydantic."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

import pydantic

from dcl_visa.errors import InputError

Settings = TypeVar("Settings")

_DEFAULT_RANGES = {int: pydantic.PositiveInt, float: pydantic.NonNegativeFloat}
_STRICT = pydantic.ConfigDict(strict=True, allow_inf_nan=False)
_REMEDIES = {  # By pydantic's type of error. Any other keeps pydantic's words.
    "greater_than": "above {gt:g}",
    "greater_than_equal": "at least {ge:g}",
    "less_than": "below {lt:g}",
    "less_than_equal": "at most {le:g}",
    "int_type": "a whole number",
    "literal_error": "one of {expected}",
}


def build_settings(kind: type[Settings], values: Mapping[str, Any], section: str) -> Settings:
    """Builds a dataclass, and those nested in it, from a section of a config.

    Numbers are finite. Whole numbers are sizes, so above 0, and the others are at least 0, unless a field states its
    whole range itself, as in `Annotated[float, pydantic.Field(ge=0, le=1)]`.

    Args:
        kind: The dataclass.
        values: Its fields by name, as in a `ConfigDict.to_dict()` or in JSON. Those left out keep their defaults.
        section: What messages call `values`, such as "config.model".

    Returns:
        An instance of `kind`, with tuples in place of lists.

    Raises:
        InputError: If a name is unknown or missing, or a value has the wrong type or is out of range.
    """
    if not isinstance(values, Mapping):
        raise InputError(f"{section} cannot be {values!r}. Make it a section of settings.")
    hints = typing.get_type_hints(kind, include_extras=True)
    if unknown := [name for name in values if name not in hints]:
        raise InputError(f"{section}.{unknown[0]} is not a setting. Choose from: {', '.join(hints)}.")
    for field in dataclasses.fields(typing.cast(Any, kind)):
        if field.name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{section}.{field.name} is missing. Give it a value.")
    return kind(**{name: _checked(hints[name], value, f"{section}.{name}") for name, value in values.items()})


def require_rules(rules: Mapping[str, Any]) -> None:
    """Refuses the first rule that does not hold. Each key states a rule, and begins with a setting's name."""
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"config.{rule}. Change the setting.")


def _checked(hint: Any, value: Any, name: str) -> Any:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return value if isinstance(value, hint) else build_settings(hint, value, name)
    value = tuple(value) if isinstance(value, list) else value
    try:
        pydantic.TypeAdapter(_with_default_range(hint), config=_STRICT).validate_python(value)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        remedy = _REMEDIES.get(error["type"], error["msg"].removeprefix("Input should be "))
        remedy = remedy.format(**error.get("ctx", {})).replace("' or '", ", ").replace("'", "")
        raise InputError(f"{name} cannot be {error['input']!r}. Make it {remedy}.") from None
    return value  # As it was given: pydantic would turn 25 into 25.0, which has another fingerprint.


def _with_default_range(hint: Any) -> Any:
    if (origin := typing.get_origin(hint)) is tuple:
        return origin[*map(_with_default_range, typing.get_args(hint))]
    return _DEFAULT_RANGES[hint] if hint in (int, float) else hint
