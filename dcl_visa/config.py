"""Loads an experiment's config, and applies `--config.a.b=VALUE` overrides to it with no global flags."""

import difflib
import importlib
import math
import os
import pkgutil
import runpy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_dict, config_flags

from dcl_visa.errors import InputError

_PACKAGE = "dcl_visa.configs"
_PREFIX = "--config."
_TYPE_NAMES = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
# config_flags has no parser for a list, and reads an `object` as a Python literal, or else as text.
_PARSED_AS = {kind: kind for kind in _TYPE_NAMES} | {tuple: tuple, list: tuple}


def load_config(name: str | os.PathLike[str], overrides: Sequence[str] = ()) -> ConfigDict:
    """Loads a config, as `--config` does.

    Args:
        name: One of the packaged configs, such as "dcl_small", or a .py file that defines
            `get_config(variant: str = "")`; either may end in ":VARIANT". Or a workdir's config.json.
        overrides: Command-line words, such as `["--config.stages.parser.steps=600"]`. Each value takes the type of
            the setting that it replaces.

    Returns:
        The config, locked: its settings can be assigned, and no new one can be added.

    Raises:
        InputError: If the config, the variant or a setting is unknown, or a value has the wrong type.
    """
    name = os.fspath(name)
    config = (_read_stored(name) if name.endswith(".json") else _build(name)).lock()
    for flag in _joined([overrides] if isinstance(overrides, str) else overrides):
        _override(config, flag)
    return config


def _read_stored(path: str) -> ConfigDict:
    from etils import epath  # These would slow `--help`.

    from dcl_visa.io import files, versions

    def with_tuples(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: with_tuples(item) for name, item in value.items()}
        return tuple(map(with_tuples, value)) if isinstance(value, list) else value

    match versions.migrate_config(files.read_json(path)):
        case {"data": dict(), "stages": dict()} as stored:
            # Only its workdir can tell an earlier release's defaults from a user's choice.
            if (folder := epath.Path(path).parent).joinpath(versions.MARKER).exists():
                stored = versions.with_new_defaults(stored, versions.check_folder("workdir", folder))
            return ConfigDict(with_tuples(stored))
    raise InputError(f"{path} is not a stored config. Give the config.json of a workdir.")


def _build(spelling: str) -> ConfigDict:
    name, colon, variant = spelling.rpartition(":")
    if not colon or spelling.endswith(".py"):
        name, variant = spelling, ""
    if name.endswith(".json"):
        raise InputError(f'{name} is a stored config, which has no variants. Leave out ":{variant}".')
    get_config = _from_file(name) if name.endswith(".py") or os.sep in name else _from_package(name)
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


def packaged_configs() -> list[str]:
    """The names that `--config` takes. A `_base` module only holds what several configs share."""
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    return [module.name for module in modules if not module.name.endswith("_base")]


def _from_package(name: str) -> Callable[..., Any]:
    if name not in (known := packaged_configs()):
        raise InputError(f'There is no config "{name}". Give a .py file, or one of: {", ".join(known)}.')
    return _get_config_in(vars(importlib.import_module(f"{_PACKAGE}.{name}")), name)


def _from_file(path: str) -> Callable[..., Any]:
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such config file. Check the path.")
    try:
        # Run as a module of the package, so that a copy of one of its configs keeps its relative imports.
        names = runpy.run_path(path, run_name=f"{_PACKAGE}.file")
    except Exception as error:
        raise InputError(f"{path} fails to run ({type(error).__name__}: {error}). Mend it.") from error
    return _get_config_in(names, path)


def _get_config_in(names: dict[str, Any], source: str) -> Callable[..., Any]:
    if "get_config" not in names:
        raise InputError(f'{source} is not a config. Define get_config(variant: str = "") in it.')
    return names["get_config"]


def _joined(words: Sequence[str]) -> list[str]:
    """Spells "--config.a 1" as "--config.a=1". absl would read "--config.flag False" as true, and a leftover."""
    joined: list[str] = []
    for word in words:
        if word.startswith(_PREFIX):
            joined.append(word)
        elif joined and "=" not in joined[-1] and not word.startswith(("--", "config.")):
            joined[-1] += f"={word}"
        else:
            raise InputError(f'"{word}" is not an option. Write an override as {_PREFIX}NAME=VALUE, with dashes.')
    return joined


def setting_types(config: ConfigDict, prefix: str = "") -> Iterator[tuple[str, type]]:
    """Each setting's dotted path, with its type."""
    for name, value in config.items():
        if isinstance(value, ConfigDict):
            yield from setting_types(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", config.get_type(name)


def _override(config: ConfigDict, flag: str) -> None:
    path, equals, text = flag.removeprefix(_PREFIX).partition("=")
    if path not in (types := dict(setting_types(config))):
        nearest = difflib.get_close_matches(path, types, n=1, cutoff=0.5)
        remedy = f"Did you mean {_PREFIX}{nearest[0]}?" if nearest else f"They start with: {', '.join(config)}."
        raise InputError(f"{_PREFIX}{path} is not one of this config's settings. {remedy}")
    if not equals and types[path] is not bool:
        raise InputError(f"{flag} has no value. Write {flag}=VALUE.")
    try:
        value = _parse(types[path], equals + text)
        _check_like(value, config[path])
        config.update_from_flattened_dict({path: value})
    except (flags.Error, ValueError, TypeError):
        wanted = _TYPE_NAMES.get(types[path], f'a value like "{config[path]!r}"')
        raise InputError(f'{_PREFIX}{path} cannot be "{text}". Give {wanted}.') from None


def _parse(kind: type, assignment: str) -> Any:
    """Has config_flags read "=VALUE" into a setting of this type, with flags that nothing else sees."""
    setting = ConfigDict({"value": config_dict.placeholder(_PARSED_AS.get(kind, object))})
    argv, flag_values = ["", f"{_PREFIX}value{assignment}"], flags.FlagValues()
    holder = config_flags.DEFINE_config_dict("config", setting, flag_values=flag_values, sys_argv=argv)
    flag_values(argv)
    return holder.value.value


def _check_like(value: Any, current: Any) -> None:
    """Refuses what config_flags lets through: NaN, and items of another type than the setting's."""
    if isinstance(value, float) and math.isnan(value):
        raise ValueError(value)
    if isinstance(current, tuple | list) and (kinds := {type(item) for item in current}):
        allowed = kinds | {int} if float in kinds else kinds
        if any(type(item) not in allowed for item in value):
            raise TypeError(value)
