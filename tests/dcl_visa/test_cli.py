"""How a command starts and ends."""

import contextlib
import importlib.metadata
import json
import logging
import os
import subprocess
import sys
import types
import warnings

import jax
import pytest

from dcl_jax.training import stages
from dcl_visa import runtime
from dcl_visa.cli import run_command
from dcl_visa.config import load_config
from dcl_visa.errors import DivergenceError, InputError

FUSION = "--xla_cpu_experimental_ynn_fusion_type="
EXTRA = "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_loop_unrolling"
QUICK = f"--xla_backend_optimization_level=1 {EXTRA}"
FLAGS = f"{FUSION} {QUICK}"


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
    assert configured(monkeypatch, {}) == (FLAGS, [-4, -1, -8])
    assert configured(monkeypatch, {"XLA_FLAGS": "--a=1", "MALLOC_ARENA_MAX": "4"}) == (f"--a=1 {FLAGS}", [-4, -1])
    chosen = {"XLA_FLAGS": f"{FUSION}dot", "GLIBC_TUNABLES": "glibc.malloc.arena_max=4"}
    assert configured(monkeypatch, chosen) == (f"{FUSION}dot {QUICK}", [])


@pytest.mark.parametrize("jaxlib", ["0.9.0", "0.13.0.dev1"])
def test_an_untried_jaxlib_gets_no_flag(monkeypatch, jaxlib):
    assert configured(monkeypatch, {}, jaxlib)[0] is None


@pytest.mark.parametrize(("flags", "left"), [(f"--a=1 {EXTRA}", "--a=1"), (f"{EXTRA},mine",) * 2])
def test_a_renderer_drops_only_our_extra_options(monkeypatch, flags, left):
    monkeypatch.setenv("XLA_FLAGS", flags)
    runtime.prefer_fast_loops()
    assert os.environ["XLA_FLAGS"] == left


def test_quick_compilation_ends_with_its_block():
    name = "jax_disable_most_optimizations"
    before = jax.config.read(name)
    jax.config.update(name, False)
    try:
        with pytest.raises(InputError), runtime.compiling_quickly():
            assert jax.config.read(name)
            raise InputError("A refusal.")
        assert not jax.config.read(name)
    finally:
        jax.config.update(name, before)


START = """
import json, logging, os, signal
import flax, jax

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    settings = [f"{name}={value}" for name, value in (os.environ | jax.config.values).items()]
    return {*settings, repr(handlers), repr((logging.root.level, logging.root.handlers))}
"""


def in_a_new_process(script, tmp_path, **variables):
    """Gives the JSON that a script prints, where the user has made none of the runtime's settings."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    environment |= {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path), **variables}
    return json.loads(subprocess.check_output([sys.executable, "-c", START + script], env=environment, cwd=tmp_path))


def test_importing_the_packages_and_loading_a_model_change_nothing_process_wide(tmp_path):
    script = """
before = state()
import dcl_jax, visa_jax, dcl_visa.data_prep.cli
[getattr(package, name) for package in (dcl_jax, visa_jax) for name in package.__all__ if name != "train"]
dcl_jax.load()
changes = before ^ state()

import orbax.checkpoint, tensorboardX  # Training needs them. One adds a log handler, and the other a variable.
before = state()
dcl_jax.train, visa_jax.train, dcl_jax.load_config("dcl_small", ["--config.seed=1"])
print(json.dumps(sorted(changes | (before ^ state()))))
"""
    assert in_a_new_process(script, tmp_path) == [] and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("preparation", "call"),
    [
        ("from dcl_visa.data_prep.cli import main", "main([])"),
        ("from dcl_jax import *; config = load_config('dcl_small', ['--config.seed=-1'])", "train(config, 'run')"),
        ("from visa_jax import *; config = load_config('visa_small', ['--config.seed=-1'])", "train(config, 'run')"),
    ],
    ids=["command", "dcl", "visa"],
)
@pytest.mark.slow
def test_a_command_and_train_make_the_runtime_settings_before_xla_starts(tmp_path, preparation, call):
    """XLA reads its flags once. So it has read ours, if it obeys one that is set at the same moment."""
    script = f"""
import contextlib
from dcl_visa import runtime
from dcl_visa.errors import InputError

def configure(configure=runtime.configure_runtime):
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    configure()

runtime.configure_runtime = configure
{preparation}
with contextlib.suppress(InputError):
    {call}
settings = jax.config.jax_compilation_cache_dir, jax.config.read("jax_cpu_enable_async_dispatch")
print(json.dumps([jax.device_count(), os.environ["XLA_FLAGS"], *settings]))
"""
    devices, flags, cache, is_queued = in_a_new_process(script, tmp_path)
    assert devices == 2 and cache == str(tmp_path / "dcl-visa" / "compiled")
    assert flags.endswith(FLAGS) and is_queued == (not call.startswith("train"))


@pytest.mark.parametrize(("name", "expected"), [("dcl_small", False), ("dcl_small:smoke", True)])
def test_only_a_smoke_run_compiles_quickly(monkeypatch, name, expected):
    wishes = []
    monkeypatch.setattr(stages, "compiling_quickly", lambda wanted: contextlib.nullcontext(wishes.append(wanted)))
    monkeypatch.setattr(stages, "run_once", lambda *_: {})
    stages.train(load_config(name), "run")
    assert wishes == [expected]


def test_compiled_programs_are_kept_in_the_user_s_cache_unless_the_user_chose_a_place(tmp_path):
    script = """
from dcl_visa.runtime import configure_runtime
configure_runtime()
print(jax.numpy.ones(2).sum())
"""
    quick = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert in_a_new_process(script, tmp_path, JAX_COMPILATION_CACHE_DIR="chosen", **quick) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["chosen"]
    assert in_a_new_process(script, tmp_path, **quick) == 2
    assert any((tmp_path / "dcl-visa" / "compiled").iterdir())


@pytest.mark.slow
def test_a_truncated_compiled_program_is_written_again(tmp_path):
    script = """
import warnings
from dcl_visa.runtime import configure_runtime
configure_runtime()
warnings.simplefilter("error")
print(jax.numpy.ones(2).sum())
"""
    settings = {"JAX_COMPILATION_CACHE_DIR": "chosen", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert in_a_new_process(script, tmp_path, **settings) == 2
    cut, *others = (tmp_path / "chosen").glob("*-cache")
    half, written = cut.stat().st_size // 2, [path.stat().st_mtime_ns for path in others]
    os.truncate(cut, half)
    assert in_a_new_process(script, tmp_path, **settings) == 2
    assert cut.stat().st_size > 1.9 * half and others and [path.stat().st_mtime_ns for path in others] == written
