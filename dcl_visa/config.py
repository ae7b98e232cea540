"""Loads an experiment's config and applies overrides to it, with no global flags."""

import ast
import difflib
import importlib
import math
import os
import pkgutil
import runpy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ml_collections import ConfigDict

from dcl_visa.errors import InputError

_PACKAGE = "dcl_visa.configs"
_PREFIX = "--config."
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_TYPE_NAMES = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def load_config(name: str | os.PathLike[str], overrides: Sequence[str] = ()) -> ConfigDict:
    """Returns the locked config NAME_OR_FILE[:VARIANT], changed by overrides such as "--config.a.b=1"."""
    name, overrides = os.fspath(name), [overrides] if isinstance(overrides, str) else overrides
    base, colon, variant = name.rpartition(":")
    if not colon or name.endswith(".py"):
        base, variant = name, ""
    get_config = _from_file(base) if base.endswith(".py") or os.sep in base else _from_package(base)
    config = _build(get_config, base, variant).lock()
    for path, text in _assignments(overrides):
        _override(config, path, text)
    return config


def _from_package(name: str) -> Callable[..., Any]:
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    loaded = {module.name: importlib.import_module(f"{_PACKAGE}.{module.name}") for module in modules}
    known = {name: module.get_config for name, module in loaded.items() if hasattr(module, "get_config")}
    if name not in known:
        raise InputError(f'There is no config "{name}". Give a .py file, or one of: {", ".join(known)}.')
    return known[name]


def _from_file(path: str) -> Callable[..., Any]:
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such config file. Check the path.")
    try:
        # A copy of one of our configs keeps its relative imports.
        names = runpy.run_path(path, run_name=f"{_PACKAGE}.file")
    except Exception as error:
        raise InputError(f"{path} fails to run ({type(error).__name__}: {error}). Mend it.") from error
    if "get_config" not in names:
        raise InputError(f'{path} is not a config. Define get_config(variant: str = "") in it.')
    return names["get_config"]


def _build(get_config: Callable[..., Any], name: str, variant: str) -> ConfigDict:
    try:
        config = get_config(variant) if variant else get_config()
    except InputError:
        raise
    except Exception as error:
        what = f'its variant "{variant}"' if variant else "its settings"
        raise InputError(f"{name} cannot give {what} ({type(error).__name__}: {error}). Check get_config.") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{name} gives a {type(config).__name__}. Return an ml_collections.ConfigDict.")
    if variant and config.to_dict() == get_config().to_dict():
        raise InputError(f'{name} has no variant "{variant}": it changes no setting. Check its spelling.')
    return config


def _assignments(arguments: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Reads "--config.a=1", "--config.a 1" and a lone "--config.a", which has no value."""
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith(_PREFIX):
            raise InputError(f'"{argument}" is not an option. Write an override as {_PREFIX}NAME=VALUE, with dashes.')
        path, equals, text = argument.removeprefix(_PREFIX).partition("=")
        if equals:
            yield path, text
        elif remaining and not remaining[0].startswith(("--", "config.")):
            yield path, remaining.pop(0)
        else:
            yield path, None


def _settings(config: ConfigDict, prefix: str = "") -> Iterator[tuple[str, tuple[ConfigDict, str]]]:
    """Each setting's dotted path, with its section and its name there."""
    for name, value in config.items():
        if isinstance(value, ConfigDict):
            yield from _settings(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", (config, name)


def _override(config: ConfigDict, path: str, text: str | None) -> None:
    settings = dict(_settings(config))
    if path not in settings:
        nearest = difflib.get_close_matches(path, settings, n=1, cutoff=0.5)
        remedy = f"Did you mean {_PREFIX}{nearest[0]}?" if nearest else f"They start with: {', '.join(config)}."
        raise InputError(f"{_PREFIX}{path} is not one of this config's settings. {remedy}")
    section, name = settings[path]
    kind = section.get_type(name)
    if text is None and kind is not bool:
        raise InputError(f"{_PREFIX}{path} has no value. Write {_PREFIX}{path}=VALUE.")
    try:
        section[name] = True if text is None else _parse(text, kind, section[name])
    except (ValueError, TypeError, KeyError, SyntaxError):
        wanted = _TYPE_NAMES.get(kind, f'a value like "{section[name]!r}"')
        raise InputError(f'{_PREFIX}{path} cannot be "{text}". Give {wanted}.') from None


def _parse(text: str, kind: type, current: Any) -> Any:
    if kind is bool:
        return _BOOLEANS[text.lower()]
    if kind is float and math.isnan(float(text)):
        raise ValueError(text)
    if kind in (int, float, str):
        return kind(text)
    if kind in (tuple, list):
        value = ast.literal_eval(text)
        items = value if isinstance(value, tuple | list) else [value]
        kinds = {type(item) for item in current or ()}
        if kinds and not all(type(item) in kinds or (type(item) is int and float in kinds) for item in items):
            raise TypeError(text)
        return kind(items)
    try:  # A setting of no stated type takes a Python literal, or else the text itself.
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
