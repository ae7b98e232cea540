"""Answers parsed questions on encoded videos, and scores the answers and the concepts."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import CORRECT, WRONG, Key, Question, VideoQuestions, complete_programs
from dcl_jax.data.scenes import read_scene
from dcl_jax.dynamics.outlook import choice_probability, outlook
from dcl_jax.dynamics.routes import UNSEEN_KINDS
from dcl_jax.encoded import EncodedVideo
from dcl_jax.evaluation.accuracies import descriptive_accuracies, question_accuracies
from dcl_jax.evaluation.perception import ConceptCounts, concept_table, count_concepts
from dcl_jax.model import Model
from dcl_jax.programs.answer import MAX_LENGTH, answer_scenes
from dcl_jax.programs.compiler import compiles
from dcl_jax.programs.interpreter import NO_ANSWER
from dcl_jax.scene import Scene
from dcl_visa.errors import InputError
from dcl_visa.io.problems import skipping


class Scored(NamedTuple):
    results: dict[str, Any]  # Tables 1 and 2.
    predictions: dict[Key, str]
    problems: dict[Key, str]  # With absent or ambiguous referents.
    encoded: set[int]  # The videos that were not skipped.


class _Tally(NamedTuple):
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
    """`encoded` is read one video at a time, and may lack some.

    With `hosts.together` as the `pool`, each host gives its own share of the videos, and gets the results of all.
    """
    tallies = [_Tally(*own) for own in pool(lambda: _tally(model, parsed, encoded, labels, one_right_choice, skip_bad))]
    predictions = {Key(*key): text for tally in tallies for key, text in tally.predictions}
    problems = {Key(*key): text for tally in tallies for key, text in tally.problems}
    seen = {index for tally in tallies for index in tally.videos}
    results: dict[str, Any] = {
        "videos": len(parsed),
        "skipped_videos": len(parsed) - len(seen),
        "questions": question_accuracies(parsed, predictions),
        "descriptive": descriptive_accuracies(parsed, predictions),
        "unparsed": sum(tally.wanted for tally in tallies) - len(predictions),
        "unclear_referents": len(problems),
        "dynamics": model.dynamics.config.route,
        "splice": model.dynamics.config.splices,
    }
    if one_right_choice:
        predictions |= {Key(*key): text for tally in tallies for key, text in tally.likeliest_choices}
        results["one_right_choice"] = question_accuracies(parsed, predictions).get("predictive")
    if concepts := [tally.concepts for tally in tallies if tally.concepts]:
        results["concepts"] = concept_table(concepts)
    return Scored(results, predictions, problems, seen)


def _tally(
    model: Model,
    parsed: Sequence[VideoQuestions],
    encoded: Iterable[tuple[int, EncodedVideo]],
    labels: Mapping[int, Path | None],
    one_right_choice: bool,
    skip_bad: bool,
) -> _Tally:
    vocabulary = model.encoder.vocabulary
    asked = {video.scene_index: _runnable(video, vocabulary) for video in parsed}
    scenes, predicted = {}, {}
    for index, video in encoded:
        scenes[index] = video.scene
        if any(question.program and question.kind in UNSEEN_KINDS for question in asked[index].questions):
            with skipping(skip_bad):
                questions, asked[index] = asked[index], _observed_only(asked[index])
                predicted[index] = model.dynamics.for_verdicts(
                    model.dynamics(video.scene, video.name, video.trajectories)
                )
                asked[index] = questions
    predictions, problems = answer_questions(list(asked.values()), scenes | predicted, vocabulary)
    wanted = sum(len(q.choices) + (q.kind == "descriptive") for index in scenes for q in asked[index].questions)
    likeliest: dict[Key, str] = {}
    for index, scene in predicted.items() if one_right_choice else ():
        likeliest |= _likeliest_choices(asked[index], scene, vocabulary)
    labelled = {index: path for index, path in labels.items() if path and index in scenes}
    pairs = ((scenes[index], read_scene(path, vocabulary)) for index, path in labelled.items())
    concepts = count_concepts(pairs, vocabulary) if labelled else None
    return _Tally(list(scenes), wanted, [*problems.items()], [*predictions.items()], [*likeliest.items()], concepts)


def _observed_only(video: VideoQuestions) -> VideoQuestions:
    questions = (replace(own, program=None) if own.kind in UNSEEN_KINDS else own for own in video.questions)
    return replace(video, questions=tuple(questions))


def _runnable(video: VideoQuestions, vocabulary: Vocabulary) -> VideoQuestions:
    """Another parser's program may be ill-formed. Its question then goes unanswered, as in NS-DR."""

    def kept(program: tuple[str, ...] | None, rest: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return program if program and rest is not None and compiles(program + rest, vocabulary, MAX_LENGTH) else None

    def checked(question: Question) -> Question:
        if question.kind == "descriptive":
            return replace(question, program=kept(question.program, ()))
        choices = (replace(own, program=kept(own.program, question.program)) for own in question.choices)
        return replace(question, choices=tuple(choices))

    return replace(video, questions=tuple(map(checked, video.questions)))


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


def answer_questions(
    videos: Sequence[VideoQuestions], scenes: Mapping[int, Scene], vocabulary: Vocabulary
) -> tuple[dict[Key, str], dict[Key, str]]:
    """The predictions, and the problems with referents, for all that has a program and whose video has a scene."""
    videos = [video for video in videos if video.scene_index in scenes]
    programs = [complete_programs(video) for video in videos]
    work = [(scenes[video.scene_index], list(own.values())) for video, own in zip(videos, programs, strict=True)]
    predictions, problems = {}, {}
    for own, answers in zip(programs, answer_scenes(work, vocabulary, "Answering"), strict=True):
        for key, answer in zip(own, answers, strict=True):
            is_choice = key.choice_id is not None
            predictions[key] = {"yes": CORRECT, "no": WRONG}.get(answer.text, NO_ANSWER) if is_choice else answer.text
            if answer.problem:
                problems[key] = answer.problem
    return predictions, problems
