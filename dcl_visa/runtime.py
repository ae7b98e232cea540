"""Process-wide settings: which devices to use, a cache of compiled programs, and a faster CPU.

It never imports JAX, so that `--help` is quick. A function that needs it takes the one that its caller has imported.
"""

import contextlib
import ctypes
import functools
import importlib.metadata
import importlib.util
import logging
import os
import platform
import re
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import zstandard

_EXTRA_OPTIONS = "--xla_backend_extra_options"  # XLA ignores any of these that it lacks.
_CPU_FLAGS = {
    "--xla_cpu_experimental_ynn_fusion_type": "",  # Convolutions are three times as fast without.
    # These cut the time to compile by more than half, and most of our steps run as fast.
    "--xla_backend_optimization_level": "1",
    _EXTRA_OPTIONS: "xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_loop_unrolling",
}
_CPU_FLAG_JAXLIBS = ((0, 10, 2), (0, 13))  # From, and below. XLA aborts on a flag that it does not know.

# glibc returns each large buffer to the system when it is freed, and the next step faults its pages in again.
# Each row: the variable with which a user sets it, mallopt's parameter from malloc.h, and our value.
_MALLOC_OPTIONS = (("MALLOC_MMAP_MAX_", -4, 0), ("MALLOC_TRIM_THRESHOLD_", -1, 2**31 - 1), ("MALLOC_ARENA_MAX", -8, 1))
_CLOCK_SLACK = 5  # Seconds by which a file system's times may lag.
_TPU_IDS = r"PCI_ID=1AE0:00(27|56|5E|62|63|6F|76)"  # Google's vendor id, then v3 to v7, as in the Makefile.
_log = logging.getLogger(__name__)


def user_cache() -> str:
    """The folder for what can be made again, such as compiled programs and parses."""
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "dcl-visa")


def configure_runtime() -> None:
    """Applies each setting that the user has not made, and single precision. Only commands and `train` call it.

    XLA reads its flags as JAX's first computation starts. Later, or a second time, the call does no harm.
    """
    _use_single_precision()
    _cache_compilations()
    _drop_damaged_compilations()
    flags = os.environ.get("XLA_FLAGS", "")
    # A value that does not start with a dash names a file of flags.
    if flags.lstrip()[:1] in ("", "-") and _runs_on_cpu() and _knows_cpu_flags():
        ours = (f"{name}={value}" for name, value in _CPU_FLAGS.items() if name not in flags)
        os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()
    if platform.libc_ver()[0] == "glibc" and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        for variable, parameter, value in _MALLOC_OPTIONS:
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(parameter, value)


@contextlib.contextmanager
def compiling_quickly(wanted: bool = True) -> Iterator[None]:
    """For programs that run once and briefly. On a CPU they then compile in a third of the time."""
    jax = sys.modules["jax"]
    name = "jax_disable_most_optimizations"
    before = jax.config.read(name)
    jax.config.update(name, before or (wanted and _runs_on_cpu()))
    try:
        yield
    finally:
        jax.config.update(name, before)


def run_threads_side_by_side() -> None:
    """By default a CPU's programs wait in one queue, whichever thread starts them. Call it before JAX computes."""
    jax = sys.modules["jax"]
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def prefer_fast_loops() -> None:
    """Takes back our extra options, under which a renderer runs half as fast. Call it before JAX computes."""
    if flags := os.environ.get("XLA_FLAGS"):
        ours = f"{_EXTRA_OPTIONS}={_CPU_FLAGS[_EXTRA_OPTIONS]}"
        os.environ["XLA_FLAGS"] = " ".join(flag for flag in flags.split(" ") if flag != ours)


def keep_to_cpu() -> None:
    """Leaves the accelerator to other processes. A command calls it before JAX computes anything."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_platforms", "cpu")
    expected_accelerator.cache_clear()
    configure_runtime()


def leave_tpu_alone() -> None:
    """For a command that runs on one host. A pod's TPU would wait for all the others, and nothing local tells a pod."""
    if not os.environ.get("JAX_PLATFORMS") and expected_accelerator() == "tpu":
        _log.info("Using the CPU. If this TPU is free and no part of a pod, JAX_PLATFORMS=tpu uses it.")
        keep_to_cpu()


def is_kept_to_cpu() -> bool:
    return os.environ.get("JAX_PLATFORMS", "").startswith("cpu")


@functools.cache
def expected_accelerator() -> str | None:
    """The kind that is plugged in and has its JAX plug-in, unless the user chose. Only local devices are examined."""
    if is_kept_to_cpu():
        return None
    if importlib.util.find_spec("libtpu"):
        with contextlib.suppress(OSError):
            if any(re.search(_TPU_IDS, path.read_text()) for path in Path("/sys/bus/pci/devices").glob("*/uevent")):
                return "tpu"
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_gpu = importlib.util.find_spec("jax_plugins") and any(Path("/dev").glob("nvidia[0-9]*"))
    return "gpu" if has_gpu and not is_hidden else None


def _use_single_precision() -> None:
    """With JAX_ENABLE_X64, the same seed would draw other numbers, and checkpoints and caches would not carry over."""
    os.environ.pop("JAX_ENABLE_X64", None)
    if jax := sys.modules.get("jax"):
        jax.config.update("jax_enable_x64", False)


def _cache_compilations() -> None:
    """JAX reads its environment once, as it is imported."""
    jax = sys.modules.get("jax")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or (jax and jax.config.jax_compilation_cache_dir):
        return
    settings = {
        "jax_compilation_cache_dir": os.path.join(user_cache(), "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    for name, value in settings.items():
        if name.upper() not in os.environ:
            os.environ[name.upper()] = str(value)
            if jax:
                jax.config.update(name, value)


def _drop_damaged_compilations() -> None:
    """JAX compiles again in place of an entry that it cannot read, but writes none whose file exists.

    Only entries that changed since the last check are read. One that another process is still writing may be dropped,
    which costs a compilation and no more.
    """
    jax = sys.modules.get("jax")
    folder = (jax and jax.config.jax_compilation_cache_dir) or os.environ.get("JAX_COMPILATION_CACHE_DIR")
    if not folder:
        return
    record, started, checked = Path(folder, "last-check"), int(time.time()), 0
    with contextlib.suppress(OSError, ValueError):
        checked = int(record.read_text())
    with contextlib.suppress(OSError):  # The folder may be new, read-only, or in a bucket, whose writes are atomic.
        for path in Path(folder).glob("*-cache"):
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_ctime >= checked - _CLOCK_SLACK and not _decompresses(path.read_bytes()):
                    path.unlink()
        record.write_text(str(started))


def _decompresses(data: bytes) -> bool:
    """JAX uses zlib in an environment without Zstandard, which may share the folder."""
    try:
        (zstandard.decompress if data.startswith(zstandard.FRAME_HEADER) else zlib.decompress)(data)
    except (zstandard.ZstdError, zlib.error):
        return False
    return True


def _runs_on_cpu() -> bool:
    """An accelerator's plug-in brings its own XLA, which may not know the flag."""
    plugins = any(importlib.util.find_spec(name) for name in ("libtpu", "jax_plugins"))
    return os.environ.get("JAX_PLATFORMS") == "cpu" or not plugins


def _knows_cpu_flags() -> bool:
    version = tuple(int(number) for number in re.findall(r"\d+", importlib.metadata.version("jaxlib")))
    return _CPU_FLAG_JAXLIBS[0] <= version < _CPU_FLAG_JAXLIBS[1]
