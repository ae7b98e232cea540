"""The packaged model's settings, and the run that makes it."""

import numpy as np

from dcl_visa.io.files import PathLike
from dcl_visa.runtime import user_cache
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.trainer import fit
from visa_jax.frontend.gallery import References
from visa_jax.frontend.metadata import Metadata, vector_signs
from visa_jax.frontend.pipeline import HASHED_WIDTH, Frontend, FrontendConfig
from visa_jax.frontend.pixels import PixelConfig
from visa_jax.frontend.presence import NONSENSE, reference_sentences
from visa_jax.network.config import NetworkConfig
from visa_jax.pretraining.curves import SEGMENTS
from visa_jax.pretraining.task import CurvesTask
from visa_jax.siglip.encoder import SIGLIP
from visa_jax.storage import ModelConfig, Trained

# It matches no labels, so it needs no word vectors and no probe.
CONFIG = ModelConfig(
    FrontendConfig(SEGMENTS, 1, use_probe=False, vectors="hashed", encoder=SIGLIP, pixels=PixelConfig(actions="")),
    NetworkConfig(width=32, matching=False, zero_shot=True, similarity="none", confidence=0.8),
)
# Longer training fits the generator better, and real curves worse.
SCHEDULE = Schedule(1200, 32, 4e-3, weight_decay=0.02, optimizer="muon", log_every=200)
# Fitted on the tuning half of the model-labelled clips, by `python -m any_video.calibrate` in benchmarks.
PRESENCE = (1.33343, 1.0343, -70.55009, -1.39758)


def pretrain(workdir: PathLike, schedule: Schedule = SCHEDULE) -> Trained:
    """Trains or resumes."""
    frontend = Frontend(CONFIG.frontend, user_cache())
    references = References(
        *(frontend.embedder.texts(texts).astype(np.float16) for texts in (reference_sentences(), NONSENSE))
    )
    params = fit(CurvesTask(CONFIG.network), range(2**16), schedule, workdir=workdir, stage="curves", seed=0)
    metadata = Metadata(
        source="videos",
        detections=False,
        feature_width=references.sentences.shape[1],
        word_width=HASHED_WIDTH,
        vector_signs=vector_signs(frontend),
        longest_video=CONFIG.frontend.segments,
        constant_interval=(0.0, 1.0),
        presence=PRESENCE,
        encoder=frontend.embedder.identity,
    )
    return Trained(CONFIG, metadata, {"zero_shot": params}, references=references)
