"""Prepares a config's data set and reads it through, so that all its problems are named before training starts."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dcl_jax.data.parsed_programs import read_parsed_programs
from dcl_jax.data.question_files import parse_video_questions
from dcl_jax.data.questions import Choice, Question, VideoQuestions, complete_programs
from dcl_jax.parser.grammar import CHOICE, QUESTION
from dcl_jax.parser.parser import Parser
from dcl_jax.parser.text import normalise
from dcl_jax.programs.language import Language
from dcl_jax.training.plan import Plan
from dcl_jax.training.split import Split
from dcl_visa.errors import InputError
from dcl_visa.io.problems import Findings, Problems
from dcl_visa.training import input_pipeline

_REMEDIES = {
    "proposals": 'Add them, or take a trained detector with config.start.fixed="detector".',
    "annotation": "DCL-Oracle needs them. Add them, or drop the oracle.",
}


def check(config: ConfigDict) -> Findings:
    """Finds what would stop or spoil a training with this config, and trains nothing."""
    return load_splits(Plan.of(config))[1]


def load_splits(plan: Plan) -> tuple[dict[str, Split], Findings]:
    """Gives the splits by name, and the problems found. The splits are incomplete if any problem is fatal."""
    data, findings, splits = plan.data, Findings(), {}
    with findings.fatal.collect():
        limits = {"vocabulary": plan.vocabulary, "max_seconds": plan.model.perception.max_seconds}
        builder = input_pipeline.config_builder(data, videos=data["videos"], problems=findings.fatal, **limits)
        for name in builder.files:
            splits[name] = _load_split(plan, name, builder, findings)
    if "train" in splits:
        _check_training(plan, splits, findings)
    with findings.fatal.collect():
        plan.initial_params()
    return splits, findings


def _load_split(plan: Plan, name: str, builder: Any, findings: Findings) -> Split:
    data, files = plan.data, builder.files[name]
    records = input_pipeline.prepared_source(builder, name, data["beam"])
    needs = {
        "proposals": data["use_proposals"] or (name == "train" and "detector" not in plan.fixed),
        "annotation": name == "train" and plan.supervision.oracle,
    }
    for kind in [kind for kind in needs if needs[kind] and not any(getattr(paths, kind) for paths in files)]:
        findings.fatal.add([f"{data['root']} has no {kind} for the {name} split. {_REMEDIES[kind]}"])
        del needs[kind]

    videos, usable = [], []
    for index, paths in enumerate(files):
        record = records[index]
        videos.append(parse_video_questions(json.loads(record["questions"]), f"The {name} split"))
        lacking = [kind for kind in needs if needs[kind] and paths.video and not getattr(paths, kind)]
        problems = json.loads(record["problems"]) + [f"{paths.video} has no {kind}. Add that file." for kind in lacking]
        findings.skippable.add(problems)
        usable += [] if problems else [index]

    questions = [question for video in videos for question in video.questions]
    findings.counts[name] = {"videos": len(videos), "questions": len(questions)}
    if unanswered := sum(not _is_answered(question) for question in questions):
        findings.notes.append(f"{name}: {unanswered} of {len(questions)} questions have no answer.")
    programs = {}
    with findings.fatal.collect():
        names = filter(None, map(str.strip, data["programs"].get(name, "").split(",")))
        programs = read_parsed_programs([Path(data["root"], file) for file in names], videos)
    if plan.base and "parser" in plan.fixed:
        base = plan.base.parser
        findings.notes += _refusals(Parser(base.config, plan.vocabulary, base.words, base.params), questions)
    return Split(name, records, files, videos, usable, programs, builder.identity, data)


def _is_answered(question: Question) -> bool:
    return bool(question.answer) or any(choice.answer for choice in question.choices)


def _check_training(plan: Plan, splits: dict[str, Split], findings: Findings) -> None:
    training = splits["train"]
    questions = [question for video in training.questions for question in video.questions]
    if not any(map(_is_answered, questions)):
        findings.fatal.add(["The training split has no usable video with an answer. Add some."])
    if "parser" not in plan.fixed:
        if plan.supervision.programs == "given" and questions and not any(entry.program for entry in questions):
            remedy = 'Add some, or set config.supervision.programs="templates".'
            findings.fatal.add([f"No training question has a program, and the parser learns from them. {remedy}"])
        _check_programs(training.questions, Language(plan.vocabulary), findings.fatal)
    findings.notes += _unmentioned_concepts(plan, questions)
    trained_on = {paths.video for paths in training.all_files if paths.video}
    for name, split in splits.items():
        if name != "train" and (shared := sorted(trained_on & {paths.video for paths in split.all_files})):
            findings.notes.append(f"The {name} split shares {len(shared)} videos with training, such as {shared[0]}.")


def _unmentioned_concepts(plan: Plan, questions: Sequence[Question]) -> Iterator[str]:
    """A new concept that no answered question mentions keeps its random weights."""
    vocabulary = plan.vocabulary
    unmentioned = {*vocabulary.concepts, *vocabulary.motion_names}
    if plan.base and "concepts" in plan.inherited:
        unmentioned -= {*plan.base.encoder.vocabulary.concepts, *plan.base.encoder.vocabulary.motion_names}
    entries = itertools.chain[Question | Choice](questions, *(question.choices for question in questions))
    texts = (f"{entry.text} {entry.answer}" for entry in entries if entry.answer)
    while unmentioned and (text := next(texts, None)):
        unmentioned -= set(normalise(text, vocabulary))
    if unmentioned:
        yield f"No answer teaches these concepts, so they are not learned: {', '.join(sorted(unmentioned))}."


def _check_programs(videos: Sequence[VideoQuestions], language: Language, problems: Problems) -> None:
    places = {
        program: f"{video.video_filename}, question {key.question_id}"
        for video in videos
        for key, program in complete_programs(video).items()
    }
    for program, where in places.items():
        try:
            language.parse(program)
        except InputError as error:
            problems.add([f"{where}: {error}"])


def _refusals(parser: Parser, questions: Sequence[Question]) -> Iterator[str]:
    """A text that the parser refuses teaches nothing, and counts as wrongly answered."""
    requests = [(question.text, QUESTION) for question in questions]
    requests += [(choice.text, CHOICE) for question in questions for choice in question.choices]
    distinct = list(dict.fromkeys(requests))
    parses = parser.parse([text for text, _ in distinct], [role for _, role in distinct])
    return (parse.problem for parse in parses if parse.problem)
