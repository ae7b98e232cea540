"""Programs written against a release keep working, and what they stored still opens."""

import contextlib
import json
import os
import pathlib
import pkgutil
import shutil
import sqlite3
from unittest import mock

import freezing
import jax
import numpy as np
import pytest
from ml_collections import ConfigDict
from snapshots import snapshot

import dcl_jax
import visa_jax
from dcl_jax.programs.language import Language
from dcl_jax.search import index
from dcl_jax.training.plan import Plan
from dcl_visa.data_prep.builders import sharded
from dcl_visa.io import export, files, versions
from dcl_visa.training.checkpoints import Checkpoints
from dcl_visa.training.workdir import open_workdir, started_config

OLD_DEFAULTS, NEW_DEFAULTS = (3.0, True, 0.1, 0.35), (0.0, False, 0.5, 0.5)
OLD_OVERRIDES = [f"--config.{change.setting}={change.old}" for change in versions.CHANGED_DEFAULTS]


def test_the_public_names_and_flags_are_pinned():
    promised, present = set((freezing.FROZEN / "public.txt").read_text().splitlines()), set(freezing.public_names())
    assert not promised - present, "These were released, and must keep working."
    assert not present - promised, "To promise these too, run python tests/support/freezing.py."


RELEASES = sorted(freezing.FROZEN.glob("*.tar.xz"))
first_release = pytest.mark.parametrize("expected", RELEASES[:1], indirect=True, ids=["0.1"])


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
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


def priors_of(config):
    rigid = config.dynamics.rigid
    return config.perception.concepts.repeat_penalty, rigid.staged, rigid.future_threshold, rigid.removal_threshold


def edit_json(path, edit):
    edit(document := files.read_json(path))
    files.write_json(path, document)


def test_the_table_of_changed_defaults_leads_to_today_s(model):
    config = dcl_jax.load_config("dcl_small")
    assert priors_of(config.model) == priors_of(model.config) == NEW_DEFAULTS
    assert all(config[change.setting] == change.new for change in versions.CHANGED_DEFAULTS)
    latest = max(change.version for change in versions.CHANGED_DEFAULTS)
    assert latest <= versions.VERSIONS["model"] == versions.VERSIONS["workdir"]


@first_release
def test_a_stored_model_gets_the_new_defaults_and_keeps_what_was_chosen(expected):
    def priors(folder):
        return priors_of(ConfigDict(export.load_model(folder, kind="dcl").config))

    assert priors("dcl_model") == NEW_DEFAULTS
    old = files.read_json("dcl_model/model.json")["config"]
    export.save_model("on_purpose", kind="dcl", config=old, metadata={}, params={"weight": np.ones(1)})
    assert priors("on_purpose") == OLD_DEFAULTS
    edit_json("dcl_model/model.json", lambda stored: stored["config"]["dynamics"]["rigid"].update(future_threshold=0.2))
    assert priors("dcl_model") == (0.0, False, 0.2, 0.5)


@first_release
@pytest.mark.parametrize("finished", [False, True])
def test_an_old_run_opens_by_the_same_command_under_its_stored_config(expected, finished):
    def started(*overrides, name="dcl_small:smoke"):
        with open_workdir("dcl_run", config := dcl_jax.load_config(name, overrides)) as folder:
            return priors_of(started_config(folder, config).model)

    if finished:
        files.write_json("dcl_run/results.json", {})
    assert started() == started() == started(*OLD_OVERRIDES) == started(name="dcl_run/config.json") == OLD_DEFAULTS
    assert priors_of(dcl_jax.load_config("dcl_run/config.json").model) == NEW_DEFAULTS
    with pytest.raises(dcl_jax.InputError, match=r"settings: \S*future_threshold was 0.1 and is now 0.2\. Restore"):
        started("--config.model.dynamics.rigid.future_threshold=0.2")
    chosen = {"staged": False, "future_threshold": 0.2}
    edit_json("dcl_run/config.json", lambda stored: stored["model"]["dynamics"]["rigid"].update(chosen))
    assert started("--config.model.dynamics.rigid.future_threshold=0.2") == (3.0, False, 0.2, 0.35)
    with pytest.raises(dcl_jax.InputError, match=r"future_threshold was 0.2 and is now 0.5\."):
        started()


