"""Process-wide settings that speed up convolutions on a CPU. A setting that the user made always wins."""

import ctypes
import importlib.metadata
import importlib.util
import os
import platform
import re

_FUSION_FLAG = "--xla_cpu_experimental_ynn_fusion_type"
_FUSION_FLAG_JAXLIBS = ((0, 10, 2), (0, 13))  # From, and below. XLA aborts on a flag that it does not know.

# glibc returns each large buffer to the system when it is freed, and the next step faults its pages in again.
# Each row: the user's own variable, mallopt's parameter from malloc.h, and our value.
_MALLOC_OPTIONS = (("MALLOC_MMAP_MAX_", -4, 0), ("MALLOC_TRIM_THRESHOLD_", -1, 2**31 - 1), ("MALLOC_ARENA_MAX", -8, 1))


def configure_runtime() -> None:
    """Call it before JAX is first imported. Later, or a second time, it does no harm."""
    flags = os.environ.get("XLA_FLAGS", "")
    # A value that does not start with a dash names a file of flags.
    if _FUSION_FLAG not in flags and flags.lstrip()[:1] in ("", "-") and _runs_on_cpu() and _knows_fusion_flag():
        os.environ["XLA_FLAGS"] = f"{flags} {_FUSION_FLAG}=".strip()
    if platform.libc_ver()[0] == "glibc" and "glibc.malloc" not in os.environ.get("GLIBC_TUNABLES", ""):
        for variable, parameter, value in _MALLOC_OPTIONS:
            if variable not in os.environ:
                ctypes.CDLL(None).mallopt(parameter, value)


def _runs_on_cpu() -> bool:
    """An accelerator's plug-in brings its own XLA, which may not know the flag."""
    plugins = any(importlib.util.find_spec(name) for name in ("libtpu", "jax_plugins"))
    return os.environ.get("JAX_PLATFORMS") == "cpu" or not plugins


def _knows_fusion_flag() -> bool:
    version = tuple(int(number) for number in re.findall(r"\d+", importlib.metadata.version("jaxlib")))
    return _FUSION_FLAG_JAXLIBS[0] <= version < _FUSION_FLAG_JAXLIBS[1]
