"""Workdirs, data and caches under gs://, against a stand-in for the service."""

import pathlib
import shutil

import pytest
from fake_bucket import FakeBucket
from ml_collections import ConfigDict
from processes import assert_same_run
from snapshots import snapshot
from toy_run import run

from dcl_visa.cli import run_command
from dcl_visa.errors import InputError
from dcl_visa.io import buckets, export, files
from dcl_visa.training.workdir import open_workdir, run_once

RUN, CACHE = "gs://models/runs/toy [1]", "gs://models/cache"


def on_a_new_machine(tmp_path):
    shutil.rmtree(tmp_path / "home")


@pytest.mark.parametrize("dies_at", ["first/20/_CHECKPOINT_METADATA", "second/10/manifest/metadata", "model.json"])
def test_a_run_that_dies_in_an_upload_goes_on_from_the_bucket_alone(tmp_path, bucket, monkeypatch, dies_at):
    put_file = FakeBucket.put_file

    def dying(self, lpath, rpath):
        if rpath.endswith(dies_at):
            raise KeyboardInterrupt
        put_file(self, lpath, rpath)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FakeBucket, "put_file", dying)
        run(RUN, CACHE)
    on_a_new_machine(tmp_path)
    assert run(RUN, CACHE)["computed"] == 0
    on_a_new_machine(tmp_path)
    before = snapshot(bucket.folder)
    assert run(RUN, CACHE)["read"] == 0 and snapshot(bucket.folder) == before

    run(tmp_path / "unbroken", tmp_path / "cache")
    assert_same_run(pathlib.Path(buckets.local(RUN)), tmp_path / "unbroken")
    assert {name.split("/")[5] for name in bucket.names() if "/checkpoints/" in name} == {"22"}
    assert export.load_model(RUN, kind="toy").params["layer"]["kernel"].shape == (3, 1)


def test_the_bucket_and_not_an_old_copy_says_what_a_workdir_holds(bucket, capsys):
    run(RUN, CACHE)
    assert run_command(lambda: run(RUN, CACHE, steps=2)) == 2
    assert f"error: {RUN} was started with other settings" in capsys.readouterr().err
    for name in bucket.find(RUN):
        bucket.rm_file(name)
    assert run(RUN, CACHE, steps=2)["read"]


def test_a_newer_run_on_another_machine_stops_the_older(tmp_path, bucket, monkeypatch):
    with open_workdir(RUN, ConfigDict()) as older:
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(tmp_path / "other machine"))
            with open_workdir(RUN, ConfigDict()) as newer:
                buckets.publish(newer)
        before = snapshot(bucket.folder)
        with pytest.raises(InputError, match="taken over"):
            buckets.publish(older)
    assert snapshot(bucket.folder) == before


def test_a_copy_of_data_follows_the_bucket_and_uploads_only_what_is_added(bucket, monkeypatch):
    for name in ("data/a/1.txt", "data/a/2.txt", "data/b/3.txt", "data/../../out.txt", "data2/4.txt"):
        bucket.pipe_file(f"gs://sets/{name}", b"old")
    root = pathlib.Path(buckets.local("gs://sets/data/"))
    with buckets.editing(root):
        files.write_bytes(root / "new.txt", b"new")
    assert bucket.cat_file("gs://sets/data/new.txt") == b"new"

    bucket.pipe_file("gs://sets/data/a/1.txt", b"edited")
    bucket.rm_file("gs://sets/data/b/3.txt")
    kept, before = (root / "a" / "2.txt").stat().st_ino, snapshot(bucket.folder)
    with buckets.editing(root):
        found = {path.name: path.is_file() and path.read_bytes() for path in root.parent.parent.rglob("[!.]*")}
    assert found == {"sets": False, "data": False, "a": False, "1.txt": b"edited", "2.txt": b"old", "new.txt": b"new"}
    assert (root / "a" / "2.txt").stat().st_ino == kept and snapshot(bucket.folder) == before


def test_what_others_do_in_the_bucket_meanwhile_is_left_alone(bucket):
    for name in ("edited", "deleted"):
        bucket.pipe_file(f"gs://sets/data/{name}", b"old")
    with buckets.editing(root := pathlib.Path(buckets.local("gs://sets/data"))):
        bucket.pipe_file("gs://sets/data/edited", b"theirs")
        bucket.pipe_file("gs://sets/data/added", b"theirs")
        bucket.rm_file("gs://sets/data/deleted")
        files.write_bytes(root / "made", b"ours")
    stored = {name.rpartition("/")[2]: bucket.cat_file(name) for name in bucket.names()}
    assert stored == {"edited": b"theirs", "added": b"theirs", "made": b"ours"}


def test_a_workdir_within_the_data_is_refused():
    config = ConfigDict({"data": {"root": "gs://sets/data", "cache": "cache"}})
    with pytest.raises(InputError, match="gs://sets/data/run lies within gs://sets/data"):
        run_once("gs://sets/data/run", config, pytest.fail)


@pytest.mark.parametrize("path", ["gs://", "gs://a/../b", "s3://a/b"])
def test_another_address_is_refused(path):
    with pytest.raises(InputError, match="gs://"):
        run(path, "unused")


def test_a_bucket_that_refuses_is_named(bucket, monkeypatch):
    def forbidden(*_, **__):
        raise PermissionError("Forbidden")

    monkeypatch.setattr(FakeBucket, "find", forbidden)
    with pytest.raises(InputError, match=r"gs://models/runs/toy \[1\] cannot be .*Forbidden"):
        run(RUN, CACHE)
