"""How the packaged fixed-camera weights are made: `dcl_small` with more videos and longer training."""

from ml_collections import ConfigDict

from .dcl_base import base_config, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.videos.update(train=700, validation=100)
    config.supervision.programs = "templates"  # So the parser can be trained again without the videos.
    steps = {"parser": 3000, "detector": 18_000, "concepts": 400, "refined_concepts": 2500}
    for stage, count in (steps | {"box_dynamics": 2500, "patch_dynamics": 600, "all_questions": 400}).items():
        config.stages[stage].steps = count
    return with_variants(config, variant)
