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
from dcl_visa.io.problems import gathering
from visa_jax.data.annotation_json import write_by_video, write_lines
from visa_jax.data.annotations import read_annotations
from visa_jax.data.inspection import query_problems
from visa_jax.data.predictions import read_predictions
from visa_jax.data.query import UNKNOWN, Query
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
    """Writes the four splits, and returns their audit.

    `drop_given_away` has a video-only model's predictions for each file, or is empty for the best constant interval.
    """
    if not 0 < test_share < 1 or seed < 0:
        raise InputError("--test-share must lie between 0 and 1, and --seed must be at least 0. Change the option.")
    if out.is_file() or _files_of(out, "|".join(SPLITS)):
        raise InputError(f"{out} is a file, or holds splits already. Give a new folder.")
    given = _read(annotations, durations)
    dropped = set() if drop_given_away is None else _given_away(given, drop_given_away)
    # The official novel splits share rows, so a query that stands in two files counts once.
    queries = list({_row(own): own for queries in given for own in queries if _row(own) not in dropped}.values())
    queries.sort(key=_row)
    terms = read_terms((query.text for query in queries), cache)
    splits = {name: own for name, own in split_queries(queries, terms, test_share, seed).items() if own}
    for name in SPLITS:
        if name not in splits:
            _log.warning("No query fits the %s split, so it has no file.", name)
    keyed = all(len(own.windows) == 1 and str(own.qid).startswith(f"{own.video}#") for own in queries)
    clashing = len({str(own.qid) for own in queries}) < len(queries)
    for name, own in splits.items():
        if keyed:
            write_by_video(out / f"{name}.json", own)
        else:
            renamed = [dataclasses.replace(query, qid=f"{name}{index}") for index, query in enumerate(own)]
            write_lines(out / f"{name}.jsonl", renamed if clashing else own)
    return audit(out, {}, cache) | {"dropped": len(dropped)}


def audit(folder: Path | None, named: Mapping[str, Path | None], cache: str) -> dict[str, Any]:
    """Each split's file is `named`, or else lies in `folder` under the split's name."""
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
    return audit_splits(splits, read_terms((query.text for own in splits.values() for query in own), cache))


def format_audit(report: Mapping[str, Any]) -> str:
    columns = ["videos", "queries", *LEAKS, "with_new_words"]
    rows = [[name, *map(own.get, columns)] for name, own in report["splits"].items()]
    lines = [tabulate(rows, ["split", *(column.replace("_", " ") for column in columns)], missingval="-")]
    lines += [f"{name}: {example}" for name, own in report["splits"].items() for example in own.get("examples", ())]
    lines += (
        [f"{report['dropped']} queries were given away by their videos, and dropped."] if report.get("dropped") else []
    )
    return "\n".join([*lines, f"{report['leaks'] or 'No'} leaks."])


def _files_of(folder: Path, names: str) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if re.fullmatch(rf"({names})\.(jsonl?|csv|tsv|txt)(\.gz)?", path.name.lower())]


def _read(paths: Sequence[Path], durations: Path | None) -> list[list[Query]]:
    with gathering() as problems:
        given = [read_annotations(path, durations, problems) for path in paths]
        texts = (dataclasses.replace(query, duration=UNKNOWN) for queries in given for query in queries)
        problems.add(problem for query in texts for problem in query_problems(query, english=True))
    return given


def _row(query: Query) -> tuple[Any, ...]:
    return query.video, query.windows, query.text


def _given_away(given: Sequence[Sequence[Query]], predictions: Sequence[Path]) -> set[tuple[Any, ...]]:
    queries = [query for own in given for query in own]
    if predictions:
        if len(predictions) != len(given):
            raise InputError(f"--drop-given-away takes no file, or one for each of the {len(given)} annotation files.")
        found = [read_predictions(path, own) for path, own in zip(predictions, given, strict=True)]
        guesses = [
            ranked.get(str(query.qid), [])[:1] for ranked, own in zip(found, given, strict=True) for query in own
        ]
    elif all(query.duration for query in queries):
        start, end = constant_interval(queries, GIVEN_AWAY_IOU)
        guesses = [[(start * query.duration, end * query.duration)] for query in queries]
    else:
        raise InputError("--drop-given-away needs every video's duration, or files of predictions. Give --durations.")
    return {
        _row(query)
        for query, guess in zip(queries, guesses, strict=True)
        if temporal_iou(np.reshape(guess, (-1, 1, 2)), labels_of(query, clip=True)).max(initial=0) >= GIVEN_AWAY_IOU
    }
