"""Scores against a file of labelled queries: a model's moments (`evaluate`), or a file of predictions (`score`)."""

from typing import TYPE_CHECKING, Any

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Findings, counted, list_rows
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.page import check_report
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import Sources, read_clips
from visa_jax.data.inspection import usable_clips
from visa_jax.data.predictions import read_predictions, windows_of, write_predictions
from visa_jax.data.query import Query
from visa_jax.metrics import Rules, constant_interval, constant_scores, score_moments, score_notes
from visa_jax.reports.mistakes import scores_report

if TYPE_CHECKING:  # `score` need not wait for JAX.
    from visa_jax.model import Model


def evaluate(
    model: "Model",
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
    clip: bool = True,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Grounds every query of a file, and scores the moments where labels exist.

    Args:
        model: From `load`. The packaged one reads videos, and any other what it was trained on.
        annotations: The queries, with or without their moments.
        features: A folder of VIDEO.npy or VIDEO.npz, or an HDF5 file.
        videos: A folder that holds the videos, at any depth or in zips.
        detections: JSON lines of object and action labels.
        captions: JSON lines of captions, in place of features and detections.
        durations: A table of the videos' lengths, if the annotations lack them.
        predictions: Where to write the ranked moments, as JSON lines.
        fps: The frame rate of videos that are folders of frames.
        skip_bad: Go on past missing or damaged videos, and count their queries as misses.
        strict: A hit needs an IoU above the threshold, and not merely equal to it.
        clip: Cut the labels to the video's duration.
        report: Where to write an HTML page with the scores and the errors.

    Returns:
        The scores, as `score` gives them. `constant` has those of the training set's best constant interval.
    """
    findings, metadata = Findings(), model.metadata
    metadata.check_sources(bool(features), bool(videos), bool(detections), bool(captions))
    inputs = annotations, features, detections, captions, durations, model.frontend.role_file
    check_report(report, (*inputs, predictions))
    if predictions is not None:
        files.check_target(predictions, (*inputs, model.frontend.config.vector_source))
    queries = read_annotations(annotations, durations, findings.fatal)
    detections = detections if metadata.detections else None
    with findings.fatal.collect():
        clips = read_clips(Sources(features, videos, detections, captions, findings.fatal).find(queries), fps)
        usable = usable_clips(clips, "", metadata.feature_width, model.frontend.parses_english, findings)
    findings.notes.clear()  # The scores name the dirty labels.
    findings.report(skip_bad, "--skip-bad")
    metadata.check_encoder(model.frontend)
    answers = model.predict(model.frontend.extractor(clips.subset(usable), fps, metadata.detections))
    if predictions is not None:
        write_predictions(predictions, queries, answers)
    timed = [query for index in range(len(clips)) for query in clips[index].queries]  # With their videos' durations.
    results = model.scores(timed, answers, rules := Rules(strict, clip))
    if report is not None:
        scores_report(results, annotations, timed, windows_of(answers), rules).save(report)
    return results


def score(
    annotations: PathLike,
    predictions: PathLike,
    *,
    strict: bool = False,
    clip: bool | None = None,
    training: PathLike | None = None,
    durations: PathLike | None = None,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Scores a file of predictions, from any model.

    Args:
        annotations: The queries and their moments.
        predictions: JSON lines of ranked moments.
        strict: A hit needs an IoU above the threshold, and not merely equal to it.
        clip: Cut the labels to the video's duration: by default, where it is known. True needs every duration.
        training: Annotations whose best constant interval is scored too, under `constant`.
        durations: A table of the videos' lengths, if the annotations lack them.
        report: Where to write an HTML page with the scores and the errors.

    Returns:
        In percent: `miou`, the first moment's mean IoU, and recalls such as `r5@0.7`, the queries for which one of the
        first five moments has an IoU of 0.7. Also the `count` of labelled queries, the numbers of `unanswered` and
        `unlabelled` ones and of `dirty_labels`, `notes` that name their rows, the `rule` for a hit, and
        `by_composition` where the file has types.
    """
    check_report(report, (annotations, predictions, training, durations))
    queries = _read_labelled(annotations, durations, needs_durations=clip or training is not None)
    rules = Rules(strict, any(query.duration for query in queries) if clip is None else clip)
    ranked = read_predictions(predictions, queries)
    results = score_moments(queries, ranked, rules) | {"notes": score_notes(queries, ranked)}
    if clip is None and (untimed := list(dict.fromkeys(query.video for query in queries if not query.duration))):
        videos = counted(len(untimed), f"video, {untimed[0]}, has", f"videos, such as {untimed[0]}, have")
        results["notes"].append(f"{videos} no duration to cut the labels to. Give --durations.")
    if training is not None:
        interval = constant_interval(_read_labelled(training, durations, needs_durations=True))
        results["constant"] = constant_scores(queries, interval, rules)
    if report is not None:
        scores_report(results, annotations, queries, ranked, rules).save(report)
    return results


def _read_labelled(path: PathLike, durations: PathLike | None, needs_durations: bool) -> list[Query]:
    queries = read_annotations(path, durations)
    if needs_durations and (untimed := [query for query in queries if not query.duration]):
        cause = f"{path} lacks the duration of {untimed[0].video}, which this score needs"
        raise InputError(f"{cause}. Give --durations for {list_rows(query.where for query in untimed)}.")
    if not any(query.windows for query in queries):
        raise InputError(
            f"{path} labels no moment. Give a file with 'timestamps', 'relevant_windows', or start and end."
        )
    return queries
