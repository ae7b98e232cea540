"""Does slow work on each record once, shared among the hosts, and keeps the results on disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from etils import epath
from tqdm.auto import tqdm

from dcl_visa.io import buckets, files
from dcl_visa.io.cache import CachedSource, on_threads
from dcl_visa.io.streaming import StreamedSource
from dcl_visa.training import hosts
from dcl_visa.training.task import Source

_SAMPLE = 32  # Records, whose sizes tell whether the rest will fit.


def materialize(
    source: Source,
    compute: Callable[[Any], Mapping[str, Any]],
    folder: files.PathLike,
    key: Any,
    description: str,
) -> CachedSource:
    """Computes and stores the result for each record that has no file yet.

    Args:
        source: The records.
        compute: Makes a record's named arrays. It runs on several threads.
        folder: The cache, on a disk or in a bucket. Hosts that share it share the work.
        key: All that the results depend on, the identity of `source` included: see `files.fingerprint`.
        description: The progress bar's label.

    Returns:
        The results, each read from its file when it is asked for.
    """
    place = epath.Path(buckets.with_urls(buckets.local(folder))) / files.fingerprint(key)
    cached = (StreamedSource if buckets.is_url(place) else CachedSource)(place, len(source))

    def store(index: int) -> None:
        cached.write(index, compute(source[index]))

    def stored(missing: list[int]) -> Iterator[None]:
        sample, rest = missing[:_SAMPLE], missing[_SAMPLE:]
        yield from on_threads(store, sample)
        cached.check_space(sample, len(rest))
        yield from on_threads(store, rest)

    def complete(indices: Sequence[int]) -> None:
        present = cached.stored_names()
        if missing := [index for index in indices if cached.path(index).name not in present]:
            done = len(indices) - len(missing)
            for _ in tqdm(stored(missing), description, len(indices), initial=done, mininterval=1):
                pass

    if hosts.count() > 1:
        hosts.together(lambda: complete(hosts.share(range(len(cached)))))
    hosts.together(lambda: complete(range(len(cached))))
    return cached
