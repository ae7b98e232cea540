"""`train`, and the order of its stages (section 3.2)."""

import dataclasses
import functools
import logging
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dcl_jax.data.submissions import write_submission
from dcl_jax.training.data import load_splits
from dcl_jax.training.detector import train_detector
from dcl_jax.training.parser import train_parser
from dcl_jax.training.physics import train_physics
from dcl_jax.training.plan import Plan
from dcl_jax.training.results import evaluate_split
from dcl_jax.training.run import Run
from dcl_jax.training.stage1_concepts import train_concepts
from dcl_jax.training.stage2_refined_concepts import refine_concepts
from dcl_jax.training.stage3_dynamics import train_dynamics
from dcl_jax.training.stage4_all_questions import train_on_all_questions
from dcl_visa.io import files
from dcl_visa.io.export import MODEL
from dcl_visa.runtime import compiling_quickly, configure_runtime, run_threads_side_by_side
from dcl_visa.training import hosts, parallel
from dcl_visa.training.workdir import check_same_data, run_once, started_config
from dcl_visa.training.writers import MetricsCallback

STAGES = (
    train_parser,
    train_detector,
    train_concepts,  # Stage 1.
    refine_concepts,  # Stage 2.
    train_dynamics,  # Stage 3.
    train_on_all_questions,  # Stage 4.
    train_physics,
)

_log = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: files.PathLike, on_metrics: MetricsCallback | None = None) -> dict[str, Any]:
    """Prepares any missing data, trains every stage, exports the model and scores it.

    Args:
        config: An experiment's settings, from `load_config`.
        workdir: The folder for checkpoints, metrics, the model and its results. The same call resumes an unfinished
            run there, and only reads the results of a finished one.
        on_metrics: Called with each row as it is added to metrics.jsonl, such as
            `{"stage": "parser", "step": 50, "loss": 1.3, ...}`. With several hosts, only the first calls it.

    Returns:
        The results on each held-out split, by its name, as in the workdir's results.json.

    Raises:
        InputError: If the config or the data is bad, or the workdir was started with another of either.
    """
    configure_runtime()
    run_threads_side_by_side()
    parallel.join_hosts()
    requested = Plan.of(config)

    def train_and_evaluate(folder: epath.Path) -> dict[str, Any]:
        plan = Plan.of(started_config(folder, config))
        splits, findings = hosts.lead_first(lambda: load_splits(plan))
        hosts.together(lambda: findings.report(plan.data["skip_bad"]))
        run = Run(plan, splits.pop("train"), folder, plan.initial_params(), on_metrics)
        check_same_data(folder, files.fingerprint(run.split.identity, run.params), plan.data["root"])

        _log.info("Training with %s.", parallel.describe_devices())
        for stage in STAGES:
            stage(run)

        # A run that an earlier release started has trained under its defaults, and its model gets today's.
        penalty = requested.model.perception.concepts.repeat_penalty  # The other settings belong to the weights.
        concepts = dataclasses.replace(plan.model.perception.concepts, repeat_penalty=penalty)
        perception = dataclasses.replace(plan.model.perception, concepts=concepts)
        dynamics = dataclasses.replace(requested.model.dynamics, route=plan.model.dynamics.route)
        exported = dataclasses.replace(requested.model, perception=perception, dynamics=dynamics)
        run.plan = dataclasses.replace(plan, model=exported)
        model = run.model()
        hosts.on_lead(lambda: model.save(folder / MODEL))
        results = {}
        for name, split in splits.items():
            results[name], predictions = evaluate_split(model, split, run.split.questions)
            path = folder / f"predictions_{name}.json"
            hosts.on_lead(functools.partial(write_submission, path, split.all_questions, predictions))
        return results

    with compiling_quickly(config.get("compile_quickly", False)):
        return run_once(workdir, config, train_and_evaluate)
