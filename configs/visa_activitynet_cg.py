"""VISA at full size on ActivityNet-CG, with C3D features."""

from ml_collections import ConfigDict

from .visa_base import benchmark_config


def get_config(variant: str = "") -> ConfigDict:
    return benchmark_config("data/activitynet_cg", "sub_activitynet_v1-3.c3d.hdf5", 8000, variant)
