"""Tunes the packaged concepts and physics on a folder of videos, with questions in train.csv and validation.csv."""

from ml_collections import ConfigDict

from .dcl_base import base_config, read_from, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    read_from(config, "data/videos")
    # Without boxes, the detector cannot be trained.
    config.start.update(fixed="parser,detector,propnet", tuned="concepts")
    config.supervision.programs = "both"  # For a user who takes the parser out of `fixed`, to train it.
    config.start.extension_boost = 10.0  # At the gentle rate below, most orange objects stay brown.
    for stage, steps in {"refined_concepts": 100, "all_questions": 30}.items():
        config.stages[stage].update(steps=steps, batch_size=8, optimizer="adamw", learning_rate=1e-4, log_every=10)
    return with_variants(config, variant)
