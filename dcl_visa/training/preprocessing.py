"""Does slow work on each record once, shared among the hosts, and keeps the results on disk."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from etils import epath
from tqdm.auto import tqdm

from dcl_visa.io import buckets, files
from dcl_visa.io.cache import CachedSource, on_threads, write_arrays
from dcl_visa.training import hosts
from dcl_visa.training.task import Source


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
    cached = CachedSource(epath.Path(buckets.local(folder)) / files.fingerprint(key), len(source))

    def store(index: int) -> None:
        write_arrays(cached.path(index), compute(source[index]))

    def complete(indices: Sequence[int]) -> None:
        buckets.fetch_missing(cached.folder)
        present = {path.name for path in cached.folder.iterdir()} if cached.folder.exists() else set()
        if missing := [index for index in indices if cached.path(index).name not in present]:
            stored, done = on_threads(store, missing), len(indices) - len(missing)
            for _ in tqdm(stored, description, len(indices), initial=done, mininterval=1):
                pass
        buckets.send_missing(cached.folder)

    if hosts.count() > 1:
        hosts.together(lambda: complete(hosts.share(range(len(cached)))))
    hosts.together(lambda: complete(range(len(cached))))
    return cached
