"""VISA on QVHighlights' queries, with a caption for every two seconds as the video side."""

from ml_collections import ConfigDict

from dcl_visa.training.schedule import Schedule

from .visa_base import base_config, own_files, with_variants


def get_config(variant: str = "") -> ConfigDict:
    splits = {"train": "train.jsonl", "validation": "validation.jsonl"}
    data = own_files("data/qvhighlights", splits, captions="captions.jsonl.gz")
    config = base_config(data, Schedule(1200, 16, 3e-3, weight_decay=0.05))
    config.model.frontend.update(segments=75, frames_per_segment=1, objects=10, actions=2)
    config.model.network.update(width=32, events=2, similarity="captions", dropout=0.3)
    config.objective.reversed_share = 0.5
    return with_variants(config, variant, smoke={"data": {"options": {"captioned": True}}})
