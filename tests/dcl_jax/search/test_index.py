"""A folder's index encodes each video once, and follows the folder. Scene files stand in for videos, for speed."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile

import jax
import pytest
from snapshots import snapshot

import dcl_jax
from dcl_jax.model import Model
from dcl_jax.search.index import find_videos
from dcl_visa.io.problems import Problems

QUERY = "A video that contains a purple cube"


def write_scene(folder, number, color):
    state = {"object_id": 0, "location": [0, 0, 0.2], "velocity": [0, 0, 0], "inside_camera_view": True}
    document = {
        "object_property": [{"object_id": 0, "color": color, "material": "metal", "shape": "cube"}],
        "motion_trajectory": [{"frame_id": frame, "objects": [state]} for frame in range(2 + number)],
        "collision": [],
    }
    (path := folder / f"annotation_{number}.json").write_text(json.dumps(document))
    return path


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my scènes").mkdir()
    for number, color in enumerate(["yellow", "purple", "red"]):
        write_scene(folder, number, color)
    return folder


@pytest.fixture
def search(model, folder, tmp_path, monkeypatch):
    """Gives the numbers of the scenes that match, and of those that had to be encoded."""
    encode, encoded = Model.encode, []
    monkeypatch.setattr(Model, "encode", lambda self, path, **more: encoded.append(path) or encode(self, path, **more))

    def search(model=model, **options):
        encoded.clear()
        ranked = model.retrieve(model.index(folder, index=tmp_path / "index", **options), QUERY)
        return [int(row["video"][11]) for row in ranked if row["score"] > 0.5], [int(row.name[11]) for row in encoded]

    return search


def test_new_changed_renamed_and_removed_videos_are_noticed(folder, search):
    before = snapshot(folder)
    assert search() == ([1], [0, 1, 2])
    assert search() == ([1], []) and snapshot(folder) == before

    write_scene(folder, 3, "purple")
    assert search() == ([1, 3], [3])

    old = (folder / "annotation_0.json").stat()
    os.utime(changed := write_scene(folder, 0, "purple"), ns=(old.st_atime_ns, old.st_mtime_ns))
    assert changed.stat().st_size == old.st_size and search() == ([0, 1, 3], [0])

    (folder / "annotation_1.json").unlink()
    (folder / "annotation_3.json").rename(folder / "annotation_4.json")
    assert search() == ([0, 4], [])


def test_each_model_encodes_for_itself(model, folder, search, tmp_path):
    other = dcl_jax.load()
    other.params["concepts"] = jax.tree.map(lambda leaf: leaf + 1, other.params["concepts"])
    assert [search(which)[1] for which in (model, other, model, other)] == [[0, 1, 2], [0, 1, 2], [], []]
    with pytest.raises(dcl_jax.InputError, match="another model"):
        other.retrieve(model.index(folder, index=tmp_path / "index"), QUERY)


def test_a_killed_run_loses_no_finished_video(folder, search, tmp_path):
    program = """
import os, signal, sys, dcl_jax
model = dcl_jax.load()
encode = model.encode
model.encode = lambda path, **more: os.kill(os.getpid(), signal.SIGKILL) if "2" in path.name else encode(path, **more)
model.index(sys.argv[1], index=sys.argv[2])
"""
    assert subprocess.run([sys.executable, "-c", program, folder, tmp_path / "index"]).returncode == -9
    assert search() == ([1], [2])


def test_broken_videos_are_all_named_and_skipped_only_on_request(run, world, tmp_path):
    good = shutil.copyfile(next(world.rglob("video_15000.mp4")), tmp_path / "good.MP4")
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "half.mp4").write_bytes(good.read_bytes()[:20_000])
    (tmp_path / "notes.txt").write_text("No video.")
    arguments = "retrieve", QUERY, "--videos", tmp_path, "--index", tmp_path / "index", "--json"
    status, out, log = run(*arguments)
    assert (status, out) == (2, "") and all(word in log for word in ("empty.mp4", "half.mp4", "--skip-bad"))
    status, out, log = run(*arguments, "--skip-bad")
    assert status == 0 and [row["video"] for row in json.loads(out)] == ["good.MP4"] and "half.mp4" in log


def test_no_video_is_hidden_by_a_namesake_a_broken_zip_or_a_picture(folder):
    (folder / "plot.png").touch()
    assert [path.suffix for path in find_videos(folder, Problems())] == [".json"] * 3
    (folder / "a.mp4").write_text("one")
    (folder / "cut.zip").write_text("PK")
    for name, content in {"copy": "one", "day 2": "another"}.items():
        with zipfile.ZipFile(folder / f"{name}.zip", "w") as archive:
            archive.writestr("a.mp4", content)
    assert find_videos(folder, problems := Problems()) == [folder / "a.mp4", folder / "day 2.zip" / "a.mp4"]
    assert ["cut.zip" in problem for problem in problems.found] == [True]


def test_a_newer_or_damaged_index_is_refused_and_left_alone(search, tmp_path):
    search()
    (path,) = (tmp_path / "index").iterdir()
    with contextlib.closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA user_version = 2")
    for content, message in ((path.read_bytes(), "format version 2"), (b"no database" * 99, "Delete it")):
        path.write_bytes(content)
        with pytest.raises(dcl_jax.InputError, match=message):
            search()
        assert path.read_bytes() == content


def test_the_default_place_is_the_users_cache(run, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert run("retrieve", QUERY, "--videos", folder)[0] == 0
    assert len(list((tmp_path / "cache").rglob("*.sqlite"))) == 1
    assert "holds no videos" in run("retrieve", QUERY, "--videos", tmp_path / "cache")[2]
