"""From a config to a trained model, and its scores on each held-out split."""

import re
import zlib
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from dcl_visa import files, input_pipeline
from dcl_visa.errors import InputError
from dcl_visa.settings import build_settings
from dcl_visa.trainer import Schedule, fit
from dcl_visa.workdir import MODEL, RESULTS, check_same_data, open_workdir
from visa_jax.corpus import Corpus, Frontend
from visa_jax.formats.records import StoredClips
from visa_jax.formats.videos import ClipSource, Subset
from visa_jax.metrics import Rules
from visa_jax.predictor import Model, ModelConfig, TrainedOn
from visa_jax.task import GroundingTask, Objective

STAGE = "grounding"


def train(config: ConfigDict, workdir: files.PathLike) -> dict[str, Any]:
    """Prepares missing data, trains or resumes, and returns the results on each held-out split."""
    if not isinstance(config, ConfigDict) or "objective" not in config:
        raise InputError("This is no config for VISA. Get one, such as visa_small, from visa_jax.load_config.")
    values = config.to_dict()
    data, schedule = values["data"], Schedule(**values["stages"][STAGE])
    schedule.check(STAGE)
    settings = build_settings(ModelConfig, values["model"], "config.model")
    objective = build_settings(Objective, values["objective"], "config.objective")
    _check_ranges(settings, objective, values)
    with open_workdir(workdir, config) as folder:
        if not (folder / RESULTS).exists():
            files.write_json(folder / RESULTS, _run(settings, objective, schedule, values["seed"], data, folder))
        return files.read_json(folder / RESULTS)


def _run(
    settings: ModelConfig, objective: Objective, schedule: Schedule, seed: int, data: dict[str, Any], folder: epath.Path
) -> dict[str, Any]:
    frontend = Frontend(settings.frontend, data["cache"], data["roles"] and f"{data['root']}/{data['roles']}")
    held_out = _load_splits(data, frontend, folder)
    training = Corpus(held_out.pop("train"), frontend)
    for clips in held_out.values():  # So that a fault in them shows before the training, and not after it.
        Corpus(clips, frontend, training.feature_width)
    if settings.network.similarity == "captions" and not training.has_captions:
        raise InputError('config.model.network.similarity is "captions", and there are none. Use "labels".')
    labelled = [index for index, query in enumerate(training.queries) if query.windows]
    task = GroundingTask(settings.network, objective, training, max(len(own.windows) for own in training.queries))
    params = fit(task, labelled, schedule, workdir=folder, stage=STAGE, seed=seed)
    model = Model(settings, TrainedOn.of(training, frontend), params)
    model.save(folder / MODEL)
    return {name: model.scores(model.predict(clips, frontend), Rules()) for name, clips in held_out.items()}


def _check_ranges(model: ModelConfig, objective: Objective, values: dict[str, Any]) -> None:
    network = model.network
    rules = {
        "seed must be at least 0": values["seed"] >= 0,
        "data.holdout must be at least 0 and below 1": 0 <= values["data"]["holdout"] < 1,
        "data.splits.train must name a file": values["data"]["splits"].get("train"),
        "model.network.width must be even, and a multiple of attention_heads": (
            network.width % 2 == 0 == network.width % network.attention_heads
        ),
        "data.roles must be empty for shuffled words, which only the parser can read": not (
            values["data"]["roles"] and model.frontend.word_order == "shuffled"
        ),
        "model.network.dropout must be below 1": network.dropout < 1,
        "objective.prior_share must be at most 1": objective.prior_share <= 1,
        "objective.reversed_share must be at most 1": objective.reversed_share <= 1,
    }
    for rule, holds in rules.items():
        if not holds:
            raise InputError(f"config.{rule}. Change the setting.")


def _load_splits(data: dict[str, Any], frontend: Frontend, folder: epath.Path) -> dict[str, ClipSource]:
    names = {name: file for name, file in data["splits"].items() if file}
    builder = input_pipeline.load_builder(
        data["builder"], root=data["root"], prepared=f"{data['cache']}/tfds", splits=names, **data["options"]
    )
    roles = frontend.role_file and files.read_text(frontend.role_file)
    glove = frontend.probe if frontend.config.vectors == "glove" else None
    check_same_data(folder, files.fingerprint(builder.identity, roles, glove), data["root"])
    splits: dict[str, ClipSource] = {name: StoredClips(input_pipeline.prepared_source(builder, name)) for name in names}
    if data["holdout"]:
        whole = splits["train"]
        videos = (whole[index].queries[0].video for index in range(len(whole)))
        # QVHighlights cuts several clips, SOURCE_START_END, from one video, and they stay together.
        held = [zlib.crc32(_source(video).encode()) % 1000 < 1000 * data["holdout"] for video in videos]
        for name, wanted in (("train", False), ("holdout", True)):
            if not (indices := [index for index, own in enumerate(held) if own == wanted]):
                raise InputError(f"config.data.holdout leaves no video in the {name} split. Change the setting.")
            splits[name] = Subset(whole, indices)
    return splits


def _source(video: str) -> str:
    return re.sub(r"_\d+\.\d+_\d+\.\d+$", "", video)
