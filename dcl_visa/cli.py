"""What every command shares: its log and its exit status. It imports no JAX, so that `--help` is quick."""

import argparse
import contextlib
import importlib.metadata
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from dcl_visa.errors import DivergenceError, InputError
from dcl_visa.io.problems import ProblemsError
from dcl_visa.runtime import configure_runtime

_OUR_PACKAGES = ("dcl_visa", "dcl_jax", "visa_jax")
_INTERRUPTED = 130  # As a shell reports SIGINT and SIGPIPE.
_BROKEN_PIPE = 141


class ArgumentParser(argparse.ArgumentParser):
    """Reports a mistake in one line, and takes no abbreviations, which a later option could make ambiguous."""

    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **settings)
        if " " not in prog:  # Not for a subcommand.
            self.add_argument("--version", action="version", version=importlib.metadata.version("dcl-visa"))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def add_config(command: argparse.ArgumentParser, example: str) -> None:
    """Adds `--config`. Its overrides are what `parse_known_args` leaves over, and go to `load_config`."""
    command.add_argument("--config", required=True, metavar="NAME_OR_FILE[:VARIANT]", help=f"such as {example}")
    command.epilog = "Override a setting with --config.a.b=VALUE."


def add_train_command(commands: Any, example: str) -> ArgumentParser:
    """Adds `train` to the subcommands, with `example` as the config that its help suggests."""
    train = commands.add_parser("train", help="train or resume")
    add_config(train, example)
    train.add_argument("--workdir", required=True, metavar="DIR", help="where the run is kept")
    return train


def run_command(main: Callable[[], None]) -> int:
    """Runs a command, with the process-wide settings and the log. Only a bug ends in a traceback.

    Args:
        main: Parses the arguments, does the work and prints the result.

    Returns:
        The exit status: 0, 1 if training diverged, 2 for bad input, or the shell's number for Ctrl-C or a closed pipe.
    """
    configure_runtime()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may be no text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _our_log_only():
            main()
        sys.stdout.flush()
    except (InputError, DivergenceError) as error:
        from dcl_visa.io.buckets import with_urls  # It would slow `--help`.

        message = str(error) if isinstance(error, ProblemsError) else " ".join(str(error).splitlines())
        print("error:", with_urls(message), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return _BROKEN_PIPE
    return 0


@contextlib.contextmanager
def _our_log_only() -> Iterator[None]:
    """Sends our log, and the libraries' errors, to standard error. PYTHONWARNINGS brings back their warnings."""
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(lambda record: record.levelno >= logging.ERROR or record.name.startswith(_OUR_PACKAGES))
    for package in _OUR_PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    logging.root.addHandler(handler)
    try:
        with warnings.catch_warnings(action=None if sys.warnoptions else "ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
