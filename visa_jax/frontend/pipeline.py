"""The front end's settings, and the parser, vectors and vision models that they name."""

import dataclasses
import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from jaxtyping import Float

from dcl_visa.io.files import PathLike
from visa_jax.data.sentence import Sentence
from visa_jax.frontend.embedder import Embedder
from visa_jax.frontend.pixels import PixelConfig, VideoExtractor
from visa_jax.frontend.probe import ProbeConfig
from visa_jax.frontend.roles import ParsedRoles, StoredRoles
from visa_jax.frontend.vectors import GloveVectors, HashedVectors, HubVectors, Vectors

HASHED_WIDTH = 64


@dataclasses.dataclass(frozen=True)
class FrontendConfig:
    segments: int = 32  # T, at most. A longer video gets longer segments.
    frames_per_segment: int = 2  # K.
    objects: int = 4  # N_1 and N_2: a segment keeps its best labels.
    actions: int = 2
    neighbours: int = 8  # k: in the matching graphs, a sentence's node has edges to so many labels.
    use_probe: bool = True  # Not for captions.
    probe: ProbeConfig = dataclasses.field(default_factory=ProbeConfig)
    vectors: Literal["hub", "glove", "hashed"] = "hub"
    vector_source: str = HubVectors.model  # The hub model's name or folder, or the GloVe file.
    role_model: str = ParsedRoles.model
    # A SigLIP's name or folder. It embeds frames and phrases for `zero_shot`, and `pixels` is then not used.
    encoder: str = ""
    pixels: PixelConfig = dataclasses.field(default_factory=PixelConfig)  # For raw videos.
    # The paper's word-order test, and the baselines.
    word_order: Literal["given", "shuffled", "bag"] = "given"
    sees: Literal["both", "query", "video"] = "both"

    def segment_count(self, rows: int) -> int:
        """For a video with so many features or captions."""
        return min(self.segments, -(-rows // self.frames_per_segment))


@dataclasses.dataclass(frozen=True)
class Frontend:
    """Each part is loaded when it is first used."""

    config: FrontendConfig
    cache: PathLike
    role_file: PathLike | None = None  # In place of the parser.

    @property
    def parses_english(self) -> bool:
        return not self.role_file and self.config.role_model.startswith("en_")

    def in_word_order(self, text: str) -> str:
        """A query as the model reads it."""
        words = text.split()
        if self.config.word_order == "shuffled":
            # The capital and the full stop would give away which words stood first and last.
            words = " ".join(words).rstrip(".!? ").split()
            words[0] = words[0].lower()
            np.random.default_rng(zlib.crc32(text.encode())).shuffle(words)
            words[0], words[-1] = words[0].capitalize(), words[-1] + "." * (len(words) > 1)
        return " ".join(words)

    @functools.cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.config.encoder, self.cache)

    @functools.cached_property
    def extractor(self) -> Embedder | VideoExtractor:
        return self.embedder if self.config.encoder else VideoExtractor(self.config.pixels, self.cache)

    @functools.cached_property
    def roles(self) -> Callable[[Sequence[str]], list[Sentence]]:
        return StoredRoles(self.role_file) if self.role_file else ParsedRoles(self.config.role_model, self.cache)

    @functools.cached_property
    def vectors(self) -> Vectors:
        if self.config.vectors == "hub":
            return HubVectors(self.config.vector_source, self.cache)
        return (
            GloveVectors(self.config.vector_source) if self.config.vectors == "glove" else HashedVectors(HASHED_WIDTH)
        )

    @functools.cached_property
    def sample_vector(self) -> Float[np.ndarray, " D"]:
        """One text's vector, which tells one source of vectors from another."""
        return self.vectors(["the man"])[0]
