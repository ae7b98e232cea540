"""Trains variants of a VISA config with several seeds, and prints the paper's tables 4 to 6. It can be resumed."""

import argparse
import statistics
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
from tabulate import tabulate

import visa_jax

ABLATIONS = ["default", "no_scl", "no_vcl", "no_hsa", "no_vcc", "detections"]
SHUFFLED = ["default,shuffled", "no_scl,shuffled", "no_vcc,shuffled"]

Runs = dict[str, list[dict[str, Any]]]  # Each variant's results, by seed.


def spread(values: Iterable[float]) -> str:
    """The mean and the sample's standard deviation."""
    sample = list(values)
    return f"{statistics.mean(sample):.1f}" + (f" ± {statistics.stdev(sample):.1f}" if len(sample) > 1 else "")


def table(title: str, rows: dict[str, list[Any]], columns: Iterable[str], read: Callable[[Any, str], float]) -> str:
    body = [[name, *(spread(read(run, column) for run in runs) for column in columns)] for name, runs in rows.items()]
    return f"{title}\n\n{tabulate(body, ['', *columns], 'github', disable_numparse=True)}"


def tables(runs: Runs) -> Iterable[str]:
    first = next(iter(runs.values()))[0]
    rows = runs | {"constant": [{split: scores["constant"] for split, scores in first.items()}]}
    for metric in ("r1@0.5", "r1@0.7", "miou"):
        yield table(metric, rows, first, lambda run, split, metric=metric: run[split][metric])  # type: ignore[misc]
    for split, scores in first.items():
        if kinds := scores.get("by_composition"):
            by_kind = {name: [run[split]["by_composition"] for run in seeds] for name, seeds in runs.items()}
            yield table(f"r1@0.5 on {split}, by type", by_kind, kinds, lambda run, kind: run[kind]["r1@0.5"])
    pairs = {
        name: list(zip(runs[name], runs[f"{name},shuffled"], strict=True))
        for name in runs
        if f"{name},shuffled" in runs
    }
    if pairs:
        title = "The relative drop of r1@0.5 with shuffled words, in percent"
        yield table(title, pairs, first, lambda pair, at: 100 * (1 - pair[1][at]["r1@0.5"] / pair[0][at]["r1@0.5"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Override a setting with --config.a.b=VALUE.")
    parser.add_argument("name", help="a config, such as visa_small")
    parser.add_argument("folder", type=Path, help="where the runs are kept")
    parser.add_argument("--variants", nargs="+", default=ABLATIONS + SHUFFLED)
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    args, overrides = parser.parse_known_args()
    jax.config.update("jax_compilation_cache_dir", str(args.folder / "compiled"))  # The seeds share their programs.
    runs: Runs = {}
    for variant in args.variants:
        name = f"{args.name}:{','.join(part for part in variant.split(',') if part != 'default')}"
        for seed in range(args.seeds):
            config = visa_jax.load_config(name, [*overrides, f"--config.seed={seed}"])
            runs.setdefault(variant, []).append(visa_jax.train(config, args.folder / variant / f"seed_{seed}"))
            jax.clear_caches()
    print(*tables(runs), sep="\n\n")


if __name__ == "__main__":
    main()
