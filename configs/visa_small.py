"""VISA on generated stories, sized for two CPU cores."""

from ml_collections import ConfigDict

from dcl_visa.trainer import Schedule

from .visa_base import base_config, with_variants

_SPLITS = ("train", "test_trivial", "novel_composition", "novel_word")


def get_config(variant: str = "") -> ConfigDict:
    data = {
        "builder": "dcl_visa.data_prep.grounding:generated_stories",
        "options": {"training_videos": 2500, "test_videos": 200, "seed": 0},
        "root": "data/stories",
        "splits": {name: f"{name}.json" for name in _SPLITS},
    }
    config = base_config(data, Schedule(2200, 8, 3e-3, weight_decay=0.05, optimizer="muon"))
    config.model.frontend.update(objects=3, actions=1)
    config.objective.queries_per_video = 6
    smoke = {"data": {"options": {"training_videos": 12, "test_videos": 3}}}
    paper = {"stages": {"grounding": {"steps": 3600, "learning_rate": 2e-3}}}  # Its steps cost less, and teach less.
    return with_variants(config, variant, smoke=smoke, paper=paper)
