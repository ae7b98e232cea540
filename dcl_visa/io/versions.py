"""Keeps what earlier releases stored readable: the format versions, stored configs and changed defaults.

Raising a version needs code that still reads the old one, and a new sample in tests/frozen.
"""

import copy
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from etils import epath

from dcl_visa.errors import InputError
from dcl_visa.io import files

VERSIONS = {"model": 3, "workdir": 3, "checkpoint": 1, "prepared data": 1, "generated world": 1, "index": 1}
FIXED_CAMERA = "packaged:fixed_camera"  # Names the DCL weights that release 0.1 packaged.
KEY = "format_version"
MARKER = "format.json"  # Holds the version of a folder that has no manifest.


class ChangedDefault(NamedTuple):
    """In a config that was stored before `version`, the value `old` was nobody's choice, and `new` takes its place."""

    setting: str  # Its path in an experiment's config. A model stores the section "model".
    old: Any
    new: Any
    version: int  # Of models and workdirs alike: raise both.


CHANGED_DEFAULTS = (
    ChangedDefault("model.perception.concepts.repeat_penalty", 3.0, 0.0, version=2),
    ChangedDefault("model.dynamics.rigid.staged", True, False, version=2),
    ChangedDefault("model.dynamics.rigid.future_threshold", 0.1, 0.5, version=2),
    ChangedDefault("model.dynamics.rigid.removal_threshold", 0.35, 0.5, version=2),
)
# These make another network or another run, so a stored model or config.json keeps the old value. The command that
# started a workdir still opens it.
CHANGED_RECIPES = (
    ChangedDefault("model.dynamics.route", "rigid", "learned", version=3),  # An earlier model has no weights for it.
    ChangedDefault("supervision.timing", 0.0, 0.03, version=3),
    ChangedDefault("start.backbone", "", "timm/resnet18.a1_in1k", version=3),  # DCL's variant "paper", as are the next.
    ChangedDefault("model.perception.concepts.backbone", "small", "frozen_resnet18", version=3),
    ChangedDefault("model.perception.concepts.motion_features", "boxes", "unsigned_boxes", version=3),
    ChangedDefault("stages.refined_concepts.steps", 250, 600, version=3),
    ChangedDefault("stages.box_dynamics.steps", 300, 1500, version=3),
    ChangedDefault("start.model", FIXED_CAMERA, "", version=2),
    ChangedDefault("supervision.programs", "both", "pretrained", version=3),
    ChangedDefault("model.network.matching", False, True, version=2),
    ChangedDefault("model.network.word_match", False, True, version=2),
    ChangedDefault("model.network.learned_share", 1.0, 0.0, version=2),
    ChangedDefault("model.frontend.use_probe", False, True, version=2),
    ChangedDefault("stages.grounding.steps", 2200, 600, version=2),  # visa_small.
    ChangedDefault("stages.grounding.steps", 600, 1200, version=2),  # visa_qvh_captions.
    ChangedDefault("model.frontend.objects", 6, 10, version=2),
    ChangedDefault("model.network.events", 4, 2, version=2),
    ChangedDefault("model.network.dropout", 0.2, 0.3, version=2),
    ChangedDefault("model.network.learned_share", 0.02, 0.0, version=2),
    ChangedDefault("model.network.learned_share", 0.02, 1.0, version=2),
    ChangedDefault("stages.grounding.steps", 20_000, 2000, version=2),  # visa_charades_cg and visa_activitynet_cg.
    ChangedDefault("stages.grounding.steps", 20_000, 8000, version=2),
    ChangedDefault("stages.grounding.learning_rate", 2e-4, 3e-3, version=2),
    ChangedDefault("model.network.width", 512, 64, version=2),
    ChangedDefault("model.network.head_width", 128, 64, version=2),
    ChangedDefault("model.network.frame_scale", 1.0, 0.05, version=2),
    ChangedDefault("objective.divergence_weight", 1.0, 20.0, version=2),
    ChangedDefault("model.frontend.encoder", "", "google/siglip2-base-patch16-224", version=2),  # visa_videos.
    ChangedDefault("model.network.zero_shot", False, True, version=2),
    ChangedDefault("data.optional", [], ["videos"], version=2),
)
ADDED_STAGES = {"physics": 3, "tuned_physics": 3}  # By version. A run that began earlier goes on without them.
FIRST_PERCEPTION = {"any_camera": False, "detector_levels": 2}  # What release 0.1's DCL had no settings for.
# What release 0.1's VISA had no settings for, by section.
_FIRST_VISA: dict[str, dict[str, Any]] = {
    "data": {"labels": "", "action_names": "", "optional": []},
    "network": {
        "matching": False,
        "word_match": False,
        "frame_scale": 1.0,
        "confidence": 1.7,
        "zero_shot": False,
        "scene_cut": 0.8,
    },
    "frontend": {
        "encoder": "",
        "use_probe": False,
        "neighbours": 8,
        "probe": {"labels": 512, "folds": 10, "penalty": 1000.0},
    },
}


