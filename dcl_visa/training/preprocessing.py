"""Does slow work on each record once, shared among the hosts, and keeps the results on disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from etils import epath
from tqdm.auto import tqdm

from dcl_visa.io import buckets, files
from dcl_visa.io.cache import CachedSource, Computed, on_threads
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
    cached = _cache(folder, key, len(source))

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


def on_demand(source: Source, compute: Callable[[Any], Mapping[str, Any]], folder: files.PathLike, key: Any) -> Source:
    """As `materialize`, but a result is computed when it is first asked for, so that other work can run beside it."""
    cached = _cache(folder, key, len(source))
    present, written = cached.stored_names(), list[int]()

    def fetch(index: int) -> Mapping[str, Any]:
        if (name := cached.path(index).name) not in present:
            cached.write(index, compute(source[index]))
            present.add(name)
            written.append(index)
            if len(sample := written[:_SAMPLE]) == _SAMPLE and sample[-1] == index:
                cached.check_space(sample, max(len(cached) - len(present), 0))
        return cached[index]

    return Computed(fetch, len(source))


def _cache(folder: files.PathLike, key: Any, length: int) -> CachedSource:
    place = epath.Path(buckets.with_urls(buckets.local(folder))) / files.fingerprint(key)
    return (StreamedSource if buckets.is_url(place) else CachedSource)(place, length)
