"""Runs each group of figures in a new process, and reports its compile time and memory separately."""

import resource
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
from tabulate import tabulate

from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.io.cache import cpu_count
from dcl_visa.training import parallel

from . import children, executor, search, training, video, visa
from .measuring import Figure, unit


def print_table(groups: Sequence[str], world: Path, clip: Path | None, folder: Path) -> None:
    print(children.call(_machine), flush=True)
    figures: list[Figure] = []

    def measure(name: str, function: Callable[..., Iterable[Figure]], *arguments: Any) -> None:
        environment = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/{name}"}
        measured, costs = children.call(_with_costs, function, *arguments, environment=environment)
        print(f"{name}: {costs}", flush=True)
        figures.extend(measured)

    if "executor" in groups:
        measure("executor", executor.figures)
    if "video" in groups:
        print(f"The video is {clip or 'generated'}.")
        measure("video", video.warm_figures, clip := clip or first_video(world))
        figures += video.start_figures(clip, folder, *children.call(video.scene_and_question, clip))
    if "visa" in groups:
        measure("visa", visa.figures)
    if "search" in groups:
        measure("search", search.figures)
    if "growth" in groups:
        figures += training.growth_figures(world, folder)
    if "train" in groups:
        figures += training.train_figures(world, folder)
    print(tabulate([figure.row() for figure in figures], ["work", "measured", "target", "holds", "detail"], "github"))


def first_video(world: Path) -> Path:
    generate(world, {"test": 1}, 0)
    return min((world / "videos" / "test").rglob("*.mp4"))


def _machine() -> str:
    return f"{parallel.describe_devices()}, {cpu_count()} cores, JAX {jax.__version__}. U is {1000 * unit():.3g} ms."


def _with_costs(function: Callable[..., Iterable[Figure]], *arguments: Any) -> tuple[list[Figure], str]:
    compiling: list[float] = []

    def note(event: str, duration_secs: float, **_: Any) -> None:
        compiling.append(duration_secs * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    figures = list(function(*arguments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    costs = f"compiled for {sum(compiling):.0f} s, peak {peak:.1f} GB"
    if device := jax.local_devices()[0].memory_stats():
        costs += f", and {device['peak_bytes_in_use'] / 2**30:.1f} GB on the device"
    return figures, costs
