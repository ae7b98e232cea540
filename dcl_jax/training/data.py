"""Prepares a config's data set and reads it through, so that all its problems are named before training starts."""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dcl_jax.data.parsed_programs import read_parsed_programs
from dcl_jax.data.questions import Choice, Question, VideoQuestions, complete_programs, places_of, unanswered_notes
from dcl_jax.encoding.reading import VideoReader
from dcl_jax.parser.parser import Parser
from dcl_jax.parser.roles import CHOICE, QUESTION
from dcl_jax.parser.text import normalise
from dcl_jax.programs.language import Language
from dcl_jax.training.plan import Plan
from dcl_jax.training.split import CACHE_VERSION, Split
from dcl_visa.errors import InputError
from dcl_visa.io import buckets
from dcl_visa.io.cache import on_threads
from dcl_visa.io.files import fingerprint, read_json, write_json
from dcl_visa.io.problems import Findings, Problems, about_rows, list_rows, with_rows
from dcl_visa.training import input_pipeline

_FILES = {"proposals": "boxes or proposals", "annotation": "annotation"}
_REMEDIES = {
    "detector": "To train the detector, give boxes or proposals, and take it out of config.start.fixed.",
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
        limits = {"vocabulary": plan.vocabulary, "max_seconds": plan.model.perception.max_training_seconds}
        builder = input_pipeline.config_builder(data, videos=data["videos"], problems=findings.fatal, **limits)
        for name in builder.files:
            splits[name] = _load_split(plan, name, builder, findings)
    with findings.fatal.collect():
        plan.initial_params()  # Refuses weights that do not fit.
        if plan.base and "detector" in plan.fixed:
            splits = {name: _screened(split, plan.base.reader, findings) for name, split in splits.items()}
    if "train" in splits:
        _check_training(plan, splits, findings)
    return splits, findings


def _load_split(plan: Plan, name: str, builder: Any, findings: Findings) -> Split:
    data, files = plan.data, builder.files[name]
    records = input_pipeline.prepared_source(builder, name, data["beam"])
    needs = {
        "proposals": data["use_proposals"] or (name == "train" and "detector" not in plan.fixed),
        "annotation": name == "train" and plan.supervision.oracle,
    }
    for kind in [kind for kind in needs if needs[kind] and not any(getattr(paths, kind) for paths in files)]:
        findings.fatal.add([f"{data['root']} has no {_FILES[kind]} for the {name} split. {_REMEDIES[kind]}"])
        del needs[kind]

    videos, usable = builder.questions[name], []
    for index, paths in enumerate(files):
        record = records[index]
        lacking = [kind for kind in needs if needs[kind] and paths.video and not getattr(paths, kind)]
        problems = json.loads(record["problems"]) + [
            f"{paths.video} has no {_FILES[kind]}. Add that file." for kind in lacking
        ]
        findings.skippable.add(with_rows(problems, (question.where for question in videos[index].questions)))
        usable += [] if problems else [index]

    questions = [question for video in videos for question in video.questions]
    findings.counts[name] = {"videos": len(videos), "questions": len(questions)}
    findings.notes += [f"{name}: {note}" for note in unanswered_notes(videos)]
    programs = {}
    with findings.fatal.collect():
        names = filter(None, map(str.strip, data["programs"].get(name, "").split(",")))
        programs = read_parsed_programs([Path(data["root"], file) for file in names], videos)
    if plan.trained_parser:
        findings.notes += _refusals(plan.trained_parser, questions)
    return Split(name, records, files, videos, usable, programs, builder.identity, data)


def _screened(split: Split, reader: VideoReader, findings: Findings) -> Split:
    """The split without the videos that the model with the fixed detector refuses, which count as damaged."""
    key = CACHE_VERSION, split.identity, split.name, list(split.usable), reader.encoder.config, reader.encoder.params
    # Not `Split.cached`, at which all hosts must meet: here the lead is ahead of the others.
    path = epath.Path(buckets.local(split.data["cache"]), "screened", f"{fingerprint(*key, reader.domains)}.json")

    def cause_of(index: int) -> str | None:
        try:
            return reader.cause(split.picture(index, reader.encoder))
        except InputError:
            return "it shows more objects or events than a scene may hold"

    if not path.exists():
        causes = on_threads(cause_of, range(len(split)), "screening")
        write_json(path, list(causes))
    usable = []
    for position, cause in enumerate(read_json(path)):
        if cause:
            problem = f"{reader.problem(split.files(position).video, cause)} {_REMEDIES['detector']}"
            findings.skippable.add(
                with_rows([problem], (question.where for question in split.questions[position].questions))
            )
        else:
            usable.append(split.usable[position])
    return dataclasses.replace(split, usable=usable)


def _check_training(plan: Plan, splits: dict[str, Split], findings: Findings) -> None:
    training = splits["train"]
    questions = [question for video in training.questions for question in video.questions]
    if not any(question.is_answered for question in questions):
        findings.fatal.add(["The training split has no usable video with an answer. Add some."])
    if not plan.trained_parser:
        if plan.supervision.programs == "given" and questions and not any(entry.program for entry in questions):
            remedy = 'Add some, or set config.supervision.programs="templates".'
            findings.fatal.add([f"No training question has a program, and the parser learns from them. {remedy}"])
        _check_programs(training.questions, Language(plan.vocabulary), findings.fatal)
    findings.notes += _unmentioned_concepts(plan, questions)
    trained_on = {paths.video for paths in training.all_files if paths.video}
    for name, split in splits.items():
        if name != "train":
            pairs = zip(split.all_questions, split.all_files, strict=True)
            rows = [
                question.where for video, paths in pairs if paths.video in trained_on for question in video.questions
            ]
            notes = about_rows(rows, "question is about a training video", "questions are about training videos")
            findings.notes += [f"{name}: {note}" for note in notes]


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
    places: dict[tuple[str, ...], list[str]] = {}
    for video in videos:
        row_of = places_of(video)
        for key, program in complete_programs(video).items():
            places.setdefault(program, []).append(row_of[key])
    for program, rows in places.items():
        try:
            language.parse(program)
        except InputError as error:
            problems.add([f"{list_rows(rows)}: {error}"])


def _refusals(parser: Parser, questions: Sequence[Question]) -> Iterator[str]:
    """A text that the parser refuses teaches nothing, and counts as wrongly answered."""
    places: dict[tuple[str, str], list[str]] = {}
    for question in questions:
        places.setdefault((question.text, QUESTION), []).append(question.where)
        for choice in question.choices:
            places.setdefault((choice.text, CHOICE), []).append(choice.where)
    parses = parser.parse([text for text, _ in places], [role for _, role in places])
    pairs = zip(places.values(), parses, strict=True)
    return (f"{list_rows(rows)}: {parse.problem}" for rows, parse in pairs if parse.problem)
