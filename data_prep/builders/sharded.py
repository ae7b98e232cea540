"""A TFDS builder that works in parallel, holds one record at a time, and goes on from its last whole shard."""

import abc
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow_datasets as tfds

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files, versions
from dcl_visa.training.beam import on_beam

from ..workers import in_processes

SHARD_SIZE = 128  # Videos.


class Recipe(NamedTuple):
    """How to make one record."""

    make: Callable[[], dict[str, Any]]  # It is sent to another process.
    key: str  # Stands for all that the record depends on.


class Shard(tuple[Recipe, ...]):
    """The recipes of one file. TFDS calls it for the numbered records."""

    def __call__(self) -> Iterator[tuple[int, dict[str, Any]]]:
        return enumerate(recipe.make() for recipe in self)

    @property
    def key(self) -> str:
        return files.fingerprint([recipe.key for recipe in self])


class ShardedBuilder(tfds.core.dataset_builder.ShardBasedBuilder):
    """Each shard is named after its content, so after an edit only the shards that it touches are made again."""

    VERSION = tfds.core.Version(f"{versions.VERSIONS['prepared data']}.0.0")

    def __init__(self, recipes: Mapping[str, Sequence[Recipe]], prepared: str) -> None:
        self._shards = {
            split: [Shard(videos[start : start + SHARD_SIZE]) for start in range(0, len(videos), SHARD_SIZE)]
            for split, videos in recipes.items()
        }
        self._store = Path(prepared).expanduser() / "shards" / self.name
        versions.check_folder("prepared data", self._store)
        self.identity = files.fingerprint(
            {split: [shard.key for shard in shards] for split, shards in self._shards.items()}
        )
        super().__init__(data_dir=f"{prepared}/{self.identity}", file_format="array_record")

    @abc.abstractmethod
    def _features(self) -> dict[str, tfds.features.FeatureConnector]: ...

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(self._features())
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _shard_iterators_per_split(self, dl_manager: Any) -> Mapping[str, Sequence[Shard]]:
        return self._shards

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        self._store.mkdir(parents=True, exist_ok=True)
        wanted = {self._store / shard.key: shard for shards in self._shards.values() for shard in shards}
        buckets.fetch_missing(self._store, {versions.MARKER, *(path.name for path in wanted)})
        versions.check_folder("prepared data", self._store)
        versions.mark_folder("prepared data", self._store)
        buckets.send_missing(self._store)  # The mark, and any shard whose upload a kill cut short.
        missing = [(path, shard, self.info.features) for path, shard in wanted.items() if not path.exists()]
        if missing and download_config and (download_config.beam_runner or download_config.beam_options):
            on_beam(_write, missing, download_config.beam_runner, download_config.beam_options)
        elif sum(len(shard) for _, shard, _ in missing) > SHARD_SIZE:  # Workers take seconds to start.
            in_processes(_write, missing, "preparing shards")
        else:
            for job in missing:
                _write(*job)
        splits = []
        for split, shards in self._shards.items():
            template = self._get_filename_template(split_name=split)
            paths = template.sharded_filepaths(len(shards))
            for shard, path in zip(shards, paths, strict=True):
                _link(self._store / shard.key, path)
            size = sum(path.stat().length for path in paths)
            splits.append(tfds.core.SplitInfo(split, list(map(len, shards)), size, template))
        self.info.set_splits(tfds.core.SplitDict(splits))


def checksums(*paths: Path | None) -> list[Any]:
    """A file that cannot be read is known by that error, which its record will then report."""

    def checksum(path: Path) -> Any:
        try:
            return files.checksum(path)
        except InputError as error:
            return str(error)

    return [path and checksum(path) for path in paths]


def _write(path: Path, shard: Shard, features: tfds.features.FeaturesDict) -> None:
    partial = files.partial_path(path)
    writer = tfds.core.file_adapters.ArrayRecordFileAdapter
    writer.write_examples(partial, ((key, features.serialize_example(record)) for key, record in shard()))
    partial.replace(path)
    buckets.send(path)


def _link(source: Path, target: os.PathLike[str]) -> None:
    try:
        os.link(source, target)
    except OSError:  # Google Drive, for one, has no hard links.
        shutil.copyfile(source, target)