def migrate_config(stored: Any) -> Any:
    """Gives a stored config in today's form. Every reader of one calls this, and the file is never rewritten.

    Each step must leave alone a config that is in today's form already, or that lacks the step's section.

    Args:
        stored: The JSON value of a workdir's config.json, or of the `config` in a model's manifest.

    Returns:
        A copy, as this release would have written it for the same settings.
    """
    match config := copy.deepcopy(stored):
        case {"data": {"builder": str(builder)}}:  # Release 0.1 had no folder of builders.
            config["data"]["builder"] = re.sub(
                r"^(dcl_visa\.data_prep)\.(clevrer|grounding):", r"\1.builders.\2:", builder
            )
    match config:
        case {"supervision": dict(supervision)}:
            config["supervision"] = {"timing": 0.0} | supervision
    match config:
        case {"model": {"network": dict(), "frontend": dict()} as model, "data": dict(data)}:
            config["model"], config["data"] = migrate_config(model), _FIRST_VISA["data"] | data
        case {"model": {"perception": dict(perception)} as model} if "any_camera" not in perception:
            config["model"], start = migrate_config(model), config.get("start", {})
            config["supervision"] = {"max_objects": 32} | config.get("supervision", {})
            if not start.get("model") and (start.get("fixed") or start.get("tuned")):
                start["model"] = FIXED_CAMERA
        case {"perception": dict(perception)}:
            config["perception"] = FIRST_PERCEPTION | perception
        case {"network": dict(), "frontend": dict()}:
            config |= {name: copy.deepcopy(_FIRST_VISA[name]) | config[name] for name in ("network", "frontend")}
    return config


def with_new_defaults(stored: Any, version: int) -> Any:
    """Copies a migrated config of this format version, with today's defaults wherever it holds the old ones."""
    config = copy.deepcopy(stored)
    for change, section, name in _changed_since(version, config):
        if change in CHANGED_DEFAULTS and section[name] == change.old:
            section[name] = change.new
    return config


def with_old_defaults(settings: Any, version: int, stored: Any = None) -> Any:
    """The reverse: what the command that gives `settings` today gave at this format version.

    Args:
        settings: A config's JSON value.
        version: The format version to go back to.
        stored: The config that was stored then. Where it lacks the old default, a value was chosen, and so stays.

    Returns:
        A copy.
    """
    config = copy.deepcopy(settings)
    chosen = [change for change, section, name in _changed_since(version, stored) if section[name] != change.old]
    for change, section, name in reversed(list(_changed_since(version, config))):
        if section[name] == change.new and change not in chosen:
            section[name] = change.old
    for stage, added in ADDED_STAGES.items():
        if added > version:
            config.get("stages", {}).pop(stage, None)
    return config


def _changed_since(version: int, config: Any) -> Iterator[tuple[ChangedDefault, dict[str, Any], str]]:
    """Each later change of a setting that the config has, with the setting's section and its name there."""
    for change in CHANGED_DEFAULTS + CHANGED_RECIPES:
        section, (*path, name) = config, change.setting.split(".")
        for key in path:
            section = section.get(key) if isinstance(section, dict) else None
        if change.version > version and isinstance(section, dict) and name in section:
            yield change, section, name


def stamp(kind: str) -> dict[str, int]:
    return {KEY: VERSIONS[kind]}


def check_version(kind: str, stored: Any, where: object) -> int:
    """Gives the version of a JSON document that began as a `stamp`. Read nothing else of it first: all may differ."""
    version = stored.get(KEY) if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{where} is no {kind} of dcl-visa: it has no {KEY}. Check the path, or copy it again.")
    if version > VERSIONS[kind]:
        raise InputError(
            f"{where} has format version {version}, newer than this release's {VERSIONS[kind]}. Upgrade dcl-visa."
        )
    return version


def check_folder(kind: str, folder: files.PathLike) -> int:
    """Gives the folder's version. One without a marker has the first."""
    marker = epath.Path(folder) / MARKER
    return check_version(kind, files.read_json(marker), marker) if marker.exists() else 1


def mark_folder(kind: str, folder: files.PathLike) -> None:
    if not (marker := epath.Path(folder) / MARKER).exists():
        files.write_json(marker, stamp(kind))