@first_release
@pytest.mark.parametrize("version", [1, 2])
def test_what_was_stored_before_the_learned_route_goes_on_without_it(expected, version):
    if version == 2:
        config = dcl_jax.load_config("dcl_small:smoke").to_dict()
        del config["stages"]["physics"], config["stages"]["tuned_physics"], config["supervision"]["timing"]
        config["model"]["dynamics"]["route"] = "rigid"
        files.write_json("dcl_run/config.json", config)
        files.write_json("dcl_run/format.json", {versions.KEY: 2})
    for name in ("dcl_small:smoke", "dcl_run/config.json"):
        with open_workdir("dcl_run", config := dcl_jax.load_config(name)) as folder:
            plan = Plan.of(started_config(folder, config))
        assert not plan.trains_physics and plan.model.dynamics.route == "rigid" and plan.supervision.timing == 0
    assert dcl_jax.load("dcl_model").dynamics.config.route == "rigid"
    with pytest.raises(dcl_jax.InputError, match="no weights for the route learned"):
        dcl_jax.load("dcl_model", route="learned").run("scenes/sim_00000.json", "unseen_events exist")


@first_release
def test_an_old_run_of_visa_keeps_its_network_by_the_same_command_and_by_its_stored_config(expected):
    for config in (freezing.visa_config(), stored := visa_jax.load_config("visa_run/config.json")):
        with open_workdir("visa_run", config) as folder:
            model = started_config(folder, config).model
        assert model.to_dict() == stored.model.to_dict() and model.network.learned_share == 1
        assert not (model.network.matching or model.network.word_match or model.frontend.use_probe)


def test_an_old_run_of_the_paper_s_form_keeps_its_features_and_its_schedule(tmp_path):
    old = dcl_jax.load_config("dcl_small:paper")
    old.model.perception.concepts.update(backbone="small", motion_features="boxes")
    old.start.backbone, old.supervision.timing = "", 0.0
    old.stages.update(refined_concepts={"steps": 250}, box_dynamics={"steps": 300})
    stored = versions.with_old_defaults(old.to_dict(), version=2)
    del stored["supervision"]["timing"]
    files.write_json(tmp_path / "config.json", stored)
    files.write_json(tmp_path / versions.MARKER, {versions.KEY: 2})
    with open_workdir(tmp_path, config := dcl_jax.load_config("dcl_small:paper")) as folder:
        started = started_config(folder, config)
    assert all(started[name].to_dict() == old[name].to_dict() for name in ("model", "start", "supervision"))
    assert started.stages.refined_concepts.steps == 250


def test_an_old_default_is_a_choice_in_a_new_run(tmp_path):
    with open_workdir(tmp_path, config := dcl_jax.load_config("dcl_small", OLD_OVERRIDES)) as folder:
        assert priors_of(started_config(folder, config).model) == OLD_DEFAULTS
    assert priors_of(dcl_jax.load_config(tmp_path / "config.json").model) == OLD_DEFAULTS
    refused = pytest.raises(dcl_jax.InputError, match="staged was True and is now False")
    with refused, open_workdir(tmp_path, dcl_jax.load_config("dcl_small")):
        pass


@first_release
def test_an_old_index_s_videos_are_encoded_again_once_and_it_says_so(expected, caplog):
    model, encoded = dcl_jax.load("dcl_model"), []
    scene = model.encode("scenes/sim_00000.json")
    model.encode = lambda path, **_: encoded.append(path) or scene
    files.write_bytes("videos/clip.mp4", b"pixels")
    with mock.patch.object(index, "ENCODING_VERSION", 1):
        model.index("videos", index="kept")
    assert not caplog.text
    for _ in range(2):
        model.index("videos", index="kept")
    assert len(encoded) == 2 and caplog.text.count("1 of the videos in videos were encoded again") == 1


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
