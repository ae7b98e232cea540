"""Stands in for Google Cloud Storage: whole objects under flat names, with no folders, appends or renames."""

import datetime
import io
import os
import pathlib
import urllib.parse

import fsspec


class FakeBucket(fsspec.AbstractFileSystem):
    protocol, cachable = ("gs", "gcs"), False
    folder = None  # Each object is one file here, so that several processes see it.

    def place(self, path):
        assert self.folder, "This test has no bucket."
        return self.folder / urllib.parse.quote(self._strip_protocol(path), safe="")

    def names(self):
        return sorted(urllib.parse.unquote(name) for name in os.listdir(self.place("x").parent) if name[0] != ".")

    def find(self, path, detail=False, **_):
        path = self._strip_protocol(path)
        found = {name: self.info(name) for name in self.names() if f"{name}/".startswith(f"{path}/")}
        return found if detail else list(found)

    def info(self, path, **_):
        path = self._strip_protocol(path)
        if any(name.startswith(f"{path}/") for name in self.names()):
            return {"name": path, "size": 0, "type": "directory"}
        status = self.place(path).stat()
        changed = datetime.datetime.fromtimestamp(round(status.st_mtime, 3), datetime.UTC)
        return {"name": path, "size": status.st_size, "type": "file", "mtime": changed}

    def cat_file(self, path, **_):
        return self.place(path).read_bytes()

    def pipe_file(self, path, value, **_):
        partial = self.folder / f".{os.getpid()}{self.place(path).name}"
        partial.write_bytes(value)
        partial.replace(self.place(path))

    def get_file(self, rpath, lpath, **_):
        pathlib.Path(lpath).write_bytes(self.cat_file(rpath))

    def put_file(self, lpath, rpath, **_):
        self.pipe_file(rpath, pathlib.Path(lpath).read_bytes())

    def rm_file(self, path):
        self.place(path).unlink()

    def _open(self, path, mode="rb", **_):
        assert mode == "rb"
        return io.BytesIO(self.cat_file(path))


def install(folder):
    FakeBucket.folder = folder
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    for scheme in FakeBucket.protocol:
        fsspec.register_implementation(scheme, FakeBucket, clobber=True)
    return FakeBucket()
