"""Runs jobs on all the cores."""

import concurrent.futures
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import loky
from tqdm.auto import tqdm

from dcl_visa.runtime import configure_runtime, prefer_fast_loops

MAX_WORKERS = 32


def in_processes(function: Callable[..., None], jobs: Sequence[Sequence[Any]], description: str) -> None:
    """Calls a function once for each job, in workers that leave the accelerator to the training process.

    Args:
        function: Writes its result to files. An error in it is raised here, and ends the other jobs.
        jobs: The arguments of each call.
        description: Labels the progress bar.
    """
    workers = min(loky.cpu_count(), MAX_WORKERS, len(jobs))
    pool = loky.ProcessPoolExecutor(workers, initializer=_start, initargs=(os.getpid(),), env={"JAX_PLATFORMS": "cpu"})
    try:
        running = [pool.submit(function, *job) for job in jobs]
        for job in tqdm(concurrent.futures.as_completed(running), description, len(running), mininterval=1):
            job.result()
    finally:
        pool.shutdown(kill_workers=True)


def _start(parent: int) -> None:
    """Sets a worker up. Left alone, it would outlive a parent that is killed."""

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    configure_runtime()
    prefer_fast_loops()
    threading.Thread(target=end_with_parent, daemon=True).start()
