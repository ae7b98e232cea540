"""Answers parsed questions on encoded videos, and scores the answers and the concepts."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dcl_jax.asking import names_a_collision
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import CORRECT, WRONG, Key, Question, VideoQuestions, complete_programs, places_of
from dcl_jax.data.scenes import read_scene
from dcl_jax.encoded import EncodedVideo
from dcl_jax.evaluation.accuracies import descriptive_accuracies, question_accuracies
from dcl_jax.evaluation.perception import ConceptCounts, aligned, concept_table, count_concepts
from dcl_jax.model import Model
from dcl_jax.parser.roles import DESCRIPTIVE
from dcl_jax.programs.answer import MAX_LENGTH, Answer, answer_scenes
from dcl_jax.programs.compiler import compiles
from dcl_jax.programs.language import NO_ANSWER, needs_dynamics
from dcl_jax.programs.tables import Thresholds
from dcl_jax.scene import Scene
from dcl_visa.io.problems import about_rows, skipping

_log = logging.getLogger(__name__)


class Scored(NamedTuple):
    results: dict[str, Any]  # Tables 1 and 2.
    predictions: dict[Key, str]
    problems: dict[Key, str]  # With absent or ambiguous referents.
    encoded: set[int]  # The videos that were not skipped.


class _Share(NamedTuple):
    """What one host made of its videos. All of it is JSON."""

    videos: list[int]
    wanted: int  # Answers.
    problems: list[tuple[Key, str]]
    predictions: list[tuple[Key, str]]
    likeliest_choices: list[tuple[Key, str]]
    concepts: ConceptCounts | None


def score(
    model: Model,
    parsed: Sequence[VideoQuestions],
    encoded: Iterable[tuple[int, EncodedVideo]],
    labels: Mapping[int, Path | None],
    one_right_choice: bool = False,
    skip_bad: bool = False,
    pool: Callable[[Callable[[], Any]], list[Any]] = lambda work: [work()],
) -> Scored:
    """Answers the questions, and gives tables 1 and 2.

    Args:
        model: Predicts the unseen events.
        parsed: Every video's questions, with their programs.
        encoded: Videos by their scene index. It is read one at a time, and may lack some.
        labels: Each video's annotation file, to score the concepts against.
        one_right_choice: Marks a predictive question's likeliest choice correct, and no other.
        skip_bad: Goes on past a video that the dynamics refuse.
        pool: With `hosts.together`, each host gives a share of the videos, and gets the results of all.

    Returns:
        The results, and each prediction.
    """
    shares = [_Share(*part) for part in pool(lambda: _score_share(model, parsed, encoded, labels, skip_bad))]
    predictions = {Key(*key): text for share in shares for key, text in share.predictions}
    problems = {Key(*key): text for share in shares for key, text in share.problems}
    seen = {index for share in shares for index in share.videos}
    results: dict[str, Any] = {
        "videos": len(parsed),
        "skipped_videos": len(parsed) - len(seen),
        "questions": question_accuracies(parsed, predictions),
        "descriptive": descriptive_accuracies(parsed, predictions),
        "unparsed": sum(share.wanted for share in shares) - len(predictions),
        "unclear_referents": len(problems),
        "dynamics": model.dynamics.config.route,
        "splice": model.dynamics.config.splices,
    }
    if one_right_choice:
        predictions |= {Key(*key): text for share in shares for key, text in share.likeliest_choices}
        results["one_right_choice"] = question_accuracies(parsed, predictions).get("predictive")
    if concepts := [share.concepts for share in shares if share.concepts]:
        results["concepts"] = concept_table(concepts)
    places = {key: row for video in parsed if video.scene_index in seen for key, row in places_of(video).items()}
    unparsed = [row for key, row in places.items() if key not in predictions]
    unclear = [row for key, row in places.items() if key in problems]
    for rows, fault in ((unparsed, "had no program"), (unclear, "named something absent or ambiguous")):
        for note in about_rows(rows, f"question or choice {fault}", f"questions or choices {fault}"):
            _log.warning("%s", note)
    return Scored(results, predictions, problems, seen)


def _score_share(
    model: Model,
    parsed: Sequence[VideoQuestions],
    encoded: Iterable[tuple[int, EncodedVideo]],
    labels: Mapping[int, Path | None],
    skip_bad: bool,
) -> _Share:
    vocabulary = model.vocabulary
    asked = {video.scene_index: _runnable(video, vocabulary) for video in parsed}
    scenes, predicted, source_frames = {}, {}, {}
    for index, video in encoded:
        scenes[index], source_frames[index] = video.with_geometry(video.scene), video.source_frames
        if any(needs_dynamics(question.program or ()) for question in asked[index].questions):
            with skipping(skip_bad):
                predicted[index] = video.with_geometry(model.predicted_scene(video))
            if index not in predicted:
                asked[index] = _observed_only(asked[index])
    answers = answer_questions(asked.values(), scenes | predicted, vocabulary, model.thresholds)
    labelled = {index: path for index, path in labels.items() if path and index in scenes}
    pairs = (
        (scenes[index], aligned(read_scene(path, vocabulary), source_frames[index])) for index, path in labelled.items()
    )
    return _Share(
        videos=list(scenes),
        wanted=sum(len(q.choices) + (q.kind == DESCRIPTIVE) for index in scenes for q in asked[index].questions),
        problems=[(key, answer.problem) for key, answer in answers.items() if answer.problem],
        predictions=[(key, prediction(key, answer)) for key, answer in answers.items()],
        likeliest_choices=[row for index in predicted for row in _likeliest_choices(asked[index], answers, vocabulary)],
        concepts=count_concepts(pairs, vocabulary) if labelled else None,
    )


def _observed_only(video: VideoQuestions) -> VideoQuestions:
    questions = (replace(q, program=None) if needs_dynamics(q.program or ()) else q for q in video.questions)
    return replace(video, questions=tuple(questions))


def _runnable(video: VideoQuestions, vocabulary: Vocabulary) -> VideoQuestions:
    """Another parser's program may be ill-formed. Its question then goes unanswered, as in NS-DR."""

    def kept(program: tuple[str, ...] | None, rest: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return program if program and rest is not None and compiles(program + rest, vocabulary, MAX_LENGTH) else None

    def checked(question: Question) -> Question:
        if question.kind == DESCRIPTIVE:
            return replace(question, program=kept(question.program, ()))
        choices = (replace(c, program=kept(c.program, question.program)) for c in question.choices)
        return replace(question, choices=tuple(choices))

    return replace(video, questions=tuple(map(checked, video.questions)))


def _likeliest_choices(
    video: VideoQuestions, answers: Mapping[Key, Answer], vocabulary: Vocabulary
) -> Iterator[tuple[Key, str]]:
    """A choice that cannot be judged is less likely than any other. If none can, the verdicts stand."""
    for question in filter(lambda question: question.kind == "predictive", video.questions):
        choices = {Key(video.scene_index, question.question_id, c.choice_id): c.program for c in question.choices}
        chances = {
            program: answers[key].probability
            for key, program in choices.items()
            if program and key in answers and not answers[key].problem and names_a_collision(program, vocabulary)
        }
        if chances:
            best = max(chances, key=chances.__getitem__)
            yield from ((key, CORRECT if program == best else WRONG) for key, program in choices.items())


def answer_questions(
    videos: Iterable[VideoQuestions], scenes: Mapping[int, Scene], vocabulary: Vocabulary, thresholds: Thresholds
) -> dict[Key, Answer]:
    """Answers every question and choice that has a program, and whose video has a scene."""
    programs = {video.scene_index: complete_programs(video) for video in videos if video.scene_index in scenes}
    work = [(scenes[index], list(keyed.values())) for index, keyed in programs.items()]
    answers = itertools.chain.from_iterable(answer_scenes(work, vocabulary, thresholds, "answering"))
    return dict(zip(itertools.chain.from_iterable(programs.values()), answers, strict=True))


def prediction(key: Key, answer: Answer) -> str:
    """As CLEVRER's labels spell it."""
    return answer.text if key.choice_id is None else {"yes": CORRECT, "no": WRONG}.get(answer.text, NO_ANSWER)
