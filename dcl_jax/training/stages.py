"""Trains each part in turn (section 3.2), then evaluates and exports the model."""

import dataclasses
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dcl_jax.dynamics import learned
from dcl_jax.dynamics.propnet import PropNet
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.parser.parser import Parser
from dcl_jax.perceiver import Perceiver
from dcl_jax.perception.detector import STRIDE
from dcl_jax.predictor import Model, ModelConfig
from dcl_jax.tasks.concepts import ConceptTask, Supervision
from dcl_jax.tasks.detector import SLACK, WINDOW, DetectorTask
from dcl_jax.tasks.dynamics import DynamicsTask, Rehearsal
from dcl_jax.tasks.foresight import ForesightTask
from dcl_jax.tasks.parser import ParserTask, parser_examples, parser_words
from dcl_jax.training.results import split_results
from dcl_jax.training.split import Merged, Split
from dcl_jax.vocabulary import clevrer_vocabulary
from dcl_visa import files, input_pipeline
from dcl_visa.errors import InputError
from dcl_visa.settings import build_settings
from dcl_visa.task import Params, Source, Task
from dcl_visa.trainer import Schedule, fit
from dcl_visa.workdir import MODEL, RESULTS, check_same_data, open_workdir


@dataclasses.dataclass(frozen=True)
class _Plan:
    """A config, checked before any work starts."""

    model: ModelConfig
    supervision: Supervision
    rehearsal: Rehearsal
    schedules: dict[str, Schedule]
    seed: int

    @classmethod
    def of(cls, config: ConfigDict) -> "_Plan":
        if not isinstance(config, ConfigDict):
            raise InputError(f"The config must be a ConfigDict, not {config!r:.40}. Get one from dcl_jax.load_config.")
        if "supervision" not in config:
            raise InputError("This is no config for DCL. Give one such as dcl_small, or train it with visa-jax.")
        values = config.to_dict()
        schedules = {name: Schedule(**fields) for name, fields in values["stages"].items()}
        for name, schedule in schedules.items():
            schedule.check(name)
        if values["seed"] < 0 or values["data"]["videos"]["train"] == 0:
            raise InputError("config.seed must be at least 0, and config.data.videos.train must not be 0. Change it.")
        model = build_settings(ModelConfig, values["model"], "config.model")
        _check_ranges(model)
        supervision = build_settings(Supervision, values["supervision"], "config.supervision")
        rehearsal = build_settings(Rehearsal, values["rehearsal"], "config.rehearsal")
        if not (rehearsal.objects > 1 and 1 < supervision.imagined_objects <= learned.SLOTS[-1]):
            raise InputError(
                "config.rehearsal.objects must be at least 2, and config.supervision.imagined_objects from 2 to "
                f"{learned.SLOTS[-1]}. Change the setting."
            )
        return cls(model, supervision, rehearsal, schedules, values["seed"])


def _check_ranges(model: ModelConfig) -> None:
    camera, least = model.perception.camera, WINDOW + SLACK
    sides_fit = all(side % STRIDE == 0 and side >= least for side in (camera.width, camera.height))
    rules = {
        f"perception.camera's width and height must be multiples of {STRIDE}, and at least {least}": sides_fit,
        "perception.camera's distance and focal_length must be above 0": camera.distance * camera.focal_length > 0,
        "perception.camera.elevation_degrees must be above 0, and at most 90": 0 < camera.elevation_degrees <= 90,
        "perception.fps must be above 0": model.perception.fps > 0,
        "dynamics.propnet.history must be at least 2": model.dynamics.propnet.history > 1,
        "parser.min_confidence must be at most 1": model.parser.min_confidence <= 1,
        "parser.paraphrase_rate must be at most 1": model.parser.paraphrase_rate <= 1,
    }
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"config.model.{rule}. Change the setting.")


def train(config: ConfigDict, workdir: files.PathLike) -> dict[str, Any]:
    """Prepares missing data, trains or resumes, and returns the results on each held-out split."""
    plan = _Plan.of(config)
    with open_workdir(workdir, config) as folder:
        if not (folder / RESULTS).exists():
            splits = _load_splits(config.to_dict()["data"], folder)
            training = splits.pop("train")
            model = _fit_model(plan, training, folder)
            model.save(folder / MODEL)
            results = {name: split_results(model, split, training.questions) for name, split in splits.items()}
            files.write_json(folder / RESULTS, results)
        return files.read_json(folder / RESULTS)


def _load_splits(data: dict[str, Any], folder: epath.Path) -> dict[str, Split]:
    builder = input_pipeline.load_builder(
        data["builder"], root=data["root"], prepared=f"{data['cache']}/tfds", videos=data["videos"], **data["options"]
    )
    identity = builder.identity
    check_same_data(folder, identity, data["root"])
    return {
        name: Split(name, input_pipeline.prepared_source(builder, name), identity, data["cache"], data["use_proposals"])
        for name, count in data["videos"].items()
        if count
    }


def _fit_model(plan: _Plan, split: Split, folder: epath.Path) -> Model:
    vocabulary, config = clevrer_vocabulary(), plan.model
    params: dict[str, Params] = {}

    def run(stage: str, task: Task, source: Source, start: Params | None = None) -> Params:
        return fit(task, source, plan.schedules[stage], workdir=folder, stage=stage, seed=plan.seed, params=start)

    def perceiver() -> Perceiver:
        return Perceiver(config.perception, vocabulary, dict(params))

    def dynamics() -> Dynamics:
        return Dynamics(config.dynamics, perceiver().learner, dict(params))

    annotations = parser_examples(split.questions, vocabulary, plan.supervision.programs_per_type, plan.seed)
    words = parser_words(annotations, vocabulary)
    params["parser"] = run("parser", ParserTask(config.parser, vocabulary, words), annotations)
    lessons = split.lessons(Parser(config.parser, vocabulary, words, params["parser"]))

    params["detector"] = run("detector", DetectorTask(perceiver().detector), split.windows(perceiver(), plan.seed))

    # Stage 1 learns the concepts on tracks linked by overlap. Stage 2 links them again with what it has learned.
    for stage, refined in (("concepts", False), ("refined_concepts", True)):
        observations = split.observations(perceiver(), refined=refined, oracle=plan.supervision.oracle)
        task = ConceptTask.fitting(perceiver().learner, plan.supervision, observations)
        params["concepts"] = run(stage, task, Merged((observations, lessons)), params.get("concepts"))

    # Stage 3 learns the dynamics on those tracks, and predicts the unseen. Stage 4 learns from every answer.
    footage = split.footage(perceiver(), observations, dynamics().imagination.coordinates)
    for stage, patches in (("box_dynamics", False), ("patch_dynamics", True)):
        rehearsing = DynamicsTask(PropNet(config.dynamics.propnet), plan.rehearsal, patches)
        params["propnet"] = run(stage, rehearsing, footage, params.get("propnet"))
    rollouts = split.rollouts(footage, dynamics(), plan.supervision.imagined_objects)
    records = Merged((observations, lessons, rollouts))
    params["concepts"] = run("all_questions", ForesightTask.extending(task, rollouts), records, params["concepts"])
    return Model(config, vocabulary, words, params)
