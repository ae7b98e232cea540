"""DCL on the generated world, sized for two CPU cores."""

from ml_collections import ConfigDict

from .dcl_base import base_config, with_variants


def get_config(variant: str = "") -> ConfigDict:
    return with_variants(base_config(), variant)
