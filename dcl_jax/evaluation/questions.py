"""Answers a file of questions, and scores the answers and the concepts where labels exist."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from dcl_jax.data.inspection import VideoFiles, find_files, inspect
from dcl_jax.data.layout import numbered
from dcl_jax.data.parsed_programs import read_parsed_programs, with_parsed_programs
from dcl_jax.data.question_files import read_questions
from dcl_jax.data.questions import VideoQuestions, parse_questions, unanswered_notes
from dcl_jax.data.scenes import find_scene_files
from dcl_jax.data.submissions import write_submission
from dcl_jax.encoded import EncodedVideo
from dcl_jax.evaluation.mistakes import question_mistakes
from dcl_jax.evaluation.priors import with_clevrer_priors
from dcl_jax.evaluation.scoring import score
from dcl_jax.model import Model
from dcl_jax.reports.printing import result_sections
from dcl_visa.errors import InputError
from dcl_visa.io.cache import on_threads
from dcl_visa.io.catalog import video_catalog, walk
from dcl_visa.io.files import PathLike, check_target
from dcl_visa.io.problems import Findings, Problems, with_rows
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.mistakes import evaluation_report
from dcl_visa.reports.page import check_report

_log = logging.getLogger(__name__)


def evaluate(
    model: Model,
    questions: PathLike,
    *,
    videos: PathLike | None = None,
    scenes: PathLike | None = None,
    annotations: PathLike | None = None,
    proposals: PathLike | None = None,
    predictions: PathLike | None = None,
    stored_programs: bool = False,
    programs: Sequence[PathLike] = (),
    one_right_choice: bool = False,
    clevrer_priors: bool = False,
    fps: float = FOLDER_FPS,
    skip_bad: bool = False,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Answers a file of questions.

    Args:
        model: A trained model.
        questions: CLEVRER's JSON, or a table: CSV or .xlsx. It needs no answers or programs.
        videos: The folder of the videos.
        scenes: A folder of scene files, in the videos' place.
        annotations: Scene files to score the concepts against. By default, the folder of that name beside the videos.
        proposals: A folder of CLEVRER's proposals, in the detector's place.
        predictions: A file to write the answers to, in CLEVRER's submission format.
        stored_programs: Runs the file's programs, and parses nothing.
        programs: NS-DR's files of parsed programs. They take the parser's place for the questions that they have.
        one_right_choice: Marks a predictive question's likeliest choice correct, and no other.
        clevrer_priors: Assumes what holds in that benchmark: what moves was aimed, no pair collides twice, and an
            offered collision often happens. The results list the settings under `clevrer_priors`.
        fps: The rate of a folder of frames.
        skip_bad: Goes on past a missing, damaged or refused video, and counts its questions as wrongly answered.
        report: An HTML file to write the tables and the errors to.

    Returns:
        The accuracies on the `questions` (table 1) and on the `concepts` (table 2), where labels exist.
    """
    if (videos is None) == (scenes is None):
        raise InputError("Give either a folder of videos or a folder of scenes.")
    if scenes is not None and (annotations or proposals):
        raise InputError("Given scenes have no pixels, so they take no annotations or proposals. Leave those out.")
    programs = [programs] if isinstance(programs, str | os.PathLike) else programs
    model, assumed = with_clevrer_priors(model) if clevrer_priors else (model, None)
    findings, given = Findings(), {}
    inputs: dict[int, Any] = {}
    asked = read_questions(questions, model.vocabulary, findings.fatal)
    with findings.fatal.collect():
        if stored_programs and asked and not any(q.program for video in asked for q in video.questions):
            raise InputError(f"{questions} stores no programs. Let the parser read its questions.")
        found = (
            _video_files(asked, videos, annotations, proposals) if videos is not None else _scene_files(asked, scenes)
        )
        paths = [questions, *programs, *(path for files in found for path in files if isinstance(path, Path))]
        check_report(report, [*paths, predictions])
        if predictions is not None:
            check_target(predictions, paths)
        given = read_parsed_programs(programs, asked)
        checked = on_threads(lambda files: _problems(model, files, fps), found, "checking")
        for video, files, problems in zip(asked, found, checked, strict=True):
            findings.skippable.add(with_rows(problems, (question.where for question in video.questions)))
            inputs |= {} if problems else {video.scene_index: files}
    if any(question.is_answered for video in asked for question in video.questions):  # A test split has no answers.
        findings.notes += unanswered_notes(asked)
    findings.report(skip_bad, "--skip-bad")

    def encoded() -> Iterator[tuple[int, EncodedVideo]]:
        refused = Findings()
        for index, files in tqdm(inputs.items(), "encoding", mininterval=1):
            with refused.skippable.collect():
                yield index, model.encode(files.video or files.annotation, proposals=files.proposals, fps=fps)
        refused.report(skip_bad, "--skip-bad")

    parsed = with_parsed_programs(asked if stored_programs else parse_questions(model.parser, asked), given)
    labels = {index: files.annotation for index, files in inputs.items() if files.video}
    scored = score(model, parsed, encoded(), labels, one_right_choice, skip_bad)
    if assumed:
        scored.results["clevrer_priors"] = assumed
    if predictions is not None:
        write_submission(predictions, asked, scored.predictions)
    if report is not None:
        sections, mistakes = result_sections(scored.results), list(question_mistakes(parsed, scored))
        evaluation_report("DCL: answers", questions, scored.results, sections, mistakes).save(report)
    return scored.results


def _problems(model: Model, files: VideoFiles, fps: float) -> list[str]:
    problems = Problems()
    problems.add(inspect(files, model.vocabulary, model.config.perception.max_seconds, fps)[0])
    if files.video and not problems.found:
        with problems.collect():
            model.screen(files.video, fps)
    return problems.found


def _scene_files(asked: Sequence[VideoQuestions], folder: Any) -> list[VideoFiles]:
    found = find_scene_files(folder)
    return [
        VideoFiles(None, annotation=found[video.scene_index])
        if video.scene_index in found
        else VideoFiles(None, problems=(f"{folder} has no scene file for {video.video_filename}. Add it.",))
        for video in asked
    ]


def _video_files(
    asked: Sequence[VideoQuestions], videos: PathLike, annotations: PathLike | None, proposals: PathLike | None
) -> list[VideoFiles]:
    catalog = video_catalog(videos)
    labels = _find_annotations(videos) if annotations is None else find_scene_files(annotations)
    boxes = {} if proposals is None else numbered(walk(proposals), "proposal")
    found = []
    for video, files in zip(asked, find_files(asked, catalog, []), strict=True):
        if proposals is not None and video.scene_index not in boxes:
            files = files._replace(
                problems=(*files.problems, f"{proposals} has no proposals for {video.video_filename}. Add them.")
            )
        found.append(files._replace(proposals=boxes.get(video.scene_index), annotation=labels.get(video.scene_index)))
    return found


def _find_annotations(videos: PathLike) -> Mapping[int, Path]:
    """CLEVRER keeps `annotations` beside `videos`, which may be split further."""
    folder = Path(videos).absolute()
    root = next((parent.parent for parent in folder.parents[:2] if parent.name == "videos"), folder.parent)
    place = root / "annotations" if (root / "annotations").is_dir() else folder
    if found := numbered(walk(place), "annotation"):
        _log.info("Concepts are scored against the annotations in %s.", place)
    return found
