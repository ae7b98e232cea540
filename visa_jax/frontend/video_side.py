"""What is known of each clip's segments: their features, the labels of detectors or captions, and the probe's."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from dcl_visa.padding import pad_to
from visa_jax.data.clips import Clip, Clips
from visa_jax.data.labels import LEVELS
from visa_jax.data.sentence import Sentence
from visa_jax.frontend.nodes import Labels
from visa_jax.frontend.pipeline import FrontendConfig
from visa_jax.frontend.probe import Probe
from visa_jax.frontend.segments import caption_detections, resample, segment_labels
from visa_jax.frontend.text_table import TextTable
from visa_jax.network.inputs import KINDS

KEPT_NUMBERS = 2**26  # In each cache of inputs, which take about as long to compute as a training step does.
_OBJECT, _ACTION = KINDS.index("object"), KINDS.index("action")


class _Video(NamedTuple):
    """Whole numbers are rows of the table of texts."""

    duration: float
    captions: Int[np.ndarray, " t"]
    labels: Int[np.ndarray, "T N+n"]  # Each segment's detected objects, and then its actions.
    scores: Float[np.ndarray, "T N+n"]


class VideoSide:
    """Its methods take a clip's index, and need the `table` to have been embedded.

    Args:
        clips: With features or captions.
        config: Gives the sizes.
        table: Gets the captions and the labels.
        captions: The parse of each caption.
        probes: One for each clip, if the model has a probe. All have the same labels.
        detections: Whether the model reads detections.
    """

    def __init__(
        self,
        clips: Clips,
        config: FrontendConfig,
        table: TextTable,
        captions: Mapping[str, Sentence],
        probes: Sequence[Probe],
        detections: bool,
    ) -> None:
        self._clips, self._config, self._table, self._probes = clips, config, table, probes
        self._detections = detections or not probes
        self._videos = [self._index(clips[index], captions) for index in range(len(clips))]
        labels = [label.split(" ", 1) for label in (probes[0].labels if probes else ())]
        self._probe_kinds = np.array([KINDS.index(kind) for kind, _ in labels], np.int32)
        self._probe_rows = table.rows_of([text for _, text in labels])
        outputs = config.segments * (probes[0].weights.shape[1] if probes else 1)
        self._probed = functools.lru_cache(max(KEPT_NUMBERS // outputs, 1))(self._run_probe)

    def frames(self, index: int, each: int = 1) -> Float[np.ndarray, "T K F"]:
        """So many for `each` segment."""
        video = self._videos[index]
        rows = self._table.vectors[video.captions] if len(video.captions) else self._clips.features(index)
        return resample(rows, len(video.labels) * each).reshape(len(video.labels), each, -1)

    def embeddings(self, index: int) -> Float[np.ndarray, "T D"]:
        """The segments in the space of the word vectors, or zeros if neither captions nor a probe put them there."""
        if len((video := self._videos[index]).captions):
            return self.frames(index)[:, 0]
        return self._probed(index)[1] if self._probes else self._table.vectors[[0] * len(video.labels)]

    def sources(self, index: int) -> list[Labels]:
        """All the labels, for the matching graphs."""
        detected = [self._detected(index)] if self._detections else []
        return detected + ([self._from_probe(index)] if self._probes else [])

    def best_labels(self, index: int) -> tuple[Int[np.ndarray, "T N+n"], Float[np.ndarray, "T N+n"]]:
        """Each segment's objects and then its actions, with their scores: the detected ones, or else the probe's."""
        if self._detections:
            return self._videos[index].labels, self._videos[index].scores
        scores, known, kinds = self._probed(index)[0], self._probes[index].known, self._probe_kinds
        scores = scores - scores.mean(0)  # A label that the whole video has would not tell its moments apart.
        rows, best = [], []
        for level, size in ((kinds >= _OBJECT, self._config.objects), (kinds == _ACTION, self._config.actions)):
            order = np.flatnonzero(level & known)[np.argsort(-scores[:, level & known], kind="stable")[:, :size]]
            rows.append(pad_to(self._probe_rows[order], len(scores), size))
            best.append(pad_to(np.take_along_axis(scores, order, 1).clip(0) / 2, len(scores), size))
        return np.hstack(rows), np.hstack(best)

    def _run_probe(self, index: int) -> tuple[Float[np.ndarray, "T L"], Float[np.ndarray, "T D"]]:
        return self._probes[index](self.frames(index)[:, 0], self._videos[index].duration)

    def _detected(self, index: int) -> Labels:
        video, table = self._videos[index], self._table
        segments, slots = np.nonzero(video.labels)
        is_action = slots >= self._config.objects
        keys, numbers = np.unique(2 * video.labels[segments, slots] + is_action, return_inverse=True)
        scores = np.zeros((len(keys), len(video.labels)), np.float32)
        scores[numbers, segments] = 2 * video.scores[segments, slots]  # About as large as the probe's.
        rows, kinds = keys // 2, np.where(keys % 2, _ACTION, _OBJECT).astype(np.int32)
        return Labels(table.texts[rows], kinds, table.vectors[rows], scores, scores > 0, np.ones(len(keys), bool))

    def _from_probe(self, index: int) -> Labels:
        """Every segment has each of these labels, with a high or a low score."""
        scores, texts = self._probed(index)[0].T, self._table.texts[self._probe_rows]
        present, known = np.ones(scores.shape, bool), self._probes[index].known
        return Labels(texts, self._probe_kinds, self._probe_vectors, scores, present, known)

    @functools.cached_property
    def _probe_vectors(self) -> Float[np.ndarray, "L D"]:
        return self._table.vectors[self._probe_rows]

    def _index(self, clip: Clip, captions: Mapping[str, Sentence]) -> _Video:
        config, duration, detections, shape = self._config, clip.queries[0].duration, clip.detections or (), clip.shape
        if not shape:
            detections = tuple(caption_detections([captions[text] for text in clip.captions], duration))
        count = config.segment_count(shape[0] if shape else len(clip.captions))
        found = segment_labels(detections, duration, count)
        slots = [
            pair
            for segment in range(count)
            for level, size in zip(LEVELS, (config.objects, config.actions), strict=True)
            for pair in (found[level][segment] + [("", 0.0)] * size)[:size]
        ]
        labels, scores = self._table.rows_of([text for text, _ in slots]), np.array([x for _, x in slots], np.float32)
        return _Video(duration, self._table.rows_of(clip.captions), *(x.reshape(count, -1) for x in (labels, scores)))
