"""What every VISA experiment starts from, and the variants that each offers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from dcl_visa.errors import InputError
from dcl_visa.trainer import Schedule
from visa_jax.predictor import ModelConfig
from visa_jax.task import Objective


def _network(**settings: Any) -> dict[str, Any]:
    return {"model": {"network": settings}}


def _frontend(**settings: Any) -> dict[str, Any]:
    return {"model": {"frontend": settings}}


VARIANTS: dict[str, dict[str, Any]] = {
    "paper": _network(head="regression", similarity="none", word_context=False, local_fusion=False)
    | {"objective": {"prior_share": 0.0, "reversed_share": 0.0}},
    # Table 4.
    "no_scl": _network(semantic_context=False),
    "no_vcl": _network(visual_context=False),
    "no_hsa": _network(event_level=False),
    "no_vcc": _network(variational=False),
    "detections": _network(graphs=False, segment_features="labels"),
    # Table 6, and the baselines.
    "shuffled": _frontend(word_order="shuffled"),
    "no_graphs": _network(graphs=False),
    "bag_of_words": _frontend(word_order="bag"),
    "query_only": _frontend(sees="query"),
    "video_only": _frontend(sees="video"),
    # It needs no download, and learns next to nothing.
    "smoke": {
        "data": {"root": "data/stories_smoke", "roles": "roles.jsonl"},
        "model": {"frontend": {"vectors": "hashed"}, "network": {"width": 16, "event_layers": 1}},
        "stages": {"grounding": {"steps": 40, "batch_size": 8, "log_every": 10, "optimizer": "adamw"}},
    },
}


def base_config(data: Mapping[str, Any], schedule: Schedule) -> ConfigDict:
    """`data` gives the builder, its `options`, the `root`, and the annotation file of each of the `splits`."""
    defaults = {
        "cache": "data/cache",
        "roles": "",  # A file under the root, in place of the parser.
        "holdout": 0.0,  # The share of the training videos that are scored and not learned from.
    }
    return ConfigDict(
        {
            "seed": 0,
            "data": {**defaults, **data},
            "model": dataclasses.asdict(ModelConfig()),
            "objective": dataclasses.asdict(Objective()),
            "stages": {"grounding": dataclasses.asdict(schedule)},
        }
    )


def with_variants(config: ConfigDict, variants: str, **own: Mapping[str, Any]) -> ConfigDict:
    """Applies variants, such as "paper,smoke", and smoke last. `own` has the config's further changes for each."""
    for name in sorted(filter(None, variants.split(",")), key=lambda name: name == "smoke"):
        if name not in VARIANTS:
            raise InputError(f'There is no variant "{name}". Choose from: {", ".join(VARIANTS)}.')
        config.update(VARIANTS[name])
        config.update(own.get(name, {}))
    return config
