"""`resplit` and `audit`, from files to files."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from dcl_visa.errors import InputError
from dcl_visa.io.problems import counted, gathering, list_rows
from dcl_visa.io.tables import without_exported
from visa_jax.data.annotation_json import write_by_video, write_lines
from visa_jax.data.annotations import read_annotations
from visa_jax.data.inspection import query_problems
from visa_jax.data.predictions import read_predictions
from visa_jax.data.query import UNKNOWN, Query, label_notes
from visa_jax.metrics import constant_interval, labels_of, temporal_iou

from .audit import LEAKS, audit_splits
from .splitting import SPLITS, split_queries
from .terms import read_terms

GIVEN_AWAY_IOU = 0.7
_log = logging.getLogger(__name__)


def resplit(
    annotations: Sequence[Path],
    out: Path,
    *,
    test_share: float,
    seed: int,
    drop_given_away: Sequence[Path] | None,
    durations: Path | None,
    cache: str,
) -> dict[str, Any]:
    """Pools annotation files, and writes them out again as the four compositional splits.

    Args:
        annotations: The files to pool.
        out: A folder that holds no splits yet.
        test_share: The most of the videos that may be held out.
        seed: Decides which words and compositions are held out.
        drop_given_away: Drops the queries that can be grounded without reading them: those hit by a video-only model,
            whose predictions it gives for each file, or if it is empty, by the best constant interval.
        durations: A table of the videos' lengths, for annotations that lack them.
        cache: Where parses are kept.

    Returns:
        The audit of the new splits, and how many queries were `dropped`.
    """
    if not 0 < test_share < 1 or seed < 0:
        raise InputError("--test-share must lie between 0 and 1, and --seed must be at least 0. Change the option.")
    if out.is_file() or _files_of(out, "|".join(SPLITS)):
        raise InputError(f"{out} is a file, or holds splits already. Give a new folder.")
    given = _read(annotations, durations)
    for note in label_notes([query for file in given for query in file]):
        _log.warning("%s", note)
    dropped = set() if drop_given_away is None else _given_away(given, drop_given_away)
    # The official novel splits share rows, so a query that stands in two files counts once.
    pooled = {_row(query): query for file in given for query in file}.values()
    queries = sorted((query for query in pooled if _row(query) not in dropped), key=_row)
    terms = read_terms((query.text for query in queries), cache)
    splits = {name: split for name, split in split_queries(queries, terms, test_share, seed).items() if split}
    for name in SPLITS:
        if name not in splits:
            _log.warning("No query fits the %s split, so it has no file.", name)
    keyed = all(len(query.windows) == 1 and str(query.qid).startswith(f"{query.video}#") for query in queries)
    clashing = len({str(query.qid) for query in queries}) < len(queries)
    for name, split in splits.items():
        if keyed:
            write_by_video(out / f"{name}.json", split)
        else:
            renamed = [dataclasses.replace(query, qid=f"{name}{index}") for index, query in enumerate(split)]
            write_lines(out / f"{name}.jsonl", renamed if clashing else split)
    return audit(out, {}, cache) | {"dropped": len(dropped)}


def audit(folder: Path | None, named: Mapping[str, Path | None], cache: str) -> dict[str, Any]:
    """Finds what leaks from training into the test splits.

    Args:
        folder: Holds each split's file, under the split's name.
        named: Files that take the place of the folder's, by split.
        cache: Where parses are kept.

    Returns:
        Each split's counts and examples under `splits`, and the total under `leaks`.
    """
    paths: dict[str, Path] = {}
    for name in SPLITS:
        found = [named[name]] if named.get(name) else _files_of(folder, name) if folder else []
        if len(found) > 1:
            raise InputError(
                f"{found[0]} and {found[1]} are both the {name} split. Name one with --{name.replace('_', '-')}."
            )
        if found and found[0]:
            paths[name] = found[0]
    if "train" not in paths or len(paths) < 2:
        raise InputError(f"Give train and at least one of {', '.join(SPLITS[1:])}: in a folder, or each by its option.")
    splits = dict(zip(paths, _read(list(paths.values()), None), strict=True))
    return audit_splits(splits, read_terms((query.text for split in splits.values() for query in split), cache))


def format_audit(report: Mapping[str, Any]) -> str:
    columns = ["videos", "queries", *LEAKS, "with_new_words"]
    rows = [[name, *map(row.get, columns)] for name, row in report["splits"].items()]
    lines = [tabulate(rows, ["split", *(column.replace("_", " ") for column in columns)], missingval="-")]
    lines += [f"{name}: {example}" for name, row in report["splits"].items() for example in row.get("examples", ())]
    if report.get("dropped"):
        dropped = counted(
            report["dropped"], "query was given away by its video", "queries were given away by their videos"
        )
        lines.append(f"{dropped}, and dropped.")
    return "\n".join([*lines, f"{counted(report['leaks'], 'leak', 'leaks')}." if report["leaks"] else "No leaks."])


def _files_of(folder: Path, names: str) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    pattern = rf"({names})\.(jsonl?|csv|tsv|txt|xlsx)(\.gz)?"
    return without_exported([path for path in paths if re.fullmatch(pattern, path.name.lower())])


def _read(paths: Sequence[Path], durations: Path | None) -> list[list[Query]]:
    with gathering() as problems:
        given = [read_annotations(path, durations, problems) for path in paths]
        texts = (dataclasses.replace(query, duration=UNKNOWN) for queries in given for query in queries)
        problems.add(problem for query in texts for problem in query_problems(query, english=True))
    return given


def _row(query: Query) -> tuple[Any, ...]:
    return query.video, query.windows, query.text


def _given_away(given: Sequence[Sequence[Query]], predictions: Sequence[Path]) -> set[tuple[Any, ...]]:
    queries = [query for file in given for query in file]
    if predictions:
        if len(predictions) != len(given):
            raise InputError(f"--drop-given-away takes no file, or one for each of the {len(given)} annotation files.")
        found = [read_predictions(path, file) for path, file in zip(predictions, given, strict=True)]
        guesses = [
            ranked.get(str(query.qid), [])[:1] for ranked, file in zip(found, given, strict=True) for query in file
        ]
    elif all(query.duration for query in queries):
        start, end = constant_interval(queries, GIVEN_AWAY_IOU)
        guesses = [[(start * query.duration, end * query.duration)] for query in queries]
    else:
        rows = list_rows(query.where for query in queries if not query.duration)
        raise InputError(
            f"--drop-given-away needs every video's duration, or predictions. Give --durations for {rows}."
        )
    return {
        _row(query)
        for query, guess in zip(queries, guesses, strict=True)
        if temporal_iou(np.reshape(guess, (-1, 1, 2)), labels_of(query, clip=True)).max(initial=0) >= GIVEN_AWAY_IOU
    }
