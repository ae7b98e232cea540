"""What every VISA experiment starts from, and the variants that each offers."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from dcl_visa.errors import InputError
from dcl_visa.training.schedule import Schedule
from visa_jax.storage import ModelConfig
from visa_jax.task import Objective
from visa_jax.training import OPTIONAL_DATA


def _network(**settings: Any) -> dict[str, Any]:
    return {"model": {"network": settings}}


def _frontend(**settings: Any) -> dict[str, Any]:
    return {"model": {"frontend": settings}}


FILES = "dcl_visa.data_prep.builders.grounding:Grounding"
STORIES = "dcl_visa.data_prep.builders.grounding:generated_stories"
CG_SPLITS = {name: f"{name}.json" for name in ("train", "test_trivial", "novel_composition", "novel_word")}

VARIANTS: dict[str, dict[str, Any]] = {
    "paper": _network(
        matching=False, learned_share=1.0, head="regression", similarity="none", word_context=False, local_fusion=False
    )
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
        "data": {
            "builder": STORIES,
            "root": "data/stories_smoke",
            "roles": "roles.jsonl",
            "labels": "",
            "optional": (),
        },
        "model": {"frontend": {"vectors": "hashed", "encoder": ""}, "network": {"width": 16, "event_layers": 1}},
        "stages": {"grounding": {"steps": 40, "batch_size": 8, "log_every": 10, "optimizer": "adamw"}},
    },
}


def base_config(data: Mapping[str, Any], schedule: Schedule) -> ConfigDict:
    """`data` gives the builder, its `options`, the `root`, and the annotation file of each of the `splits`."""
    defaults = {
        "cache": "data/cache",
        "beam": "",  # Flags of an Apache Beam pipeline, which then prepares the data.
        "roles": "",  # A file under the root, in place of the parser.
        "holdout": 0.0,  # The share of the training videos that are scored and not learned from.
        "folder_fps": 25.0,  # Of the videos that are folders of frames.
        "skip_bad": False,  # Go on without missing or damaged videos. Their held-out queries count as misses.
    }
    return ConfigDict(
        {
            "seed": 0,
            "data": {**defaults, **OPTIONAL_DATA, **data},
            "model": dataclasses.asdict(ModelConfig()),
            "objective": dataclasses.asdict(Objective()),
            "stages": {"grounding": dataclasses.asdict(schedule)},
        }
    )


def own_files(root: str, splits: Mapping[str, str], **options: str) -> dict[str, Any]:
    """The `data` of a config that reads a user's files. The options are paths from the root."""
    sources = dict.fromkeys(("features", "videos", "detections", "captions", "durations"), "")
    return {"builder": FILES, "root": root, "splits": dict(splits), "options": sources | options}


def benchmark_config(root: str, features: str, steps: int, variant: str) -> ConfigDict:
    """For the whole CG splits. The paper gives no sizes, so `paper` has the ones usual on its benchmarks."""
    data = own_files(root, CG_SPLITS, features=features, videos="videos") | {"optional": ("videos",)}
    config = base_config(data, Schedule(steps, 32, 3e-3, weight_decay=0.05))
    config.model.frontend.update(segments=128, objects=6, actions=2)
    config.model.network.update(width=64, attention_heads=8, graph_layers=2, events=8, head_width=64, dropout=0.3)
    paper = {
        "model": {
            "frontend": {"vectors": "glove", "vector_source": "data/glove.840B.300d.txt"},
            "network": {"width": 512, "head_width": 128, "dropout": 0.2, "frame_scale": 0.05},
        },
        "objective": {"divergence_weight": 20.0},  # These two are as chosen for visa_charades_clip.
        "stages": {"grounding": {"steps": 20_000, "learning_rate": 2e-4}},
    }
    smoke = _network(attention_heads=4, graph_layers=1, events=4, head_width=32)
    smoke["model"]["frontend"] = {"segments": 32}
    return with_variants(config, variant, paper=paper, smoke=smoke)


def with_variants(config: ConfigDict, variants: str, **further: Mapping[str, Any]) -> ConfigDict:
    """Applies variants, such as "paper,smoke", and smoke last. `further` adds to the changes of each."""
    for name in sorted(filter(None, variants.split(",")), key=lambda name: name == "smoke"):
        if name not in VARIANTS:
            raise InputError(f'There is no variant "{name}". Choose from: {", ".join(VARIANTS)}.')
        if name == "smoke":
            config.data.options = ConfigDict({"training_videos": 12, "test_videos": 3, "seed": 0})
            config.data.splits = ConfigDict(CG_SPLITS)
        config.update(VARIANTS[name])
        config.update(further.get(name, {}))
    return config
