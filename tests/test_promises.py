"""Programs written against a release keep working, and what they stored still opens."""

import contextlib
import json
import os
import pathlib
import pkgutil
import shutil
import sqlite3

import freezing
import jax
import numpy as np
import pytest
from snapshots import snapshot

import dcl_jax
import visa_jax
from dcl_jax.programs.language import Language
from dcl_visa.data_prep.builders import sharded
from dcl_visa.io import export, files, versions
from dcl_visa.training.checkpoints import Checkpoints


def test_the_public_names_and_flags_are_pinned():
    promised, present = set((freezing.FROZEN / "public.txt").read_text().splitlines()), set(freezing.public_names())
    assert not promised - present, "These were released, and must keep working."
    assert not present - promised, "To promise these too, run python tests/support/freezing.py."


@pytest.fixture(params=sorted(freezing.FROZEN.glob("*.tar.xz")), ids=lambda path: path.name)
def expected(request, tmp_path, monkeypatch):
    """Unpacks a release's samples as the current folder. No shard may be made again."""
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sharded, "_write", None)
    return files.read_json("expected.json")


def open_index():
    shutil.copy("index.sqlite", f"{files.fingerprint(os.path.realpath('scenes'))}.sqlite")
    model = dcl_jax.load("dcl_model")
    model.encode = None  # The index must do without.
    return model.index("scenes", index=".").gallery, Language(model.encoder.vocabulary)


def resume():
    return visa_jax.train(freezing.visa_config(), "visa_run")


def test_frozen_models_give_their_results(expected):
    before = snapshot(pathlib.Path())
    assert freezing.dcl_attributes(dcl_jax.load("dcl_model")) == pytest.approx(expected["attributes"], abs=0.02)
    assert freezing.visa_moments() == pytest.approx(expected["moment"], abs=1e-3)
    assert snapshot(pathlib.Path()) == before


def test_a_frozen_run_of_dcl_is_still_its_config_s(expected):
    stored = files.read_json("dcl_run/config.json")
    freezing.open_dcl_run()
    assert files.read_json("dcl_run/config.json") == stored


@pytest.mark.parametrize("name", ["dcl_run", "visa_run"])
def test_a_frozen_config_migrates_once_to_a_builder_that_exists(expected, name):
    stored = files.read_json(f"{name}/config.json")
    migrated = versions.migrate_config(stored)
    assert callable(pkgutil.resolve_name(migrated["data"]["builder"]))
    assert versions.migrate_config(migrated) == migrated and stored == files.read_json(f"{name}/config.json")


def test_frozen_prepared_data_opens(expected):
    assert freezing.dcl_record() == expected["record"]


def test_a_frozen_index_opens(expected):
    gallery, language = open_index()
    red, blue = (language.parse(["objects", color, "filter_color", "unique"]) for color in ("red", "blue"))
    assert gallery.logits(red)[0] > 0 > gallery.logits(blue)[0]


@pytest.mark.slow
def test_a_frozen_run_resumes_on_its_prepared_data_to_the_frozen_model(expected, monkeypatch):
    save, steps = Checkpoints.save, []
    monkeypatch.setattr(Checkpoints, "save", lambda self, step, *rest: steps.append(step) or save(self, step, *rest))
    resume()
    assert steps == [4]
    resumed, unbroken = (export.load_model(name, kind="visa").params for name in ("visa_run", "visa_model"))
    differences = jax.tree.leaves(jax.tree.map(lambda one, other: abs(one - other).ravel(), resumed, unbroken))
    assert np.mean(np.concatenate(differences) < 1e-5) > 0.95  # Adam magnifies the rounding of a gradient near zero.


@pytest.mark.slow
def test_a_frozen_run_resumes_in_a_bucket_without_the_files_of_a_killed_upload(expected, bucket):
    run = "gs://lab/visa_run"
    paths = filter(pathlib.Path.is_file, pathlib.Path("visa_run").rglob("*"))
    unfinished = {f"{run}/results.json": b"{}", f"{run}/checkpoints/grounding/4/commit_success.txt": b""}
    bucket.objects |= {f"gs://lab/{path}": path.read_bytes() for path in paths} | unfinished
    bucket.objects |= {f"{run}/.unfinished": json.dumps(list(unfinished)).encode(), f"{run}/.writer": b"old"}
    assert visa_jax.train(freezing.visa_config(), run) == resume()
    for name in ("model/model.json", "metrics.jsonl"):
        assert bucket.read(run)[name] == pathlib.Path("visa_run", name).read_bytes()


@pytest.mark.parametrize(
    ("pattern", "use"),
    [
        ("dcl_model/model.json", lambda: dcl_jax.load("dcl_model")),
        ("visa_model/model.json", freezing.visa_moments),
        ("visa_run/format.json", resume),
        ("visa_run/checkpoints/*/*/manifest/metadata", resume),
        ("data/stories_smoke/world.json", resume),
        ("data/cache/tfds/shards/grounding/format.json", resume),
        ("data/cache/tfds/shards/clevrer/format.json", freezing.dcl_record),
    ],
)
def test_a_newer_version_is_refused_by_name(expected, pattern, use):
    (path,) = pathlib.Path().glob(pattern)
    files.write_json(path, {"format_version": 99})
    with pytest.raises(dcl_jax.InputError, match=r"format version 99, newer .* Upgrade dcl-visa") as refusal:
        use()
    assert path.parts[0] in str(refusal.value) and files.read_json(path) == {"format_version": 99}


def test_a_newer_index_is_refused_by_name(expected):
    with contextlib.closing(sqlite3.connect("index.sqlite")) as store:
        store.execute("PRAGMA user_version = 99")
    with pytest.raises(dcl_jax.InputError, match=r"sqlite has format version 99, newer"):
        open_index()
