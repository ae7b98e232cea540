"""Lists what is public, in the lines of tests/frozen/public.txt.

Every command, flag, config, variant and name in a package's `__all__` is public. A setting, or a class's constructor,
field or method, becomes public when the docs name it, and stays so for good once public.txt has it.
"""

import contextlib
import dataclasses
import functools
import importlib
import inspect
import io
import os
import pathlib
import re
from unittest import mock

from flax import linen as nn

import dcl_jax
import visa_jax
from dcl_visa.config import load_config, packaged_configs, setting_types
from dcl_visa.configs import dcl_base, visa_base

ROOT = pathlib.Path(__file__).parents[2]
PROMISED = ROOT / "tests" / "frozen" / "public.txt"
COMMANDS = {"dcl-jax": "dcl_jax.cli", "visa-jax": "visa_jax.cli", "dcl-visa-data": "dcl_visa.data_prep.cli"}
_FLAX_MEMBERS = {"parent", "name", "scope", "setup"}


def public_names():
    """A line for each name, argument, flag, config and setting. Positions count, where they can be used."""
    promised = {re.sub(r"\(.*", "()", line) for line in PROMISED.read_text().splitlines()}
    for package in (dcl_jax, visa_jax):
        for name in package.__all__:
            yield (path := f"{package.__name__}.{name}")
            if inspect.isclass(value := getattr(package, name)):
                yield from _class_lines(path, value, promised)
            elif callable(value):
                yield from _arguments(path, value)
    for command, module in COMMANDS.items():
        yield from _flags(importlib.import_module(module).main, command)
    yield from (f"config {name}" for name in packaged_configs())
    for model, base in {"dcl": dcl_base, "visa": visa_base}.items():
        yield from (f"{model} variant {name}" for name in base.VARIANTS)
    for model, path in settings():
        if (line := f"{model} config.{path}") in promised or any(_names_setting(code, path) for code in docs_code()):
            yield line


@functools.cache
def settings():
    """The model and the dotted path of each setting in any packaged config."""
    return {(name.split("_")[0], path) for name in packaged_configs() for path, _ in setting_types(load_config(name))}


@functools.cache
def docs_code():
    """For each page of the docs, its code blocks and spans, with their backticks. The changelog names what is gone."""
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    return ["\n".join(re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text())) for page in pages]


def _names_setting(code, path):
    """By its last two parts, or by its last part alone on a page that also names its section."""
    section, name = ["config", *path.split(".")][-2:]
    section = f"(?:{section}|STAGE)" if path.startswith("stages.") else section
    is_alone = re.search(rf"`{name}[`=]", code) and re.search(rf"\b{section}\b", code)
    return is_alone or re.search(rf"\b{section}\.(?:{name}|SPLIT)\b", code)


def _class_lines(path, kind, promised):
    """The constructor if the docs call it, `__call__`, and the members that they name on a page with the class."""
    code = "\n".join(page for page in docs_code() if kind.__name__.lower() in page.lower())
    ours = [base for base in kind.__mro__ if base.__module__.startswith(("dcl_", "visa_"))]
    members = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    if "Only the attributes listed here are public" in (kind.__doc__ or ""):
        members &= set(re.findall(r"(?m)^ +(\w+): ", kind.__doc__))
    has_fields = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    if has_fields and (f"{path}()" in promised or re.search(rf"\b{kind.__name__}\(", code)):
        yield from _arguments(path, kind)
    for name in members - _FLAX_MEMBERS if issubclass(kind, nn.Module) else members:
        is_named = not name.startswith("_") and re.search(rf"\.{name}\b(?!\.py)|`{name}[`(]", code)
        if is_named or name == "__call__" or promised & {f"{path}.{name}", f"{path}.{name}()"}:
            member = getattr(kind, name, None)
            yield from _arguments(f"{path}.{name}", member) if callable(member) else [f"{path}.{name}"]


def _arguments(path, function):
    for place, argument in enumerate(inspect.signature(function).parameters.values()):
        if not (inspect.isclass(function) and issubclass(function, nn.Module) and argument.name in _FLAX_MEMBERS):
            default = "" if argument.default is argument.empty else re.sub(r" at 0x\w+", "", f"={argument.default!r}")
            yield f"{path}({'*' if argument.kind == argument.KEYWORD_ONLY else place}: {argument.name}{default})"


def _flags(main, command):
    """Reads them off `--help`, as a user does."""
    with (
        mock.patch.dict(os.environ, COLUMNS="10000"),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.suppress(SystemExit),
    ):
        main([*command.split()[1:], "--help"])
    usage, _, text = output.getvalue().partition("\n")
    while (bare := re.sub(r"\[[^][]*\]|\([^()]*\)", "", usage)) != usage:  # What no bracket holds is required.
        usage = bare
    entries = re.findall(r"(?m)^  (\S+(?: \S+)*)", text)
    for flag in (flag for entry in entries for flag in re.findall(r"(?<!\S)-[\w-]+", entry)):
        yield f"{command} {flag}{' (required)' * (flag in usage.split())}"
    for place, entry in enumerate(entry for entry in entries if not entry.startswith("-")):
        if entry.startswith("{"):
            yield from (line for name in entry.strip("{}").split(",") for line in _flags(main, f"{command} {name}"))
        else:
            yield f"{command} {place}: {entry}"
