"""DCL on the generated world, sized for two CPU cores."""

from ml_collections import ConfigDict

from .dcl_base import base_config, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.supervision.timing = 0.03  # So few videos' answers do not tell when a collision happens.
    return with_variants(config, variant)
