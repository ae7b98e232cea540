import dataclasses
import gzip
import os
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest
from snapshots import snapshot

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.training.preprocessing import materialize

CLEAN = '{"é":\n[1, 2]}\n'.encode()
BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        BOM + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        gzip.compress(BOM + CLEAN, mtime=0),
        CLEAN.decode().encode("utf-16"),
        CLEAN.decode().encode("cp1252"),
    ],
)
def test_json_as_people_save_it(tmp_path, data):
    (tmp_path / "a.json").write_bytes(data)
    assert files.read_json(tmp_path / "a.json") == {"é": [1, 2]}


BAD_JSON = {
    "empty": (b"", "is empty"),
    "blank": (BOM + b" \r\n", "is empty"),
    "cut": (CLEAN[:-4], "not valid JSON"),
    "deep": (b"[" * 50_000, "not valid JSON"),
    "cut gzip": (gzip.compress(CLEAN, mtime=0)[:-6], "damaged gzip"),
    "Cyrillic": ('["Собака"]'.encode("cp1251"), "not UTF-8"),
    "large": (b"1" * 100_001, "limit of 100,000 bytes"),
    "large gzip": (gzip.compress(b"1" * 100_001), "limit of 100,000 bytes"),
}


@pytest.mark.parametrize("case", BAD_JSON)
def test_bad_json_is_refused_by_name(tmp_path, case):
    data, message = BAD_JSON[case]
    (tmp_path / "a.json").write_bytes(data)
    with pytest.raises(InputError, match=f"a.json .*{message}"):
        files.read_json(tmp_path / "a.json", max_bytes=100_000)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="absent: no such file"):
        files.read_text(tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        files.read_text(tmp_path)


def test_writing_makes_parents_and_keeps_key_order(tmp_path):
    files.write_json(tmp_path / "a" / "b.json", {"z": np.float32(0.5), "a": np.arange(2)})
    assert list(files.read_json(tmp_path / "a" / "b.json").items()) == [("z", 0.5), ("a", [0, 1])]
    assert os.listdir(tmp_path / "a") == ["b.json"]


@pytest.mark.parametrize("name", ["folder", "folder/file/below"])
def test_a_failed_write_changes_nothing(tmp_path, name):
    files.write_bytes(tmp_path / "folder" / "file", b"old")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=f"{name} cannot be written"):
        files.write_bytes(tmp_path / name, b"new")
    assert snapshot(tmp_path) == before


@dataclasses.dataclass
class Setting:
    width: int


def test_fingerprints_tell_values_apart():
    zeros = np.zeros(5000, np.float32)
    changed = np.where(np.arange(5000) == 2500, np.float32(1), zeros)
    values = [1, "1", True, None, b"1", [1], [[1]], {"width": 1}, Setting(1), Setting(2), {1: 2}, [1, 2], ["list", 1]]
    values += [zeros, changed, zeros.reshape(2, -1), zeros.astype(np.int32), {"layer": zeros}, {"layer": changed}]
    assert len({files.fingerprint(value) for value in values}) == len(values)
    assert files.fingerprint("a", "b") != files.fingerprint("ab")
    with pytest.raises(TypeError):
        files.fingerprint(object())


def test_fingerprints_are_the_same_in_every_process():
    script = "from dcl_visa.io.files import fingerprint; print(fingerprint({'b': (1,), 'a': {'x', 'y', 'z'}}))"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == files.fingerprint({"a": {"z", "y", "x"}, "b": [1]})


def arrays(number):
    return {"number": np.int32(number), "turned": np.arange(6).reshape(2, 3).T * number, "none": np.zeros((0, 2), bool)}


def test_a_cache_computes_each_record_once_and_resumes(tmp_path):
    done = []

    def compute(number):
        done.append(number)
        return arrays(number)

    def fails_at_4(number):
        if number == 4:
            raise InputError("Mend the record.")
        return compute(number)

    with pytest.raises(InputError, match="Mend the record"):
        materialize(range(9), fails_at_4, tmp_path, {"size": 1}, "test")
    materialize(range(9), compute, tmp_path, {"size": 1}, "test")
    before = snapshot(tmp_path)
    cached = materialize(range(9), compute, tmp_path, {"size": 1}, "test")
    assert sorted(done) == list(range(9)) and snapshot(tmp_path) == before
    for number, record in zip(range(9), cached, strict=True):
        for name, array in arrays(number).items():
            np.testing.assert_array_equal(record[name], array, strict=True)

    materialize(range(9), compute, tmp_path, {"size": 2}, "test")
    assert len(done) == 18


def test_a_cache_that_would_fill_the_disk_is_refused_after_its_first_records(tmp_path, monkeypatch):
    size = materialize([1], arrays, tmp_path / "one", "key", "test").path(0).stat().length
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=50 * size))
    with pytest.raises(InputError, match=r"large/\w+ needs about .* config\.data\.cache"):
        materialize(range(100), arrays, tmp_path / "large", "key", "test")
    assert len(list(tmp_path.glob("large/*/*"))) == 32
    assert materialize(range(80), arrays, tmp_path / "small", "key", "test")[79]["number"] == 79


def test_a_damaged_cache_file_is_named(tmp_path):
    cached = materialize([1], arrays, tmp_path, "key", "test")
    cached.path(0).write_bytes(cached.path(0).read_bytes()[:-1])
    with pytest.raises(InputError, match=r"0\.safetensors is damaged"):
        cached[0]
