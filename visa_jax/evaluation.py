"""Grounds a file of queries, and scores the moments where labels exist."""

from typing import Any

from dcl_visa.io import files
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Findings
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.page import check_report
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import Sources, read_clips
from visa_jax.data.inspection import usable_clips
from visa_jax.data.predictions import windows_of, write_predictions
from visa_jax.metrics import Rules
from visa_jax.model import Model
from visa_jax.reports.mistakes import scores_report


def evaluate(
    model: Model,
    annotations: PathLike,
    *,
    features: PathLike | None = None,
    videos: PathLike | None = None,
    detections: PathLike | None = None,
    captions: PathLike | None = None,
    durations: PathLike | None = None,
    predictions: PathLike | None = None,
    fps: float = FOLDER_FPS,
    skip_bad: bool = False,
    strict: bool = False,
    clip: bool = False,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Grounds every query, writes the moments to `predictions`, and scores them where labels exist.

    `fps` is that of the videos that are folders of frames. With `skip_bad`, a bad video's queries count as misses.
    `report` gets a page with the table and the errors.
    """
    findings, trained_on = Findings(), model.trained_on
    trained_on.check_sources(bool(features), bool(videos), bool(detections), bool(captions))
    inputs = annotations, features, detections, captions, durations, model.frontend.role_file
    check_report(report, (*inputs, predictions))
    if predictions is not None:
        files.check_target(predictions, (*inputs, model.frontend.config.vector_source))
    queries = read_annotations(annotations, durations, findings.fatal)
    with findings.fatal.noting():
        clips = read_clips(Sources(features, videos, detections, captions, findings.fatal).find(queries), fps)
        usable = usable_clips(clips, "", trained_on.feature_width, model.frontend.parses_english, findings)
    findings.notes.clear()  # The scores count the dirty labels.
    findings.settle(skip_bad, "--skip-bad")
    found = model.predict(model.frontend.watcher(clips.subset(usable), fps, trained_on.detections))
    if predictions is not None:
        write_predictions(predictions, queries, [found.get(query.qid, []) for query in queries])
    timed = [query for index in range(len(clips)) for query in clips[index].queries]
    results = model.scores(timed, found, rules := Rules(strict, clip))
    if report is not None:
        scores_report(results, annotations, timed, windows_of(found), rules).save(report)
    return results
