"""A config's data set: prepared, read through, and with all its problems named."""

import logging
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.io.catalog import tails
from dcl_visa.io.problems import Findings, about_rows
from dcl_visa.training import input_pipeline
from visa_jax.data.clips import Clips
from visa_jax.data.inspection import usable_clips, usual_width
from visa_jax.data.labels import Detection
from visa_jax.data.query import Query, shared_sources
from visa_jax.data.records import stored_clips
from visa_jax.data.training_labels import read_training_labels
from visa_jax.frontend.pipeline import Frontend

_log = logging.getLogger(__name__)


class Split(NamedTuple):
    clips: Clips  # The usable ones.
    queries: list[Query]  # All, so that scores keep their denominator.
    labels: Mapping[int, list[Detection]] = {}  # Of the training clips, by index, for the probe.


def load_splits(data: Mapping[str, Any], frontend: Frontend) -> tuple[dict[str, Split], str, Findings]:
    """Prepares the data if need be, and reads every clip.

    Args:
        data: A config's `data`.
        frontend: Its roles and vectors are part of the data's identity.

    Returns:
        The splits by name, a fingerprint of the data, and its problems, which the caller must raise.
    """
    findings, splits, identity = Findings(), {}, ""
    with findings.fatal.collect():
        data = _without_absent(data)
        named = {name: file for name, file in data["splits"].items() if file}
        builder = input_pipeline.config_builder(data, splits=named, problems=findings.fatal)
        stored = {
            name: stored_clips(input_pipeline.prepared_source(builder, name, data["beam"]), clip_files)
            for name, clip_files in builder.files.items()
        }
        if data["holdout"] and "train" in stored:
            stored |= _held_out(stored["train"], data["holdout"])
        width = usual_width(next(iter(stored.values()))) if stored else 0
        for name, clips in stored.items():
            usable = usable_clips(clips, name, width, frontend.parses_english, findings)
            queries = [query for index in range(len(clips)) for query in clips[index].queries]
            splits[name] = Split(clips.subset(usable), queries)
        _check_training(splits, findings)
        roles = frontend.role_file and files.read_text(frontend.role_file)
        glove = frontend.sample_vector if frontend.config.vectors == "glove" else None
        identity = files.fingerprint(builder.identity, roles, glove)
        if data["labels"] and "train" in splits:
            path, names = (name and Path(data["root"], name) for name in (data["labels"], data["action_names"]))
            labels = read_training_labels(path, names, splits["train"].clips, findings.fatal)
            splits["train"], identity = splits["train"]._replace(labels=labels), files.fingerprint(identity, labels)
    return splits, identity, findings


def _without_absent(data: Mapping[str, Any]) -> dict[str, Any]:
    """Empties each setting that names an optional file which the root lacks."""
    if data["optional"]:
        with buckets.synchronized(data["root"]):
            absent = [name for name in data["optional"] if not Path(data["root"], name).exists()]
        if absent and Path(data["root"]).is_dir():
            _log.info("Going on without %s, which %s does not hold.", ", ".join(absent), data["root"])
    else:
        absent = []

    def emptied(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: "" if value in absent else value for name, value in settings.items()}

    return emptied(data) | {name: emptied(data[name]) for name in ("splits", "options")}


def _held_out(whole: Clips, share: float) -> dict[str, Clips]:
    """Divides the training clips into "train" and "holdout". Clips of one video stay together."""
    sources = [whole[index].queries[0].source for index in range(len(whole))]
    order = sorted(set(sources), key=lambda source: (zlib.crc32(source.encode()), source))
    if len(order) < 2:
        raise InputError("config.data.holdout needs at least two training videos. Set it to 0.")
    held = set(order[: min(max(round(share * len(order)), 1), len(order) - 1)])
    return {
        name: whole.subset([index for index, source in enumerate(sources) if (source in held) == wanted])
        for name, wanted in (("train", False), ("holdout", True))
    }


def _check_training(splits: Mapping[str, Split], findings: Findings) -> None:
    if "train" not in splits:
        return
    clips, queries, _ = splits["train"]
    if not any(query.windows for index in range(len(clips)) for query in clips[index].queries):
        findings.fatal.add(["The training split has no usable video with a labelled moment. Add some."])
    training_videos = {clips[index].video for index in range(len(clips))} - {None}
    for name, split in splits.items():
        if name != "train":
            sources = set(shared_sources(queries, split.queries))
            held_out = (split.clips[index] for index in range(len(split.clips)))
            same_file = {clip.queries[0].video for clip in held_out if clip.video in training_videos}
            rows = [q.where for q in split.queries if q.video in same_file or sources.intersection(tails(q.source))]
            notes = about_rows(rows, "query is about a training video", "queries are about training videos")
            findings.notes += [f"{name}: {note}" for note in notes]
