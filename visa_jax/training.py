"""From a config to a trained model, and its scores on each held-out split."""

import dataclasses
import logging
from typing import Any, Self

from etils import epath
from ml_collections import ConfigDict

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.io.export import MODEL
from dcl_visa.io.problems import Findings
from dcl_visa.runtime import configure_runtime, run_threads_side_by_side
from dcl_visa.settings import build_settings, require_rules
from dcl_visa.training import hosts, parallel
from dcl_visa.training.input_pipeline import with_local_folders
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.trainer import fit
from dcl_visa.training.workdir import check_same_data, run_once, started_config
from dcl_visa.training.writers import MetricsCallback
from visa_jax.data.predictions import Answer
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.gallery import encoder_evidence
from visa_jax.frontend.metadata import Metadata
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.presence_training import fit_presence, tuned_presence
from visa_jax.frontend.probe import Probe
from visa_jax.frontend.probe_training import fit_probes
from visa_jax.frontend.splits import Split, load_splits
from visa_jax.metrics import Rules
from visa_jax.model import Model
from visa_jax.pretraining.stretches import stretches
from visa_jax.pretraining.tuning import starting_point
from visa_jax.storage import PACKAGED, ModelConfig, Trained, read_trained
from visa_jax.task import GroundingTask, Objective

STAGE = "grounding"
OPTIONAL_DATA = {  # What a config's `data` may leave out.
    "labels": "",  # A file under the root: the training videos' objects and actions, for the probe.
    "action_names": "",  # Another, which names the classes of those actions.
    "optional": (),  # Files that the other settings name, and that the root need not hold.
}
_log = logging.getLogger(__name__)


def train(config: ConfigDict, workdir: files.PathLike, on_metrics: MetricsCallback | None = None) -> dict[str, Any]:
    """Prepares missing data, trains or resumes, and scores the model. A finished workdir is only read.

    Args:
        config: From `load_config`.
        workdir: Gets the checkpoints, the logs, the model and its results.
        on_metrics: Called with each row that is added to metrics.jsonl: its `stage`, its `step` and the losses.
            With several hosts, only the first calls it.

    Returns:
        The scores of each held-out split, as `evaluate` gives them.
    """
    configure_runtime()
    run_threads_side_by_side()
    parallel.join_hosts()
    _Experiment.from_config(config)  # A bad setting is refused before the workdir is made.

    def run(folder: epath.Path) -> dict[str, Any]:
        experiment = _Experiment.from_config(started_config(folder, config))
        data, frontend = experiment.data, experiment.frontend
        splits, identity, findings = hosts.lead_first(lambda: load_splits(data, frontend))
        hosts.together(lambda: findings.report(data["skip_bad"]))
        check_same_data(folder, identity, data["root"])
        start = experiment.start()
        corpus, probe, held_out = hosts.lead_first(lambda: _run_frontend(experiment, splits))

        _log.info("Training with %s.", parallel.describe_devices())
        if experiment.model.network.similarity == "captions" and not corpus.has_captions:
            raise InputError('config.model.network.similarity is "captions", and there are none. Use "labels".')
        labelled = [index for index, query in enumerate(corpus.queries) if query.windows]
        windows = max(len(query.windows) for query in corpus.queries)
        task = GroundingTask(experiment.model.network, experiment.objective, corpus, windows)
        params = fit(
            task,
            labelled,
            experiment.schedule,
            workdir=folder,
            stage=STAGE,
            seed=experiment.seed,
            params=start and start.params,
            on_metrics=on_metrics,
        )

        metadata = Metadata.from_training(splits["train"].clips, corpus, frontend, probe)
        if start and start.references:
            clips = frontend.extractor(splits["train"].clips, data["folder_fps"])
            evidence = encoder_evidence(clips, frontend.embedder, start.references)
            presence = tuned_presence(start.metadata.presence, evidence)
        else:
            presence = hosts.lead_first(lambda: fit_presence(corpus, frontend))
        metadata = dataclasses.replace(metadata, presence=presence, encoder=start.metadata.encoder if start else "")
        model = Model(Trained(experiment.model, metadata, params, probe, start.references if start else None), frontend)
        hosts.on_lead(lambda: model.save(folder / MODEL))
        return {name: _score_split(model, split) for name, split in held_out.items()}

    return run_once(workdir, config, run)


