"""What a model knows of its training data, so that it can refuse input of another kind."""

import dataclasses
import logging
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from dcl_visa.errors import InputError
from visa_jax.data.clips import Clips
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.probe import Probe
from visa_jax.metrics import constant_interval

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Metadata:
    source: Literal["features", "videos", "captions"]  # Of the segments' features.
    detections: bool
    feature_width: int
    word_width: int
    vector_signs: str  # Of `Frontend.sample_vector`.
    longest_video: float  # In seconds.
    constant_interval: tuple[float, ...]
    probe_labels: tuple[str, ...] = ()
    # The weights of `presence.logit`, which may be negative. Release 0.1 had none.
    presence: tuple[Annotated[float, Field(gt=-np.inf)], ...] = ()
    encoder: str = ""  # The identity of the SigLIP.

    @classmethod
    def from_training(cls, clips: Clips, corpus: Corpus, frontend: Frontend, probe: Probe | None) -> Self:
        """`clips` are the training clips, before any features were extracted from their videos."""
        raw, queries = clips[0], [query for index in range(len(clips)) for query in clips[index].queries]
        source: Any = "captions" if raw.captions else "features" if raw.shape else "videos"
        inputs = source, corpus.has_detections, corpus.feature_width
        longest = max(query.duration for query in queries)
        constant, labels = constant_interval(queries), probe.labels if probe else ()
        return cls(*inputs, corpus.word_width, vector_signs(frontend), longest, constant, labels)

    def check_sources(self, features: bool, videos: bool, detections: bool, captions: bool) -> None:
        if self.source != ("captions" if captions else "features" if features else "videos" if videos else None):
            raise InputError(
                f"The model was trained on {self.source}. Give --{self.source}, and nothing in their place."
            )
        if self.detections and not (detections or videos):
            _log.warning("The model was trained with detections, and may do worse now. Give them, or the videos.")
        elif detections and not self.detections:
            _log.info("The model was trained without detections, so they are not read.")

    def check_vectors(self, frontend: Frontend) -> None:
        signs = vector_signs(frontend)
        if len(signs) != self.word_width:
            cause = f"have width {len(signs)}, and the model was trained on width {self.word_width}"
        elif np.mean(list(map(str.__eq__, signs, self.vector_signs))) < 0.95:  # Rounding can flip a few.
            cause = "are not those that the model was trained on"
        else:
            return
        raise InputError(
            f"The word vectors of {frontend.config.vector_source} {cause}. Give the model's with --vectors."
        )

    def check_encoder(self, frontend: Frontend) -> None:
        if self.encoder and frontend.embedder.identity != self.encoder:
            raise InputError(
                f"{frontend.config.encoder} is not the model's encoder: its weights differ from those that the model "
                "was fitted to. Give a folder with those as --encoder. The hub keeps a model's earlier revisions."
            )


def vector_signs(frontend: Frontend) -> str:
    return "".join(np.where(frontend.sample_vector < 0, "-", "+"))
