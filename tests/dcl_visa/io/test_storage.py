"""Exported models and workdirs."""

from importlib import resources

import jax
import numpy as np
import pytest
from ml_collections import ConfigDict
from snapshots import snapshot

import dcl_jax
from dcl_visa.errors import InputError
from dcl_visa.io import export, files
from dcl_visa.training.workdir import open_workdir

PARAMS = {"layer": {"kernel": np.arange(6, dtype=np.float32).reshape(2, 3).T}, "scale": np.float32(2)}
CONFIG = ConfigDict({"seed": 0, "model": {"widths": (8, 16)}})


def save(folder, params=PARAMS):
    export.save_model(folder, kind="toy", config={"z": 1, "a": 2}, metadata={"words": ["é"]}, params=params)


@pytest.mark.parametrize("inside", ["", "model"])
def test_a_model_loads_from_its_folder_or_its_workdir(tmp_path, inside):
    save(tmp_path / "run" / "model")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    before = snapshot(tmp_path)
    model = export.load_model(moved / inside, kind="toy")
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), model.params, PARAMS)
    assert list(model.config.items()) == [("z", 1), ("a", 2)] and model.metadata == {"words": ["é"]}
    assert snapshot(tmp_path) == before


def test_a_model_is_replaced_whole_or_not_at_all(tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    save(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(files, "write_json", interrupted)
        save(tmp_path, {"scale": np.float32(3)})
    assert export.load_model(tmp_path, kind="toy").params["scale"] == 2
    save(tmp_path, {"scale": np.float32(4)})
    assert export.load_model(tmp_path, kind="toy").params == {"scale": 4}
    assert len(list(tmp_path.iterdir())) == 2


def test_a_folder_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="absent: no such folder"):
        export.load_model(tmp_path / "absent", kind="toy")
    with pytest.raises(InputError, match="is not a model"):
        export.load_model(tmp_path, kind="toy")
    with open_workdir(tmp_path, CONFIG), pytest.raises(InputError, match="unfinished"):
        export.load_model(tmp_path, kind="toy")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "other"}, 'holds a "other" model'),
        ({"format_version": 99, "kind": None}, "version 99, newer"),
        ({"config": None}, "does not describe"),
        ({"weights": "absent"}, "absent: no such file"),
    ],
)
def test_another_manifest_is_refused(tmp_path, change, message):
    save(tmp_path)
    files.write_json(tmp_path / "model.json", files.read_json(tmp_path / "model.json") | change)
    with pytest.raises(InputError, match=message):
        export.load_model(tmp_path, kind="toy")


@pytest.mark.parametrize("ending", [b"", b"\x7f"])
def test_damaged_weights_are_refused(tmp_path, ending):
    save(tmp_path)
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-1] + ending)
    with pytest.raises(InputError, match="safetensors is damaged"):
        export.load_model(tmp_path, kind="toy")


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (PARAMS | {"scale": np.ones(2)}, r"scale is \(2,\) there, and should be \(\)"),
        ({"scale": np.float32(1)}, "layer/kernel is absent there"),
        (PARAMS | {"extra": np.ones(2)}, "extra .* should be absent"),
    ],
)
def test_other_shapes_are_refused_by_name(params, message):
    expected = jax.eval_shape(lambda: PARAMS)
    export.check_shapes(PARAMS, expected, "here")
    with pytest.raises(InputError, match=f"here does not fit the model: {message}"):
        export.check_shapes(params, expected, "here")


def assert_refused(path, config, message):
    before = snapshot(path.parent)
    with pytest.raises(InputError, match=message), open_workdir(path, config):
        pass
    assert snapshot(path.parent) == before


def test_a_workdir_is_absolute_and_has_one_writer_at_a_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        with open_workdir("runs/a", CONFIG) as folder:
            assert str(folder) == str(tmp_path / "runs" / "a")
            assert files.read_json(folder / "config.json") == {"seed": 0, "model": {"widths": [8, 16]}}
            assert_refused(tmp_path / "runs" / "a", CONFIG, "Another run is writing")


def test_a_finished_workdir_is_left_as_it_is_and_another_config_is_refused(tmp_path):
    with open_workdir(tmp_path / "run", CONFIG) as folder:
        files.write_json(folder / "results.json", {})
    before = snapshot(tmp_path)
    with open_workdir(tmp_path / "run", CONFIG):
        assert snapshot(tmp_path) == before
    other = ConfigDict({"model": {"widths": (8,)}})
    assert_refused(
        tmp_path / "run", other, r"model.widths was \[8, 16\] and is now \[8\]; seed was 0 and is now absent"
    )


def test_a_place_that_is_no_workdir_is_refused(tmp_path):
    files.write_bytes(tmp_path / "photos" / "cat.jpg", b"cat")
    assert_refused(tmp_path / "photos", CONFIG, "not a workdir")
    assert_refused(tmp_path / "photos" / "cat.jpg", CONFIG, "not a workdir")
    assert_refused(tmp_path / "photos" / "cat.jpg" / "run", CONFIG, "cannot be written")


@pytest.mark.parametrize("worked", [False, True])
def test_bad_input_ties_a_workdir_to_its_config_only_once_work_is_done(tmp_path, worked):
    with pytest.raises(InputError, match="Mend it"), open_workdir(tmp_path, CONFIG) as folder:
        if worked:
            files.write_bytes(folder / "metrics.jsonl", b"")
        raise InputError("Mend it.")
    assert (tmp_path / "config.json").exists() == worked


def test_the_packaged_weights_pass_the_check_of_shapes_that_loading_them_skips():
    assert dcl_jax.load(str(resources.files("dcl_jax") / "weights")).params.keys() == dcl_jax.load().params.keys()
