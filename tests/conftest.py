"""Set-up for all tests. They run on the CPU, and so do the processes that they start."""

import gc
import hashlib
import os
import pathlib

import fake_bucket
import jax
import pytest

import dcl_jax
from dcl_jax import cli
from dcl_visa.data_prep.worlds.clevrer.generate import generate

os.environ["JAX_PLATFORMS"] = "cpu"
MAPPINGS = pathlib.Path("/proc/self/maps")
BUCKET = fake_bucket.FakeBucket()  # For every test, so that none can reach a real bucket.


def pytest_configure(config):
    """Tests spend longer compiling than computing. So they and their children compile quickly, and share it."""
    cache = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "jax"))
    quick = os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    extra = "xla_cpu_disable_new_fusion_emitters,xla_cpu_disable_loop_unrolling"  # As the commands have them.
    os.environ.setdefault("XLA_FLAGS", f"--xla_backend_extra_options={extra}")
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    jax.config.update("jax_disable_most_optimizations", quick == "1")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the two processes end together."""
    items.sort(key=lambda item: item.path.name not in ("test_stages.py", "test_installing.py"))


def pytest_runtest_teardown(item, nextitem):
    """Each compiled program keeps memory mappings, and a process that reaches Linux's limit of 65,530 crashes."""
    is_due = item.get_closest_marker("slow") or (nextitem and nextitem.path != item.path)
    if is_due and MAPPINGS.exists() and MAPPINGS.read_bytes().count(b"\n") > 30_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """An empty stand-in for gs://, with the local copies under "home"."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    yield BUCKET
    BUCKET.reset()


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
    """The packaged weights. Many tests read the same videos, so the detector sees each frame only once."""
    model, seen = dcl_jax.load(), {}
    detect = model.encoder._proposer  # noqa: SLF001

    def remembering(frames):
        keys = [(frame.shape, hashlib.md5(frame.tobytes()).digest()) for frame in frames]
        if new := {key: frame for key, frame in zip(keys, frames, strict=True) if key not in seen}:
            seen.update(zip(new, detect(list(new.values())), strict=True))
        return [seen[key] for key in keys]

    vars(model.encoder)["_proposer"] = remembering
    return model


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Four videos of another world than the one that the packaged weights learned from."""
    root = tmp_path_factory.mktemp("world")
    generate(root, {"test": 4}, seed=5)
    return root


@pytest.fixture
def run(capsys, monkeypatch, model):
    """Runs `dcl-jax`, and gives its status, output and log. The packaged model is shared, so it compiles once."""
    load = dcl_jax.load

    def shared(folder=None, **dynamics):
        return model if (folder, *dynamics.values()) == (None, None, None) else load(folder, **dynamics)

    monkeypatch.setattr(dcl_jax, "load", shared, raising=False)
    return lambda *arguments: (cli.main(list(map(str, arguments))), *capsys.readouterr())
