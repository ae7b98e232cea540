"""Workdirs, data and caches under gs://, through the real clients, against a stand-in for the service."""

import pathlib
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from etils import epath
from ml_collections import ConfigDict
from processes import assert_same_run
from toy_run import run
from toy_task import train

from dcl_visa.cli import run_command
from dcl_visa.errors import InputError
from dcl_visa.io import buckets, export, files, streaming
from dcl_visa.training.preprocessing import materialize
from dcl_visa.training.workdir import open_workdir, run_once

RUN, CACHE = "gs://models/runs/toy (1)", "gs://models/cache [1]"


def on_a_new_machine(tmp_path):
    shutil.rmtree(tmp_path / "home", ignore_errors=True)


@pytest.mark.parametrize("fails_at", ["first/20/commit_success.txt", "second/10/manifest/metadata", "model.json"])
def test_a_run_that_dies_in_an_upload_goes_on_from_the_bucket_alone(tmp_path, bucket, fails_at):
    def refuses(method, url):
        if method == "POST" and url.endswith(fails_at):
            bucket.refuses = lambda method, url: method != "GET"  # Like a dead run, it cannot tidy up.
            return True

    bucket.refuses = refuses
    with pytest.raises(InputError, match="Forbidden"):
        run(RUN, CACHE)
    bucket.refuses = lambda method, url: False
    on_a_new_machine(tmp_path)
    assert run(RUN, CACHE)["computed"] == 0
    on_a_new_machine(tmp_path)
    bucket.refuses = lambda method, url: method != "GET"
    assert run(RUN, CACHE)["read"] == 0

    run(tmp_path / "unbroken", tmp_path / "cache")
    assert_same_run(epath.Path(RUN), tmp_path / "unbroken")
    assert {name.split("/")[1] for name in bucket.read(f"{RUN}/checkpoints")} == {"22"}
    assert any(b"second/loss" in events for events in bucket.read(f"{RUN}/tensorboard").values())
    assert export.load_model(RUN, kind="toy").params["layer"]["kernel"].shape == (3, 1)


def test_the_bucket_and_not_an_earlier_run_says_what_a_workdir_holds(bucket, capsys):
    run(RUN, CACHE, steps=1)
    assert run_command(lambda: run(RUN, CACHE, steps=2)) == 2
    assert f"error: {RUN} was started with other settings" in capsys.readouterr().err
    bucket.objects.clear()
    assert run(RUN, CACHE, steps=2)["read"]


def test_a_second_run_is_refused_on_the_same_machine_and_from_another_stops_the_first(tmp_path, bucket, monkeypatch):
    def start_another(row):
        with pytest.raises(InputError, match="Another run is writing to gs://"), open_workdir(RUN, ConfigDict()):
            pass
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(tmp_path / "other machine"))
            with open_workdir(RUN, ConfigDict()):
                pass

    with pytest.raises(InputError, match="taken over"), open_workdir(RUN, ConfigDict()) as folder:
        train(folder, on_metrics=start_another)
    assert not bucket.read(f"{RUN}/checkpoints") and "metrics.jsonl" not in bucket.read(RUN)


def test_bad_input_before_any_work_leaves_the_bucket_empty(bucket):
    with pytest.raises(InputError, match="Mend it"), open_workdir(RUN, ConfigDict()):
        raise InputError("Mend it.")
    assert not bucket.objects


def test_a_copy_of_data_follows_the_bucket_and_uploads_only_what_is_added(bucket):
    for name in ("data/a/1.txt", "data/a/2.txt", "data/b/3.txt", "data/../../out.txt", "data2/4.txt"):
        bucket.objects[f"gs://sets/{name}"] = b"old"
    root = pathlib.Path(buckets.local("gs://sets/data/"))
    with buckets.synchronized(root):
        files.write_bytes(root / "new.txt", b"new")
    assert bucket.objects["gs://sets/data/new.txt"] == b"new"

    bucket.objects["gs://sets/data/a/1.txt"] = b"odd"
    del bucket.objects["gs://sets/data/b/3.txt"]
    bucket.refuses = lambda method, url: method != "GET" or url.endswith(("2.txt", "new.txt"))
    with buckets.synchronized(root):
        found = {path.name: path.is_file() and path.read_bytes() for path in root.parent.parent.rglob("[!.]*")}
    assert found == {"sets": False, "data": False, "a": False, "1.txt": b"odd", "2.txt": b"old", "new.txt": b"new"}