def check(config: ConfigDict) -> Findings:
    """Reads all of a config's data, and gives its counts and problems. This is `dcl-visa-data check`."""
    experiment = _Experiment.from_config(config)
    return load_splits(experiment.data, experiment.frontend)[2]


def build(config: ConfigDict) -> None:
    """Fills the caches of video features, detections, parses and vectors. This is `dcl-visa-data build`."""
    experiment = _Experiment.from_config(config)
    splits, _, findings = load_splits(experiment.data, experiment.frontend)
    findings.report(experiment.data["skip_bad"])
    _run_frontend(experiment, splits)


@dataclasses.dataclass(frozen=True)
class _Experiment:
    """A config, checked before any work starts."""

    model: ModelConfig
    objective: Objective
    schedule: Schedule
    seed: int
    data: dict[str, Any]
    frontend: Frontend
    from_scratch: str  # Why, if the config was meant to start from the packaged model.

    @classmethod
    def from_config(cls, config: ConfigDict) -> Self:
        if not isinstance(config, ConfigDict) or "objective" not in config:
            raise InputError("This is no config for VISA. Get one, such as visa_small, from visa_jax.load_config.")
        values = config.to_dict()
        data = with_local_folders(OPTIONAL_DATA | values["data"])
        schedule = Schedule(**values["stages"][STAGE])
        schedule.check(STAGE)
        model, from_scratch = starting_point(build_settings(ModelConfig, values["model"], "config.model"), data)
        objective = build_settings(Objective, values["objective"], "config.objective")
        rules = {
            "seed must be at least 0": values["seed"] >= 0,
            "data.holdout must be at least 0 and below 1": 0 <= data["holdout"] < 1,
            "data.splits.train must name a file": data["splits"].get("train"),
            "data.roles must be empty for shuffled words, which only the parser can read": not (
                data["roles"] and model.frontend.word_order == "shuffled"
            ),
        }
        require_rules(rules)
        frontend = Frontend(model.frontend, data["cache"], data["roles"] and f"{data['root']}/{data['roles']}")
        return cls(model, objective, schedule, values["seed"], data, frontend, from_scratch)

    def start(self) -> Trained | None:
        """The packaged model, if training starts from it."""
        if self.from_scratch:
            _log.info("Training from scratch, and not from the packaged model: %s.", self.from_scratch)
        if not self.model.frontend.encoder:
            return None
        packaged = read_trained(PACKAGED)
        hosts.lead_first(lambda: packaged.metadata.check_encoder(self.frontend))
        return packaged


def _run_frontend(experiment: _Experiment, splits: dict[str, Split]) -> tuple[Corpus, Probe | None, dict[str, Split]]:
    """Gives the training split as the network's inputs, the probe, and the other splits with their features."""
    frontend, network, fps = experiment.frontend, experiment.model.network, experiment.data["folder_fps"]
    buckets.fetch_missing(frontend.extractor.folder)
    held_out = {name: split._replace(clips=frontend.extractor(split.clips, fps)) for name, split in splits.items()}
    buckets.send_missing(frontend.extractor.folder)
    clips, _, labels = held_out.pop("train")
    has_probe = experiment.model.has_probe(not clips[0].shape, clips[0].detections is not None)
    if has_probe:
        _log.info("Fitting the probe on %d videos.", len(clips))
    probe, out_of_fold = fit_probes(clips, frontend, labels) if has_probe else (None, [])
    for split in held_out.values():  # So that a fault in their roles shows before the training, and not after it.
        if len(split.clips):
            Corpus(split.clips, frontend, network)
    if network.zero_shot:
        clips, origins = stretches(clips, frontend.config.segments)
        out_of_fold = [out_of_fold[index] for index in origins] if probe else []
    return Corpus(clips, frontend, network, out_of_fold), probe, held_out


def _score_split(model: Model, split: Split) -> dict[str, Any]:
    """Each host grounds the queries on its share of the videos."""
    share = split.clips.subset(list(hosts.share(range(len(split.clips)))))
    by_host = hosts.together(lambda: list(model.predict(share).items()))
    return model.scores(split.queries, {qid: Answer(*row) for part in by_host for qid, row in part}, Rules())
