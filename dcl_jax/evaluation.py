"""Answers a file of questions, and scores the answers and the concepts where labels exist."""

import contextlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from dcl_jax.answering import answer_questions
from dcl_jax.dynamics.outlook import choice_probability, outlook
from dcl_jax.dynamics.routes import UNSEEN_KINDS
from dcl_jax.formats.layout import JSON_SUFFIXES, find_numbered, walk
from dcl_jax.formats.questions import CORRECT, WRONG, VideoQuestions, read_questions
from dcl_jax.formats.scenes import find_scene_files, read_scene
from dcl_jax.formats.submissions import Key, write_submission
from dcl_jax.metrics import question_accuracies
from dcl_jax.perception.scoring import concept_accuracies
from dcl_jax.predictor import EncodedVideo, Model
from dcl_jax.scene import Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.errors import InputError
from dcl_visa.files import PathLike, check_target

_LOG = logging.getLogger(__name__)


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
    one_right_choice: bool = False,
) -> dict[str, Any]:
    """Answers from a folder of `videos` or of `scenes`, and writes CLEVRER's submission file to `predictions`.

    Concepts are scored against the scene files in `annotations`, by default the folder of that name beside the videos.
    With `one_right_choice`, a predictive question's likeliest choice is correct, and no other.
    """
    if videos is not None and scenes is not None:
        raise InputError("Give either a folder of videos or a folder of scenes.")
    if scenes is not None and (annotations or proposals):
        raise InputError("Given scenes have no pixels, so they take no annotations or proposals. Leave those out.")
    asked = read_questions(questions)
    if stored_programs and not any(question.program for video in asked for question in video.questions):
        raise InputError(f"{questions} stores no programs. Let the parser read its questions.")
    labels: Mapping[int, Any] = {}
    boxes: Mapping[int, Any] = {}
    inputs = find_inputs(asked, videos, scenes)
    if videos is not None:
        labels = _find_annotations(videos) if annotations is None else find_scene_files(annotations)
        if proposals is not None:
            boxes = _require(find_numbered(proposals, "proposal", JSON_SUFFIXES), asked, proposals, "proposal file")
    if predictions is not None:
        check_target(predictions, [questions, *inputs.values(), *labels.values(), *boxes.values()])
    vocabulary = model.perceiver.vocabulary
    truths = {index: read_scene(labels[index], vocabulary) for index in inputs if index in labels}
    progress = tqdm(inputs.items(), "encoding", mininterval=1)
    encoded = (model.encode(path, proposals=boxes.get(index)) for index, path in progress)
    results, answers = score(model, asked, encoded, truths, stored_programs, one_right_choice)
    if predictions is not None:
        write_submission(predictions, asked, answers)
    return results


def score(
    model: Model,
    asked: Sequence[VideoQuestions],
    encoded: Iterable[EncodedVideo],
    labels: Mapping[int, Scene],
    stored_programs: bool = False,
    one_right_choice: bool = False,
) -> tuple[dict[str, Any], dict[Key, str]]:
    """Gives tables 1 and 2, and the predictions. `encoded` follows `asked`, and is read one video at a time."""
    vocabulary = model.perceiver.vocabulary
    parsed = asked if stored_programs else model.parser.parse_questions(asked)
    scenes, predicted = {}, {}
    for questions, video in zip(parsed, encoded, strict=True):
        scenes[questions.scene_index] = video.scene
        if any(question.program and question.kind in UNSEEN_KINDS for question in questions.questions):
            scene = model.dynamics(video.scene, video.name, video.footage)
            predicted[questions.scene_index] = model.dynamics.for_verdicts(scene)
    predictions, problems = answer_questions(parsed, scenes | predicted, vocabulary)
    wanted = sum(len(q.choices) + (q.kind == "descriptive") for video in asked for q in video.questions)
    results: dict[str, Any] = {
        "videos": len(asked),
        "questions": question_accuracies(asked, predictions),
        "unparsed": wanted - len(predictions),
        "unclear_referents": len(problems),
        "dynamics": model.dynamics.config.route,
        "splice": model.dynamics.config.splices,
    }
    if one_right_choice:
        for questions in parsed:
            if questions.scene_index in predicted:
                predictions |= _likeliest_choices(questions, predicted[questions.scene_index], vocabulary)
        results["one_right_choice"] = question_accuracies(asked, predictions).get("predictive")
    if labels:
        results["concepts"] = concept_accuracies(((scenes[index], labels[index]) for index in labels), vocabulary)
    return results, predictions


def _likeliest_choices(video: VideoQuestions, scene: Scene, vocabulary: Vocabulary) -> dict[Key, str]:
    """A choice that cannot be judged is less likely than any other. If none can, the verdicts stand."""
    verdicts = {}
    for question in video.questions:
        chances: dict[tuple[str, ...], float] = {}
        for choice in question.choices:
            if question.kind == "predictive" and question.program and choice.program:
                with contextlib.suppress(InputError):
                    view = outlook(scene, question.program, vocabulary, "")
                    chances[choice.program] = choice_probability(view, choice.text, choice.program, vocabulary, "")
        if chances:
            best = max(chances, key=chances.__getitem__)
            for choice in question.choices:
                key = Key(video.scene_index, question.question_id, choice.choice_id)
                verdicts[key] = CORRECT if choice.program == best else WRONG
    return verdicts


def find_inputs(asked: Sequence[VideoQuestions], videos: PathLike | None, scenes: PathLike | None) -> dict[int, Path]:
    """Each video's file, in the order asked."""
    if scenes is not None:
        return _require(find_scene_files(scenes), asked, scenes, "scene file")
    if videos is not None:
        return _require(_find_videos(videos, asked), asked, videos, "video")
    raise InputError("Give either a folder of videos or a folder of scenes.")


def _find_videos(folder: PathLike, asked: Sequence[VideoQuestions]) -> dict[int, Path]:
    """Each video by its file name at any depth, or else a folder of frames with that name less its suffix."""
    by_name: dict[str, list[Path]] = {}
    for path in walk(folder):
        by_name.setdefault(path.name, []).append(path)
    found = {}
    for video in asked:
        name = Path(video.video_filename)
        paths = by_name.get(name.name) or by_name.get(name.stem, [])
        if len(paths) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} have the same name. Give a folder with just one of them.")
        if paths:
            found[video.scene_index] = paths[0]
    return found


def _find_annotations(videos: PathLike) -> Mapping[int, Path]:
    """CLEVRER keeps `annotations` beside `videos`, which may be split further."""
    folder = Path(videos).absolute()
    root = folder.parents[1] if folder.parent.name == "videos" else folder.parent
    place = root / "annotations" if (root / "annotations").is_dir() else folder
    if found := find_numbered(place, "annotation", JSON_SUFFIXES):
        _LOG.info("Concepts are scored against the annotations in %s.", place)
    return found


def _require(found: Mapping[int, Any], asked: Sequence[VideoQuestions], folder: PathLike, what: str) -> dict[int, Any]:
    if missing := [video.video_filename for video in asked if video.scene_index not in found]:
        names = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
        raise InputError(f"{folder} has no {what} for {names}. Add them, or remove their questions.")
    return {video.scene_index: found[video.scene_index] for video in asked}
