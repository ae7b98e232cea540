"""VISA at full size on Charades-CG, with I3D features."""

from ml_collections import ConfigDict

from .visa_base import benchmark_config


def get_config(variant: str = "") -> ConfigDict:
    return benchmark_config("data/charades_cg", "features", 2000, variant)
