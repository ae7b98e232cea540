"""From a config to a trained model, and its scores on each held-out split."""

import dataclasses
import functools
import logging
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.io.export import MODEL
from dcl_visa.io.problems import Findings
from dcl_visa.runtime import configure_runtime
from dcl_visa.settings import build_settings, require_rules
from dcl_visa.training import hosts, parallel
from dcl_visa.training.input_pipeline import with_local_folders
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.trainer import fit
from dcl_visa.training.workdir import check_same_data, run_once
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.metadata import TrainedOn
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.splits import Split, load_splits
from visa_jax.metrics import Rules
from visa_jax.model import Model, ModelConfig
from visa_jax.task import GroundingTask, Objective

STAGE = "grounding"
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _Plan:
    """A config, checked before any work starts."""

    model: ModelConfig
    objective: Objective
    schedule: Schedule
    seed: int
    data: dict[str, Any]
    frontend: Frontend

    @classmethod
    def of(cls, config: ConfigDict) -> "_Plan":
        if not isinstance(config, ConfigDict) or "objective" not in config:
            raise InputError("This is no config for VISA. Get one, such as visa_small, from visa_jax.load_config.")
        values = config.to_dict()
        data, schedule = with_local_folders(values["data"]), Schedule(**values["stages"][STAGE])
        schedule.check(STAGE)
        model = build_settings(ModelConfig, values["model"], "config.model")
        objective = build_settings(Objective, values["objective"], "config.objective")
        network = model.network
        rules = {
            "seed must be at least 0": values["seed"] >= 0,
            "data.holdout must be at least 0 and below 1": 0 <= data["holdout"] < 1,
            "data.splits.train must name a file": data["splits"].get("train"),
            "model.network.width must be even, and a multiple of attention_heads": (
                network.width % 2 == 0 == network.width % network.attention_heads
            ),
            "data.roles must be empty for shuffled words, which only the parser can read": not (
                data["roles"] and model.frontend.word_order == "shuffled"
            ),
            "model.network.dropout must be below 1": network.dropout < 1,
            "objective.prior_share must be at most 1": objective.prior_share <= 1,
            "objective.reversed_share must be at most 1": objective.reversed_share <= 1,
        }
        require_rules(rules)
        frontend = Frontend(model.frontend, data["cache"], data["roles"] and f"{data['root']}/{data['roles']}")
        return cls(model, objective, schedule, values["seed"], data, frontend)


def check(config: ConfigDict) -> Findings:
    plan = _Plan.of(config)
    return load_splits(plan.data, plan.frontend)[2]


def build(config: ConfigDict) -> None:
    """Fills the caches: of what the pretrained models see in the videos, and of parses and vectors."""
    plan = _Plan.of(config)
    splits, _, findings = load_splits(plan.data, plan.frontend)
    findings.settle(plan.data["skip_bad"])
    _encoded(plan, splits)


def train(config: ConfigDict, workdir: files.PathLike) -> dict[str, Any]:
    """Prepares missing data, trains or resumes, and returns the results on each held-out split."""
    configure_runtime()
    parallel.join_hosts()
    return run_once(workdir, config, functools.partial(_run, _Plan.of(config)))


def _run(plan: _Plan, folder: epath.Path) -> dict[str, Any]:
    splits, identity, findings = hosts.lead_first(lambda: load_splits(plan.data, plan.frontend))
    hosts.together(lambda: findings.settle(plan.data["skip_bad"]))
    check_same_data(folder, identity, plan.data["root"])
    training, held_out = hosts.lead_first(lambda: _encoded(plan, splits))
    _log.info("Training with %s.", parallel.describe_devices())
    if plan.model.network.similarity == "captions" and not training.has_captions:
        raise InputError('config.model.network.similarity is "captions", and there are none. Use "labels".')
    labelled = [index for index, query in enumerate(training.queries) if query.windows]
    windows = max(len(query.windows) for query in training.queries)
    task = GroundingTask(plan.model.network, plan.objective, training, windows)
    params = fit(task, labelled, plan.schedule, workdir=folder, stage=STAGE, seed=plan.seed)
    trained_on = TrainedOn.of(splits["train"].clips[0], training, plan.frontend)
    model = Model(plan.model, trained_on, params, plan.frontend)
    hosts.on_lead(lambda: model.save(folder / MODEL))
    return {name: _scores(model, split) for name, split in held_out.items()}


def _scores(model: Model, split: Split) -> dict[str, Any]:
    """Each host grounds the queries on its share of the videos."""
    own = split.clips.subset(list(hosts.share(range(len(split.clips)))))
    found = hosts.together(lambda: list(model.predict(own).items()))
    return model.scores(split.queries, {qid: moments for part in found for qid, moments in part}, Rules())


def _encoded(plan: _Plan, splits: dict[str, Split]) -> tuple[Corpus, dict[str, Split]]:
    frontend, fps = plan.frontend, plan.data["folder_fps"]
    buckets.fetch_missing(frontend.watcher.folder)
    held_out = {name: own._replace(clips=frontend.watcher(own.clips, fps)) for name, own in splits.items()}
    buckets.send_missing(frontend.watcher.folder)
    training = Corpus(held_out.pop("train").clips, frontend)
    for clips, _ in held_out.values():  # So that a fault in their roles shows before the training, and not after it.
        if len(clips):
            Corpus(clips, frontend)
    return training, held_out
