"""DCL with the paper's settings (appendices A to D), on the official CLEVRER files."""

from ml_collections import ConfigDict

from .dcl_base import base_config, read_from, with_variants

_VIDEOS, _EPOCHS, _BATCH = 10_000, 20, 8


def get_config(variant: str = "") -> ConfigDict:
    config = with_variants(base_config(), "paper")
    read_from(config)
    config.data.update(use_proposals=True, videos={"test": -1})
    config.start.backbone = "timm/resnet34.a1_in1k"
    config.model.perception.concepts.update(backbone="resnet34", object_width=256)
    config.model.parser.update(embedding=300, hidden=256)
    config.model.dynamics.propnet.width = 512
    config.supervision.update(crops_per_example=192, consistency=0.0)  # Six tracks in all 32 sampled frames.
    config.supervision.timing = 0.0
    for stage in ("concepts", "refined_concepts", "box_dynamics", "patch_dynamics", "all_questions"):
        config.stages[stage].update(
            steps=_EPOCHS * _VIDEOS // _BATCH,
            batch_size=_BATCH,
            optimizer="adamw",
            learning_rate=1e-4,
            warmup_fraction=0.0,
            cosine_decay=False,
            weight_decay=0.0,
            checkpoint_every=500,
        )
    # The paper gives no schedule for the parser, and has no detector. Ours lets the model work on a bare video.
    config.stages.parser.update(steps=5000, batch_size=64, learning_rate=1e-3)
    config.stages.detector.steps = 20_000
    if "smoke" in variant.split(","):  # A CPU takes a minute for one video with the ResNet.
        config.start.backbone = ""
        config.model.perception.concepts.update(backbone="small", object_width=32)
        config.model.parser.update(embedding=32, hidden=64)
        config.model.dynamics.propnet.width = 64
        config.stages.parser.learning_rate = 1e-2
    return with_variants(config, variant)
