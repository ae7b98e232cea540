"""Trains each part in turn (section 3.2), then evaluates and exports the model."""

import functools
import logging
from collections import Counter
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dcl_jax.data.submissions import write_submission
from dcl_jax.dynamics.propnet.network import PropNet
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.encoder import VideoEncoder
from dcl_jax.model import Model
from dcl_jax.parser.grammar import EXPRESSION, KINDS
from dcl_jax.parser.parser import Parser
from dcl_jax.perception.familiarity import Domain
from dcl_jax.training.all_questions import AllQuestionsTask
from dcl_jax.training.concepts import ConceptTask
from dcl_jax.training.data import load_splits
from dcl_jax.training.detector import DetectorTask
from dcl_jax.training.dynamics import DynamicsTask
from dcl_jax.training.parser import Annotation, ParserTask, parser_examples, parser_words, templated_examples
from dcl_jax.training.plan import Plan
from dcl_jax.training.results import split_results
from dcl_jax.training.split import Merged, Split
from dcl_visa.io import files
from dcl_visa.io.export import MODEL
from dcl_visa.runtime import configure_runtime
from dcl_visa.training import hosts, parallel
from dcl_visa.training.task import Params, Source, Task
from dcl_visa.training.trainer import fit
from dcl_visa.training.workdir import check_same_data, run_once

_log = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: files.PathLike) -> dict[str, Any]:
    """Prepares missing data, trains or resumes, and returns the results on each held-out split."""
    configure_runtime()
    parallel.join_hosts()
    return run_once(workdir, config, functools.partial(_run, Plan.of(config)))


def _run(plan: Plan, folder: epath.Path) -> dict[str, Any]:
    splits, findings = hosts.lead_first(lambda: load_splits(plan))
    hosts.together(lambda: findings.settle(plan.data["skip_bad"]))
    training, params = splits.pop("train"), plan.initial_params()
    check_same_data(folder, files.fingerprint(training.identity, params), plan.data["root"])
    _log.info("Training with %s.", parallel.describe_devices())
    model = _fit_model(plan, training, params, folder)
    hosts.on_lead(lambda: model.save(folder / MODEL))
    results = {}
    for name, split in splits.items():
        results[name], predictions = split_results(model, split, training.questions)
        hosts.on_lead(
            functools.partial(write_submission, folder / f"predictions_{name}.json", split.asked, predictions)
        )
    return results


def _fit_model(plan: Plan, split: Split, params: dict[str, Params], folder: epath.Path) -> Model:
    vocabulary, config, supervision = plan.vocabulary, plan.model, plan.supervision

    def run(stage: str, part: str, task: Task, source: Source) -> None:
        schedule = plan.schedules[stage]
        params[part] = fit(task, source, schedule, workdir=folder, stage=stage, seed=plan.seed, params=params.get(part))

    def encoder() -> VideoEncoder:
        return VideoEncoder(config.perception, vocabulary, dict(params))

    def dynamics() -> Dynamics:
        return Dynamics(config.dynamics, encoder().learner, dict(params))

    if plan.base and "parser" in plan.fixed:
        words = plan.base.parser.words
    else:
        annotations = _parser_examples(plan, split)
        words = parser_words(annotations, vocabulary)
        run("parser", "parser", ParserTask(config.parser, vocabulary, words), annotations)
    answered_programs = split.answered_programs(Parser(config.parser, vocabulary, words, params["parser"]))
    taught = sum(len(answered_programs[index]["answers"]) - 1 for index in range(len(answered_programs)))
    _log.info("The parser gives programs for %d of the training answers.", taught)

    if "detector" not in plan.fixed:
        run("detector", "detector", DetectorTask(encoder().detector), split.windows(encoder(), plan.seed))
    domains = _domains(plan, split, encoder())

    # Stage 1 learns the concepts on tracks linked by overlap. Stage 2 links them again with what it has learned.
    for stage, refined in (("concepts", False), ("refined_concepts", True)):
        if refined or "concepts" not in plan.fixed + plan.tuned:
            observations = split.observations(encoder(), refined=refined, oracle=supervision.oracle)
            seen = Merged((observations, split.pictures(encoder()), answered_programs))
            task = ConceptTask.fitting(encoder().learner, supervision, observations, plan.teacher)
            if "concepts" not in plan.fixed:
                run(stage, "concepts", task, seen)

    # Stage 3 learns the dynamics on those tracks, and predicts the unseen. Stage 4 learns from every answer.
    learns_dynamics = config.dynamics.route != "observed" and "propnet" not in plan.fixed
    asks_unseen = any(
        len(own["answers"]) > own["observed"]
        for own in map(answered_programs.__getitem__, range(len(answered_programs)))
    )
    foresees = (learns_dynamics or "propnet" in params) and asks_unseen and "concepts" not in plan.fixed
    if learns_dynamics and not asks_unseen:
        _log.warning("Stage 4 is left out, since no predictive or counterfactual answer has a program.")
    if learns_dynamics or foresees:
        trajectories = split.trajectories(encoder(), observations, dynamics().scene_predictor)
    for stage, patches in (("box_dynamics", False), ("patch_dynamics", True)):
        if learns_dynamics and (patches or "propnet" not in plan.tuned):
            run(stage, "propnet", DynamicsTask(PropNet(config.dynamics.propnet), plan.rehearsal, patches), trajectories)
    if foresees:
        rollouts = split.rollouts(trajectories, dynamics(), supervision.imagined_objects)
        foresight = AllQuestionsTask.extending(task, rollouts, config.dynamics.propnet.stride)
        run("all_questions", "concepts", foresight, Merged((seen, rollouts)))
    return Model(config, vocabulary, words, params, domains)


def _parser_examples(plan: Plan, split: Split) -> list[Annotation]:
    source, budget = plan.supervision.programs, plan.supervision.programs_per_type
    given = [] if source == "templates" else parser_examples(split.questions, plan.vocabulary, budget, plan.seed)
    used = Counter(own.kind for own in given)
    room = {kind: budget - used[kind] for kind in (EXPRESSION, *(() if source == "given" else KINDS))}
    return given + templated_examples(plan.vocabulary, plan.model.parser, room, plan.seed)


def _domains(plan: Plan, split: Split, encoder: VideoEncoder) -> tuple[Domain, ...]:
    """What the videos look like that the detector has learned from."""
    known = plan.base.domains if plan.base and "detector" in plan.fixed + plan.tuned else ()
    appearances = split.appearances(encoder)
    if "detector" not in plan.fixed:
        return (*known, Domain.of(appearances))
    if strange := sum(not any(domain.holds(own) for domain in known) for own in appearances):
        _log.warning("%d training videos are unlike those that the fixed detector learned from.", strange)
    return known
