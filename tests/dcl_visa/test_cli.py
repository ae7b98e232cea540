"""How a command starts and ends."""

import importlib.metadata
import logging
import os
import pathlib
import subprocess
import sys
import tomllib
import types
import warnings

import pytest

from dcl_visa import runtime
from dcl_visa.cli import run_command
from dcl_visa.errors import DivergenceError, InputError

FLAG = "--xla_cpu_experimental_ynn_fusion_type="


def raising(error):
    def main():
        raise error

    return main


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("Bad.\nMend it."), 2, "error: Bad. Mend it.\n"),
        (DivergenceError("Not finite."), 1, "error: Not finite.\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_an_expected_error_is_one_line_and_a_status(capsys, error, status, message):
    assert run_command(raising(error)) == status
    assert capsys.readouterr() == ("", message)


def test_a_bug_keeps_its_traceback():
    with pytest.raises(ValueError, match="bug"):
        run_command(raising(ValueError("bug")))


def test_only_our_log_is_shown(capsys, recwarn):
    def main():
        logging.getLogger("dcl_jax.stages").info("ours")
        logging.getLogger("absl").warning("chatter")
        warnings.warn("chatter", stacklevel=1)

    assert run_command(main) == run_command(main) == 0
    assert capsys.readouterr() == ("", "ours\nours\n") and not recwarn


def test_a_closed_pipe_is_quiet():
    read, write = os.pipe()
    os.close(read)
    script = "from dcl_visa.cli import run_command; raise SystemExit(run_command(lambda: print('result')))"
    result = subprocess.run([sys.executable, "-c", script], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (result.returncode, result.stderr) == (141, b"")


def configured(monkeypatch, environment, jaxlib="0.10.2"):
    """The XLA flags and the malloc parameters that get set, without touching this process."""
    parameters = []
    environment = {"JAX_PLATFORMS": "cpu", **environment}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment)
        patch.setattr(importlib.metadata, "version", lambda name: jaxlib)
        patch.setattr(runtime.platform, "libc_ver", lambda: ("glibc", "2.36"))
        patch.setattr(
            runtime.ctypes, "CDLL", lambda _: types.SimpleNamespace(mallopt=lambda p, _: parameters.append(p))
        )
        runtime.configure_runtime()
    return environment.get("XLA_FLAGS"), parameters


def test_runtime_settings_yield_to_the_user_s_own(monkeypatch):
    assert configured(monkeypatch, {}) == (FLAG, [-4, -1, -8])
    assert configured(monkeypatch, {"XLA_FLAGS": "--a=1", "MALLOC_ARENA_MAX": "4"}) == (f"--a=1 {FLAG}", [-4, -1])
    own = {"XLA_FLAGS": f"{FLAG}dot", "GLIBC_TUNABLES": "glibc.malloc.arena_max=4"}
    assert configured(monkeypatch, own) == (f"{FLAG}dot", [])


@pytest.mark.parametrize("jaxlib", ["0.9.0", "0.13.0.dev1"])
def test_an_untried_jaxlib_gets_no_flag(monkeypatch, jaxlib):
    assert configured(monkeypatch, {}, jaxlib)[0] is None


def test_the_installed_jax_accepts_the_runtime_settings():
    script = "from dcl_visa import runtime; runtime.configure_runtime(); import jax; print(jax.numpy.ones(2).sum())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2.0\n"


def test_the_wheel_lists_every_package():
    root = pathlib.Path(__file__).parents[2]
    settings = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]
    found = {
        ".".join([name, *path.parent.relative_to(root / folder).parts])
        for name, folder in settings["package-dir"].items()
        for path in (root / folder).rglob("*.py")
    }
    assert found == set(settings["packages"])


def test_compiled_programs_are_kept_in_the_user_s_cache_unless_the_user_chose_a_place(tmp_path):
    script = "import jax, dcl_jax; dcl_jax.load_config; print(jax.config.jax_compilation_cache_dir)"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    chosen = environment.pop("JAX_COMPILATION_CACHE_DIR")
    for more, expected in (({}, tmp_path / "dcl-visa" / "compiled"), ({"JAX_COMPILATION_CACHE_DIR": chosen}, chosen)):
        assert (
            subprocess.check_output([sys.executable, "-c", script], env=environment | more, text=True)
            == f"{expected}\n"
        )
