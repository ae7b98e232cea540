"""Checked access to the fields of JSON records. `where` names the record in messages."""

import math
import re
from collections.abc import Mapping
from typing import Any

from dcl_visa.io.problems import malformed, require_distinct  # noqa: F401

_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell one, and UTF-8 cannot.


def field(record: Any, key: str, where: str) -> Any:
    if not isinstance(record, Mapping):
        raise malformed(where, f"expected a JSON object with '{key}', not {record!r:.40}")
    if record.get(key) is None:
        raise malformed(where, f"'{key}' is missing")
    return record[key]


def list_field(record: Any, key: str, where: str) -> list[Any]:
    value = field(record, key, where)
    if not isinstance(value, list):
        raise malformed(where, f"'{key}' must be a list, not {value!r:.40}")
    return value


def text_field(record: Any, key: str, where: str) -> str:
    value = field(record, key, where)
    if not isinstance(value, str) or not value.strip():
        raise malformed(where, f"'{key}' must be some text, not {value!r:.40}")
    if _SURROGATE.search(value):
        raise malformed(where, f"'{key}' has half a character, in {value!a:.40}")
    return value.strip()


def name_field(record: Any, key: str, where: str) -> str:
    """An id, which may be written as a number."""
    value = field(record, key, where)
    if type(value) is int:  # A long one would not survive a float.
        return str(value)
    return str(integer(value, key, where)) if isinstance(value, int | float) else text_field(record, key, where)


def number(value: Any, name: str, where: str) -> float:
    """Takes a finite number, written as one or as a string."""
    try:
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise malformed(where, f"'{name}' must be a finite number, not {value!r:.40}")


def integer(value: Any, name: str, where: str) -> int:
    result = number(value, name, where)
    if not result.is_integer():
        raise malformed(where, f"'{name}' must be a whole number, not {value!r:.40}")
    return int(result)


def integer_field(record: Any, key: str, where: str) -> int:
    return integer(field(record, key, where), key, where)


def vector_field(record: Any, key: str, size: int, where: str) -> list[float]:
    values = list_field(record, key, where)
    if len(values) != size:
        raise malformed(where, f"'{key}' must hold {size} numbers, not {len(values)}")
    return [number(value, key, where) for value in values]


def flag_field(record: Any, key: str, where: str) -> bool:
    value = field(record, key, where)
    spelling = str(value).strip().lower()
    if spelling not in ("true", "1", "false", "0"):
        raise malformed(where, f"'{key}' must be true or false, not {value!r:.40}")
    return spelling in ("true", "1")
