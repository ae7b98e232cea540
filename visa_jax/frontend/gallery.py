"""Many videos' frames in SigLIP's space, stacked so that one product compares a sentence with them all."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_visa.padding import pad_to
from visa_jax.data.clips import Clips
from visa_jax.frontend.embedder import Embedder

_CHUNK = 4096  # Frames.


class References(NamedTuple):
    """Some frames have a high cosine with any text. So a sentence's is judged beside those of these texts."""

    sentences: Float[np.ndarray, "R E"]  # Of `reference_sentences`.
    nonsense: Float[np.ndarray, "r E"]


class Gallery:
    def __init__(self, videos: Sequence[Float[np.ndarray, "T E"]], references: References) -> None:
        self._starts, self._references = np.cumsum([0, *map(len, videos)]), references
        frames, texts = np.concatenate(videos, dtype=np.float16), np.concatenate(references, dtype=np.float32)
        chunks = np.split(frames, range(_CHUNK, len(frames), _CHUNK))
        usual, nonsense = np.split(np.concatenate([chunk @ texts.T for chunk in chunks]), [len(references[0])], 1)
        self._baselines = np.stack([usual.mean(1), nonsense.max(1)], 1)
        self._spreads = usual.std(1, keepdims=True)
        self._chunks = [jnp.asarray(pad_to(chunk, _CHUNK)) for chunk in chunks]

    def frames(self, video: int, start: int, end: int) -> Float[np.ndarray, "t E"]:
        """Those of a video from `start` to `end`."""
        first, last = self._starts[video] + (start, end)
        chunks = self._chunks[first // _CHUNK : (last - 1) // _CHUNK + 1]
        rows = np.concatenate([np.asarray(chunk) for chunk in chunks])[first % _CHUNK :]
        return rows[: end - start].astype(np.float32)

    def evidence(self, sentence: Float[np.ndarray, " E"]) -> tuple[Float[np.ndarray, "V 3"], Int[np.ndarray, " V"]]:
        """For each video, the evidence that it shows the sentence, and the frame that matches best.

        The evidence is how far the sentence's cosine stands above those of usual sentences, how far above those of
        nonsense, and how much more the sentence itself is like nonsense than like a usual one. One frame may match by
        chance, so the cosines are averaged over two.
        """
        cosines = np.concatenate([_products(chunk, sentence) for chunk in self._chunks])[: self._starts[-1]]
        margins = (cosines[:, None] - self._baselines) / self._spreads
        following, firsts = np.arange(len(margins)) + 1, self._starts[:-1]
        following[self._starts[1:] - 1] = np.maximum(self._starts[1:] - 2, firsts)
        pairs = (margins + margins[following]) / 2
        best = np.flatnonzero(pairs[:, 0] == np.maximum.reduceat(pairs[:, 0], firsts).repeat(np.diff(self._starts)))
        best = best[np.searchsorted(best, firsts)]
        usual, nonsense = ((texts @ sentence).max() for texts in self._references)
        return np.c_[pairs[best], np.full(len(best), max(nonsense - usual, 0))], best - firsts


def encoder_evidence(clips: Clips, embedder: Embedder, references: References) -> Float[np.ndarray, "Q 3"]:
    """For each query of each clip."""
    evidence = []
    for index in range(len(clips)):
        gallery = Gallery([clips.features(index)], references)
        vectors = embedder.texts([query.text for query in clips[index].queries])
        evidence += [gallery.evidence(vector)[0][0] for vector in vectors]
    return np.array(evidence)


@jax.jit
def _products(frames: Float[Array, "T E"], sentence: Float[Array, " E"]) -> Float[Array, " T"]:
    """NumPy is many times slower at reading float16."""
    return jnp.sum(frames * sentence, 1)
