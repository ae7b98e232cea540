"""VISA on Charades-CG with one CLIP feature a second, sized for two CPU cores."""

from ml_collections import ConfigDict

from dcl_visa.training.schedule import Schedule

from .visa_base import CG_SPLITS, base_config, own_files, with_variants


def get_config(variant: str = "") -> ConfigDict:
    data = own_files("data/charades", CG_SPLITS, features="features")
    labels = {"labels": "train_labels.jsonl", "action_names": "actions.txt"}
    data |= labels | {"optional": (*labels.values(), *(file for name, file in CG_SPLITS.items() if name != "train"))}
    config = base_config(data, Schedule(450, 32, 3e-3, weight_decay=0.05))
    config.model.frontend.update(segments=40, frames_per_segment=1)
    config.model.network.update(width=32, events=2, dropout=0.3, confidence=1.2)
    paper = {
        "model": {
            "frontend": {"segments": 20, "actions": 8},
            "network": {"events": 4, "event_layers": 1, "dropout": 0.1, "frame_scale": 0.05},
        },
        "objective": {"divergence_weight": 20.0},  # With less, the posterior passes the label on.
    }
    return with_variants(config, variant, paper=paper)
