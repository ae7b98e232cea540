"""Turns a section of a config into the frozen dataclass that pure code takes."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from dcl_visa.errors import InputError

Settings = TypeVar("Settings")


def build_settings(kind: type[Settings], values: Mapping[str, Any], section: str) -> Settings:
    """Checks each value against its field's type. Whole numbers are sizes, so above 0; no number is negative."""
    hints = typing.get_type_hints(kind)
    if unknown := [name for name in values if name not in hints]:
        raise InputError(f"{section}.{unknown[0]} is not a setting. Choose from: {', '.join(hints)}.")
    return kind(**{name: _checked(hints[name], values[name], f"{section}.{name}") for name in values})


def require_rules(rules: Mapping[str, Any]) -> None:
    """Refuses the first rule that does not hold. Each begins with a setting's name."""
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"config.{rule}. Change the setting.")


def _checked(hint: Any, value: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, Mapping):
        return build_settings(hint, value, name)
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(_checked(arguments[0], item, name) for item in value)
    if origin is Literal:
        holds, wanted = value in arguments, f"one of {', '.join(arguments)}"
    elif hint is int:
        holds, wanted = isinstance(value, int) and value > 0, "a whole number above 0"
    elif hint is float:
        holds, wanted = isinstance(value, int | float) and 0 <= value < math.inf, "a number of at least 0"
    else:
        holds, wanted = isinstance(value, origin or hint), f"a {(origin or hint).__name__}"
    if not holds:
        raise InputError(f"{name} cannot be {value!r}. Make it {wanted}.")
    return value
