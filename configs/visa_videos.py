"""VISA on a folder of clips, with train.csv and test.csv of moments. It is sized for a CPU and a few dozen clips."""

from ml_collections import ConfigDict

from dcl_visa.training.schedule import Schedule
from visa_jax.siglip.encoder import SIGLIP

from .visa_base import base_config, own_files, with_variants


def get_config(variant: str = "") -> ConfigDict:
    data = own_files("data/videos", {"train": "train.csv", "test": "test.csv"}, videos=".")
    config = base_config(data, Schedule(300, 8, 3e-3, weight_decay=0.05))
    config.model.frontend.update(segments=64, frames_per_segment=1, objects=3, actions=1)
    config.model.frontend.pixels.actions = ""  # The default recogniser is too heavy for a CPU.
    config.model.frontend.encoder = SIGLIP
    config.model.network.update(width=32, dropout=0.2, zero_shot=True)
    config.objective.queries_per_video = 4
    return with_variants(config, variant)
