"""Runs a trained network: clips in, each query's moments and the chance that it is present out."""

import functools
import logging
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import expit

from dcl_visa.training.inference import BatchRunner
from dcl_visa.training.task import Batch, Params
from visa_jax.data.clips import Clip, Clips
from visa_jax.data.predictions import Answer
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.gallery import encoder_evidence
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.presence import logit
from visa_jax.network.model import Visa
from visa_jax.storage import Trained

MOMENTS = 10  # For each query, at most.
MAX_SEGMENTS = 2**15
MAX_LEARNED_SEGMENTS = 1280  # In the paper's layers, time and memory grow with the square.
_MAX_STRETCH = 1.25  # Segments may be this much longer than any in training.
_BATCH = 32
_log = logging.getLogger(__name__)


class Predictor:
    def __init__(self, trained: Trained, frontend: Frontend) -> None:
        self.trained, self.frontend, config = trained, frontend, trained.config
        # A moment may be as long as a training video. With that bound, the spans grow in proportion to the length.
        self.network = Visa(config.network, longest=None if config.network.learned else config.frontend.segments)

        def rank(params: Params, batch: Batch) -> Float[Array, "B count 4"]:
            def best(example: Any) -> Array:
                rows = (predicted := self.network.bind({"params": params})(**example)).best(MOMENTS)
                return jnp.c_[rows, predicted.shares(rows[:, :2])]

            return jax.vmap(best)(batch)

        self._runner = functools.cache(lambda batch_size: BatchRunner(rank, trained.params, batch_size))

    def __call__(self, clips: Clips) -> dict[str | int, Answer]:
        """Each query's answer, in seconds, by its qid."""
        self.trained.metadata.check_vectors(self.frontend)
        groups: dict[int, list[int]] = {}
        for index in range(len(clips)):
            groups.setdefault(self._segment_factor(clips[index]), []).append(index)
        answers = {}
        for factor, indices in groups.items():
            corpus = self.corpus(group := clips.subset(indices))
            few = len(corpus) < _BATCH
            runner = self._runner(1 if few else max(_BATCH // factor ** (1 + self.network.config.learned), 1))
            ranked = runner(corpus, None if few else "grounding")
            shapes = (group[index].shape for index in range(len(group)) for _ in group[index].queries)
            for query, shape, *outputs in zip(
                corpus.queries, shapes, ranked, self._presences(group, corpus), strict=True
            ):
                answers[query.qid] = self._answer(query.duration, shape, *outputs)
        return answers

    def corpus(self, clips: Clips) -> Corpus:
        """For clips that need the same number of segments."""
        trained, factor = self.trained, self._segment_factor(clips[0])
        probes = [trained.probe] * len(clips) if trained.probe else []
        return Corpus(
            clips, self.frontend, self.network.config, probes, trained.metadata.detections, factor, bucketed=True
        )

    def _answer(self, duration: float, shape: tuple[int, ...], rows: Any, presence: Any) -> Answer:
        """`shape` is that of the video's features, and `rows` are as `rank` gives them."""
        times, chances, shares = np.hsplit(rows[rows[:, 2] >= 0].astype(float), [2, 3])
        if self.network.config.zero_shot:  # Its segments are seconds, but for the last.
            times = np.where(times > 1 - 1e-6, 1, np.minimum((times * shape[0]).round() / duration, 1))
        # Without a presence, there is only the head's own chance of hitting the label if the sentence is there.
        scores = chances if presence is None else presence * np.minimum.accumulate(shares / max(shares[0, 0], 1e-9))
        return Answer(np.hstack([times * duration, scores]).round(4).tolist(), presence)

    def _presences(self, clips: Clips, corpus: Corpus) -> list[float] | list[None]:
        if not (weights := self.trained.metadata.presence):
            return [None] * len(corpus)
        if references := self.trained.references:
            evidence = encoder_evidence(clips, self.frontend.embedder, references)
        else:
            evidence = np.array([corpus.evidence(index) for index in range(len(corpus))])
        return expit(logit(evidence, weights)).tolist()

    def _segment_factor(self, clip: Clip) -> int:
        """A video longer than any in training gets more segments: by a power of two, to bound the compilations."""
        network, segments, longest = (
            self.network.config,
            self.frontend.config.segments,
            self.trained.metadata.longest_video,
        )
        query = clip.queries[0]
        ratio = clip.shape[0] / segments if network.zero_shot else query.duration / longest / _MAX_STRETCH
        wanted = 2 ** math.ceil(math.log2(max(ratio, 1)))
        most = 2 ** int(math.log2(max((MAX_LEARNED_SEGMENTS if network.learned else MAX_SEGMENTS) / segments, 1)))
        if wanted > most:
            _log.warning("The video %s is too long for fine moments. Cut it into parts.", query.video)
        return min(wanted, most)
