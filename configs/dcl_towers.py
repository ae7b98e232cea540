"""Block towers (section 4.5): `falling` and the positions are declared in a file, and learned from answers."""

from ml_collections import ConfigDict

from .dcl_base import TOWERS, base_config, read_from, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.concepts = "towers"
    config.data.update(builder=TOWERS, root="data/towers")
    config.data.videos.update(train=393, test=100)
    config.model.perception.concepts.update(motion_features="boxes", sampled_frames=8, backbone_width=12)
    config.model.dynamics.route = "observed"
    config.supervision.update(answers_per_example=8, crops_per_example=8)
    for stage, steps in {"parser": 400, "detector": 2000, "concepts": 300, "refined_concepts": 500}.items():
        config.stages[stage].update(steps=steps, checkpoint_every=500)
    variants = variant.split(",")
    if "own" in variants:  # Tunes the run on a folder of videos, with train.csv and validation.csv.
        read_from(config, "data/videos")
        config.start.update(model="runs/dcl_towers", fixed="parser,detector", tuned="concepts")
        config.stages.refined_concepts.update(steps=200, learning_rate=1e-3)
    return with_variants(config, ",".join(name for name in variants if name != "own"))