def test_generated_data_counts_only_once_all_of_it_is_uploaded(bucket):
    root = pathlib.Path(buckets.local("gs://sets/data"))
    bucket.refuses = lambda method, url: url.endswith("video")
    with pytest.raises(InputError, match="gs://sets/data cannot be"), buckets.synchronized(root):
        for name in ("video", "marker"):
            files.write_bytes(root / name, b"first")
    bucket.refuses = lambda method, url: False
    with buckets.synchronized(root):
        assert not any(root.iterdir())
        files.write_bytes(root / "other", b"second")
    assert bucket.read("gs://sets/data") == {"other": b"second"}


def test_what_others_do_in_the_bucket_meanwhile_is_left_alone(bucket):
    bucket.objects |= {"gs://sets/data/edited": b"old", "gs://sets/data/deleted": b"old"}
    with buckets.synchronized(root := pathlib.Path(buckets.local("gs://sets/data"))):
        bucket.objects = {"gs://sets/data/edited": b"theirs", "gs://sets/data/added": b"theirs"}
        files.write_bytes(root / "made", b"ours")
    assert bucket.read("gs://sets/data") == {"edited": b"theirs", "added": b"theirs", "made": b"ours"}


def test_a_workdir_within_the_data_is_refused():
    config = ConfigDict({"data": {"root": "gs://sets/data", "cache": "cache"}})
    with pytest.raises(InputError, match="gs://sets/data/run lies within gs://sets/data"):
        run_once("gs://sets/data/run", config, pytest.fail)


def test_a_workdir_named_like_a_pattern_opens_if_it_is_finished_and_is_never_written_to(bucket):
    results = run(RUN, CACHE, steps=1)["predictions"]
    bucket.objects = {f"gs://models/toy [1]/{name}": content for name, content in bucket.read(RUN).items()}
    assert run("gs://models/toy [1]", CACHE, steps=1)["predictions"] == results
    assert export.load_model("gs://models/toy [1]", kind="toy").params
    with pytest.raises(InputError, match=r"gs://models/toy \[2\] has one of"):
        run("gs://models/toy [2]", CACHE)


@pytest.mark.parametrize("path", ["gs://", "gs://a/../b", "s3://a/b"])
def test_another_address_is_refused(path):
    with pytest.raises(InputError, match="gs://"):
        run(path, "unused")


def test_a_bucket_that_refuses_is_named(bucket):
    bucket.refuses = lambda method, url: True
    with pytest.raises(InputError, match=r"gs://models/runs/toy \(1\) cannot be .*Forbidden"):
        run(RUN, CACHE)


def numbered(number):
    return {"values": np.full(100, number)}


def test_records_reach_the_bucket_as_they_are_made_and_are_not_made_again(tmp_path, bucket, copies):
    def dies_at_the_second(number):
        if number:
            raise KeyboardInterrupt
        return numbered(number)

    with pytest.raises(KeyboardInterrupt):
        materialize(range(3), dies_at_the_second, CACHE, "key", "test")
    on_a_new_machine(tmp_path)
    made = []
    cached = materialize(range(3), lambda number: made.append(number) or numbered(number), CACHE, "key", "test")
    assert sorted(made) == [1, 2] and [record["values"][0] for record in cached] == [0, 1, 2]
    bucket.refuses = lambda method, url: True  # The disk has room, so a second epoch downloads nothing.
    assert [record["values"][0] for record in cached] == [0, 1, 2]


@pytest.fixture
def copies(tmp_path, monkeypatch):
    """Lists the copies of records, on a disk that has room for three."""

    def copies():
        return list((tmp_path / "home").rglob("*.safetensors"))

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=streaming.RESERVE + 2 - len(copies())))
    return copies


def test_a_cache_that_is_larger_than_the_disk_streams_from_the_bucket(tmp_path, bucket, copies):
    materialize(range(10), numbered, CACHE, "key", "test")
    on_a_new_machine(tmp_path)
    cached = materialize(range(10), pytest.fail, CACHE, "key", "test")
    assert len(bucket.read(CACHE)) == 10 and not copies()
    for number in [*range(10)] * 2:
        assert cached[number]["values"][0] == number and len(copies()) <= 3


def test_a_damaged_record_is_named_by_its_address_and_not_kept(tmp_path, bucket, copies):
    cached = materialize(range(1), numbered, CACHE, "key", "test")
    on_a_new_machine(tmp_path)
    bucket.objects[url := str(cached.path(0))] = b"cut"
    with pytest.raises(InputError, match=re.escape(f"{url} is damaged")):
        cached[0]
    assert not copies()


def test_data_that_the_disk_cannot_hold_is_refused_before_any_is_copied(tmp_path, bucket, monkeypatch):
    bucket.objects |= {f"gs://sets/data/{name}": bytes(600) for name in "ab"}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    root = pathlib.Path(buckets.local("gs://sets/data"))
    with pytest.raises(InputError, match=r"gs://sets/data needs about .* XDG_CACHE_HOME"), buckets.synchronized(root):
        pass
    assert not root.exists()
