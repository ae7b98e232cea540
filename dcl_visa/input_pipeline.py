"""From a TFDS builder to batches, through Grain."""

import contextlib
import inspect
import io
import pkgutil
from collections.abc import Callable, Iterator
from typing import Any

import grain
import numpy as np

from dcl_visa import files, parallel
from dcl_visa.errors import InputError
from dcl_visa.task import Batch, Example, Source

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
    # TFDS has no public switch that stops a new builder from looking itself up in Google's bucket.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    if not isinstance(builder := make(**kwargs), tfds.core.DatasetBuilder):
        raise InputError(f'"{name}" is not a TFDS builder. Name a builder class as "module:Class".')
    return builder


def prepared_source(builder: Any, split: str) -> Source:
    """A split's records, with random access. The data set is written first if it is not there yet."""
    import tensorflow_datasets as tfds

    if not builder.is_prepared():
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS would speak of downloading.
            try:
                builder.download_and_prepare(
                    file_format="array_record", download_config=tfds.download.DownloadConfig(try_download_gcs=False)
                )
            except OSError as error:
                raise files.unwritable(builder.data_dir, error) from error
    if split.partition("[")[0] not in builder.info.splits:
        raise InputError(f'{builder.data_dir} has no split "{split}". Choose from: {", ".join(builder.info.splits)}.')
    return builder.as_data_source(split=split)


def training_batches(
    source: Source, example: Callable[[Any, np.random.Generator], Example], *, batch_size: int, seed: int
) -> grain.MapDataset[Batch]:
    """Endless batches, shuffled anew each epoch. Batch i depends on the seed and on i alone."""
    if not len(source):
        raise InputError("There are no training examples. Check the config's data settings.")
    indices = grain.MapDataset.range(len(source)).shuffle(seed).repeat()
    examples = indices.map_with_index(lambda i, index: example(source[index], np.random.default_rng([seed, i])))
    return examples.batch(batch_size, drop_remainder=True, batch_fn=parallel.stack)


@contextlib.contextmanager
def prefetch(batches: grain.MapDataset[Batch], start: int, stop: int) -> Iterator[Iterator[Batch]]:
    """Batches `start` to `stop`, made ahead of time on other threads."""
    with contextlib.closing(iter(batches[start:stop].to_iter_dataset(_READ_AHEAD))) as iterator:
        yield iterator
