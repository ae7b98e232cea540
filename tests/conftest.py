"""Set-up for all tests. They run on the CPU, and so do the processes that they start."""

import os
import pathlib

import pytest

import dcl_jax

os.environ["JAX_PLATFORMS"] = "cpu"


def pytest_configure(config):
    """Many tests and their child processes compile the same steps, so they share the results."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "jax"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real videos and annotations, which are not part of the repository."""
    folder = os.environ.get("DCL_VISA_REAL_DATA")
    if not folder:
        pytest.skip("needs real data: set DCL_VISA_REAL_DATA to its folder")
    if not os.path.isdir(folder):
        pytest.fail(f"DCL_VISA_REAL_DATA is {folder}, which is not a folder")
    return pathlib.Path(folder).resolve()


@pytest.fixture(scope="session")
def model():
    """The packaged weights."""
    return dcl_jax.load()
