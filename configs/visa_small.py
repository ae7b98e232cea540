"""VISA on generated stories, sized for two CPU cores."""

from ml_collections import ConfigDict

from dcl_visa.training.schedule import Schedule

from .visa_base import CG_SPLITS, STORIES, base_config, with_variants


def get_config(variant: str = "") -> ConfigDict:
    data = {
        "builder": STORIES,
        "options": {"training_videos": 2500, "test_videos": 200, "seed": 0},
        "root": "data/stories",
        "splits": CG_SPLITS,
    }
    config = base_config(data, Schedule(600, 8, 3e-3, weight_decay=0.05, optimizer="muon"))
    config.model.frontend.update(objects=3, actions=1)
    config.objective.queries_per_video = 6
    paper = {"stages": {"grounding": {"steps": 3600, "learning_rate": 2e-3}}}  # Its steps cost less, and teach less.
    return with_variants(config, variant, paper=paper)
