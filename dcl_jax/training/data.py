"""A config's data set: prepared, read through, and with all its problems named."""

import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dcl_jax.data.inspection import VideoFiles
from dcl_jax.data.parsed_programs import read_parsed_programs
from dcl_jax.data.questions import Choice, Question, VideoQuestions, complete_programs, parse_video_questions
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
    return load_splits(Plan.of(config))[1]


def load_splits(plan: Plan) -> tuple[dict[str, Split], Findings]:
    data, findings, splits = plan.data, Findings(), {}
    with findings.fatal.noting():
        limits = {"vocabulary": plan.vocabulary, "max_seconds": plan.model.perception.max_seconds}
        builder = input_pipeline.config_builder(data, videos=data["videos"], problems=findings.fatal, **limits)
        for name, own in builder.files.items():
            splits[name] = _split(plan, name, builder, own, findings)
    if "train" in splits:
        _check_training(plan, splits, findings)
    with findings.fatal.noting():
        plan.initial_params()
    return splits, findings


def _split(plan: Plan, name: str, builder: Any, files: Sequence[VideoFiles], findings: Findings) -> Split:
    data, records = plan.data, input_pipeline.prepared_source(builder, name, plan.data["beam"])
    needs = {"proposals": data["use_proposals"] or (name == "train" and "detector" not in plan.fixed)}
    needs["annotation"] = name == "train" and plan.supervision.oracle
    for kind in [kind for kind in needs if needs[kind] and not any(getattr(own, kind) for own in files)]:
        findings.fatal.add([f"{data['root']} has no {kind} for the {name} split. {_REMEDIES[kind]}"])
        del needs[kind]
    asked, usable = [], []
    for index, own in enumerate(files):
        record = records[index]
        asked.append(parse_video_questions(json.loads(record["questions"]), f"The {name} split"))
        lacking = [kind for kind in needs if needs[kind] and own.video and not getattr(own, kind)]
        problems = json.loads(record["problems"]) + [f"{own.video} has no {kind}. Add that file." for kind in lacking]
        findings.skippable.add(problems)
        usable += [] if problems else [index]
    questions = [question for video in asked for question in video.questions]
    findings.counts[name] = {"videos": len(asked), "questions": len(questions)}
    if unanswered := sum(not _is_answered(own) for own in questions):
        findings.notes.append(f"{name}: {unanswered} of {len(questions)} questions have no answer.")
    programs = {}
    with findings.fatal.noting():
        paths = [Path(data["root"], own.strip()) for own in data["programs"].get(name, "").split(",") if own.strip()]
        programs = read_parsed_programs(paths, asked)
    if "parser" in plan.fixed and plan.base:
        findings.notes += _refusals(
            Parser(plan.base.parser.config, plan.vocabulary, plan.base.parser.words, plan.base.parser.params), asked
        )
    return Split(name, records, files, asked, usable, programs, builder.identity, data)


def _is_answered(question: Question) -> bool:
    return bool(question.answer) or any(choice.answer for choice in question.choices)


def _check_training(plan: Plan, splits: dict[str, Split], findings: Findings) -> None:
    training = splits["train"]
    questions = [question for video in training.questions for question in video.questions]
    if not any(map(_is_answered, questions)):
        findings.fatal.add(["The training split has no usable video with an answer. Add some."])
    if "parser" not in plan.fixed:
        if plan.supervision.programs == "given" and questions and not any(own.program for own in questions):
            remedy = 'Add some, or set config.supervision.programs="templates".'
            findings.fatal.add([f"No training question has a program, and the parser learns from them. {remedy}"])
        _check_programs(training.questions, Language(plan.vocabulary), findings.fatal)
    findings.notes += _untaught(plan, questions)
    learned = {own.video for own in training.files if own.video}
    for name, split in splits.items():
        if name != "train" and (shared := sorted(learned & {own.video for own in split.files if own.video})):
            findings.notes.append(f"The {name} split shares {len(shared)} videos with training, such as {shared[0]}.")


def _untaught(plan: Plan, questions: Sequence[Question]) -> Iterator[str]:
    """A new concept that no answer speaks of keeps its random start."""
    vocabulary = plan.vocabulary
    untaught = {*vocabulary.concepts, *vocabulary.motion_names}
    if plan.base and "concepts" in plan.fixed + plan.tuned:
        untaught -= {*plan.base.encoder.vocabulary.concepts, *plan.base.encoder.vocabulary.motion_names}
    entries = itertools.chain[Question | Choice](questions, *(question.choices for question in questions))
    texts = (f"{own.text} {own.answer}" for own in entries if own.answer)
    while untaught and (text := next(texts, None)):
        untaught -= set(normalise(text, vocabulary))
    if untaught:
        yield f"No answer teaches these concepts, so they are not learned: {', '.join(sorted(untaught))}."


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


def _refusals(parser: Parser, videos: Sequence[VideoQuestions]) -> Iterator[str]:
    """A text that the parser refuses teaches nothing, and counts as wrongly answered."""
    questions = [question for video in videos for question in video.questions]
    requests = [(question.text, QUESTION) for question in questions]
    requests += [(choice.text, CHOICE) for question in questions for choice in question.choices]
    distinct = list(dict.fromkeys(requests))
    parses = parser.parse([text for text, _ in distinct], [role for _, role in distinct])
    return (parse.problem for parse in parses if parse.problem)
