"""Decides whether a user's training starts from the packaged model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from visa_jax.pretraining.recipe import CONFIG
from visa_jax.storage import ModelConfig

_PACKAGED = {
    "network.width": CONFIG.network.width,
    "network.head_width": CONFIG.network.head_width,
    "network.head": CONFIG.network.head,
    "network.graphs": CONFIG.network.graphs,
    "network.zero_shot": True,
    "frontend.pixels": CONFIG.frontend.pixels,
}


def starting_point(model: ModelConfig, data: Mapping[str, Any]) -> tuple[ModelConfig, str]:
    """Gives the settings to train with, and why they do not start from the packaged model, if they were meant to."""
    sources = data["options"]
    reasons = [f"the data has {name}" for name in ("features", "detections", "captions") if sources.get(name)]
    reasons += [] if sources.get("videos") else ["the data has no videos"]
    for name, value in _PACKAGED.items():
        section, setting = name.split(".")
        reasons += [f"model.{name} is not as there"] * (getattr(getattr(model, section), setting) != value)
    if model.frontend.encoder and not reasons:
        return model, ""
    frontend, network = (
        dataclasses.replace(model.frontend, encoder=""),
        dataclasses.replace(model.network, zero_shot=False),
    )
    return ModelConfig(frontend, network), reasons[0] if model.frontend.encoder else ""
