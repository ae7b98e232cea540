"""How the packaged weights are made, from those of `dcl_packaged`: perception learns any camera and surface."""

from ml_collections import ConfigDict

from .dcl_base import VARIED, base_config, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.data.update(builder=VARIED, root="data/varied")
    config.data.videos.update(train=2400, validation=150, test=0)
    config.start.update(model="packaged:fixed_camera", fixed="propnet", tuned="concepts")
    config.model.perception.update(any_camera=True, detector_width=40, detector_levels=3)
    config.supervision.update(max_objects=7, answers_per_example=24)
    config.stages.detector.update(steps=16_000, batch_size=12, learning_rate=5e-3)
    config.stages.refined_concepts.update(steps=4500, checkpoint_every=500)
    config.stages.all_questions.update(steps=150, learning_rate=3e-4)
    config.stages.physics.steps = 2400
    return with_variants(config, variant)
