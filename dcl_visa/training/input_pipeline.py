"""From a config's `data` to a TFDS builder, from the builder to records, and from records to batches, through Grain."""

import contextlib
import functools
import inspect
import io
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import grain
import numpy as np
from jaxtyping import Int

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.training import hosts, parallel
from dcl_visa.training.beam import beam_settings
from dcl_visa.training.task import Batch, Example, Source

_READ_AHEAD = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)  # Counted in batches.


def load_builder(name: str, **kwargs: Any) -> Any:
    """Makes the TFDS builder that a config names as "module:Class", or as "module:function" that returns one."""
    import tensorflow_datasets as tfds  # Slow to import, and not needed to train on any other source.

    try:
        make = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f'The builder "{name}" cannot be imported ({error}). Name it as "module:Class".') from None
    try:
        inspect.signature(make).bind(**kwargs)
    except (TypeError, ValueError) as error:
        raise InputError(
            f'"{name}" is not a TFDS builder that takes these settings ({error}). Name one as "module:Class".'
        ) from None
    if not isinstance(builder := make(**kwargs), tfds.core.DatasetBuilder):
        raise InputError(f'"{name}" is not a TFDS builder. Name a builder class as "module:Class".')
    return builder


def with_local_folders(data: Mapping[str, Any]) -> dict[str, Any]:
    """A config's `data`, with the local copy of a root or a cache that is in a bucket."""
    buckets.check_apart(data["root"], data["cache"])
    return {**data, **{name: buckets.local(data[name]) for name in ("root", "cache")}}


def config_builder(data: Mapping[str, Any], **kwargs: Any) -> Any:
    """The builder that a config's `data` names. What it generates under a root in a bucket is uploaded."""
    root = data["root"]
    with buckets.synchronized(root):
        return load_builder(
            data["builder"],
            root=root,
            prepared=f"{data['cache']}/tfds",
            folder_fps=data["folder_fps"],
            **kwargs,
            **data["options"],
        )


def prepared_source(builder: Any, split: str, beam: str = "") -> Source:
    """Opens a split, and first writes the data set if it is not there yet.

    Args:
        builder: A TFDS builder.
        split: A split's name, or a slice of it such as "train[:10]".
        beam: A pipeline's flags. With them, Apache Beam writes the data set.

    Returns:
        The split's records, with random access.
    """
    import tensorflow_datasets as tfds

    if not builder.is_prepared():
        settings = tfds.download.DownloadConfig(try_download_gcs=False, **beam_settings(beam))
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS would speak of downloading.
            try:
                builder.download_and_prepare(file_format="array_record", download_config=settings)
            except OSError as error:
                raise files.unwritable(builder.data_dir, error) from error
    if split.partition("[")[0] not in builder.info.splits:
        raise InputError(f'{builder.data_dir} has no split "{split}". Choose from: {", ".join(builder.info.splits)}.')
    return builder.as_data_source(split=split)


def training_batches(
    source: Source, example: Callable[[Any, np.random.Generator], Example], *, batch_size: int, seed: int
) -> grain.MapDataset[Batch]:
    """Makes endless batches, shuffled anew each epoch.

    Args:
        source: The records.
        example: Makes a training example from a record and a random generator.
        batch_size: Over all hosts.
        seed: Fixes the order and the generators.

    Returns:
        This host's rows of each batch. Batch i depends on the seed and on i alone, so a run can resume anywhere.
    """
    if not len(source):
        raise InputError("There are no training examples. Check the config's data settings.")
    rows = hosts.share(range(batch_size))

    @functools.lru_cache(maxsize=4)  # Grain's shuffle takes milliseconds for each record of a small source.
    def order(epoch: int) -> Int[np.ndarray, " D"]:
        return np.random.default_rng([seed, epoch, 1]).permutation(len(source))

    def example_at(position: int) -> Example:
        epoch, offset = divmod(position, len(source))
        return example(source[int(order(epoch)[offset])], np.random.default_rng([seed, position]))

    def batch(step: int, _: int) -> Batch:
        return parallel.stack([example_at(step * batch_size + row) for row in rows])

    return grain.MapDataset.range(1).repeat().map_with_index(batch)


@contextlib.contextmanager
def prefetch(batches: grain.MapDataset[Batch], start: int, stop: int) -> Iterator[Iterator[Batch]]:
    """Batches `start` to `stop`, made ahead of time on other threads."""
    with contextlib.closing(iter(batches[start:stop].to_iter_dataset(_READ_AHEAD))) as iterator:
        yield iterator
