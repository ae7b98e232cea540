"""A trained VISA: encode a video once and ground many sentences in it."""

import dataclasses
import functools
import logging
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array, Float

from dcl_visa.errors import InputError
from dcl_visa.io import export
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Findings, ProblemsError
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.page import Report
from dcl_visa.runtime import user_cache
from dcl_visa.settings import build_settings
from dcl_visa.training.inference import BatchRunner
from dcl_visa.training.task import Batch, Params
from visa_jax.data.clips import Clip, Clips, Sources, read_clips
from visa_jax.data.features import ARRAY_SUFFIXES
from visa_jax.data.inspection import query_problems, usable_clips
from visa_jax.data.predictions import Moments, windows_of
from visa_jax.data.query import UNKNOWN, Query
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.metadata import Metadata
from visa_jax.frontend.pipeline import Frontend, FrontendConfig
from visa_jax.frontend.probe import Probe, blank_probe
from visa_jax.metrics import Rules, constant_scores, score_moments, score_notes
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import blank_inputs
from visa_jax.network.model import Visa
from visa_jax.reports.moments import moments_report

MODEL_KIND = "visa"
MOMENTS = 10  # For each query, at most.
MAX_SEGMENTS = 2**15
MAX_LEARNED_SEGMENTS = 1280  # In the paper's layers, time and memory grow with the square.
_MAX_STRETCH = 1.25  # Segments may be this much longer than any in training.
_BATCH = 32
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    frontend: FrontendConfig = dataclasses.field(default_factory=FrontendConfig)
    network: NetworkConfig = dataclasses.field(default_factory=NetworkConfig)

    def has_probe(self, captions: bool, detections: bool) -> bool:
        """Captions need none, and the paper's layers read its labels only for want of detections."""
        return self.frontend.use_probe and not captions and (self.network.matching or not detections)


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """What `Model.encode` made of a video. Its members are internal."""

    clip: Clip
    features: Float[np.ndarray, "t F"] | None
    name: str
    folder_fps: float

    def with_sentence(self, sentence: str) -> Clips:
        query = dataclasses.replace(self.clip.queries[0], text=sentence)
        return Clips([self.clip._replace(queries=(query,))], lambda _: cast(np.ndarray, self.features))


class Model:
    """A trained VISA, made by `load`. `encode`, `ground`, `explain` and `save` are public; all else is internal."""

    def __init__(
        self, config: ModelConfig, metadata: Metadata, params: Params, frontend: Frontend, probe: Probe | None = None
    ) -> None:
        self.config, self.metadata, self._params, self.frontend, self._probe = config, metadata, params, frontend, probe
        # A moment may be as long as a training video. With that bound, the spans grow in proportion to the length.
        self._network = network = Visa(
            config.network, longest=None if config.network.learned else config.frontend.segments
        )

        def rank(params: Params, batch: Batch) -> Float[Array, "B count 3"]:
            def best(example: Any) -> Array:
                return network.bind({"params": params})(**example).best(MOMENTS)

            return jax.vmap(best)(batch)

        self._runner = functools.cache(lambda batch_size: BatchRunner(rank, params, batch_size))

    def save(self, folder: PathLike) -> None:
        """Writes the weights and settings to `folder`, from which `load` reads them on any machine."""
        config, metadata = dataclasses.asdict(self.config), dataclasses.asdict(self.metadata)
        params = {**self._params, **({"probe": self._probe.arrays()} if self._probe else {})}
        export.save_model(folder, kind=MODEL_KIND, config=config, metadata=metadata, params=params)

    def encode(
        self,
        video: PathLike,
        *,
        features: PathLike | None = None,
        detections: PathLike | None = None,
        captions: PathLike | None = None,
        duration: float | None = None,
        fps: float = FOLDER_FPS,
    ) -> EncodedVideo:
        """Reads a video and runs the pretrained vision models on it: the slow step, which no sentence affects.

        Args:
            video: A video, a folder of frames, a .npy or .npz file of features, or an id in `features` or `captions`.
            features: A folder of VIDEO.npy or VIDEO.npz, or an HDF5 file.
            detections: JSON lines of object and action labels.
            captions: JSON lines of captions, in place of features and detections.
            duration: In seconds. It is needed unless `video` is a video or a folder of frames.
            fps: The frame rate of a folder of frames.

        Returns:
            The video, ready for any number of calls to `ground` and `explain`.
        """
        path, findings = Path(video), Findings()
        if is_array := path.suffix.lower() in ARRAY_SUFFIXES:
            features = path
        has_pixels = not is_array and (os.path.exists(path) or not (features or captions))
        self.metadata.check_sources(bool(features), has_pixels, bool(detections), bool(captions))
        if not (has_pixels if duration is None else 0 < duration < math.inf):
            raise InputError(f"Give the duration of {video}, in seconds above 0, with --duration.")
        query = Query("", path.stem if is_array else path.name, "video", duration or UNKNOWN)
        detections = detections if self.metadata.detections else None
        clip_files = Sources(features, None, detections, captions, findings.fatal).find([query])[0]
        clips = read_clips([clip_files._replace(videos=path if has_pixels else None)], fps)
        usable_clips(clips, "", self.metadata.feature_width, False, findings)
        if problems := findings.fatal.found + findings.skippable.found:
            raise ProblemsError(problems)
        clips = self.frontend.extractor(clips, fps, self.metadata.detections)
        return EncodedVideo(clips[0], clips.features(0) if clips[0].shape else None, os.fspath(video), fps)

    def ground(self, video: EncodedVideo | PathLike, sentence: str) -> dict[str, Any]:
        """Finds the moment that a sentence describes.

        Args:
            video: From `encode`, or the path of a video.
            sentence: What to find.

        Returns:
            The video's `duration`, and up to ten `moments`, best first, each with `start`, `end` and `score`.
            Times are in seconds.
        """
        clips = self._encoded(video, sentence).with_sentence(sentence)
        (rows,) = self.predict(clips).values()
        moments = [dict(zip(("start", "end", "score"), row, strict=True)) for row in rows]
        return {"moments": moments, "duration": clips[0].queries[0].duration}

    def explain(self, video: EncodedVideo | PathLike, sentence: str) -> Report:
        """Shows how `ground` comes to its moments: their frames, both graphs and the correspondence.

        Args:
            video: From `encode`, or the path of a video.
            sentence: What to find.

        Returns:
            An HTML page, which a notebook displays and `save` writes. Its `result` is what `ground` gives.
        """
        video = self._encoded(video, sentence)
        result, clips = self.ground(video, sentence), video.with_sentence(sentence)
        corpus = self._corpus(clips, self._segment_factor(clips[0].queries[0]))
        return moments_report(result, video.name, clips[0], video.folder_fps, corpus, self._network, self._params)

    def _encoded(self, video: EncodedVideo | PathLike, sentence: str) -> EncodedVideo:
        self.check_sentence(sentence)  # Before the time is spent on the video.
        return video if isinstance(video, EncodedVideo) else self.encode(video)

    def check_sentence(self, sentence: str) -> None:
        query = Query(f"{sentence!r:.60}", "", sentence, UNKNOWN)
        if sentence.encode(errors="replace").decode() != sentence:
            raise InputError(f"The query {query.qid} is not UTF-8 text. Check the terminal's encoding.")
        if problems := list(query_problems(query, self.frontend.parses_english)):
            raise ProblemsError(problems)

    def predict(self, clips: Clips) -> dict[str | int, Moments]:
        """Each query's ranked moments, in seconds, by its qid."""
        self.metadata.check_vectors(self.frontend)
        groups: dict[int, list[int]] = {}
        for index in range(len(clips)):
            groups.setdefault(self._segment_factor(clips[index].queries[0]), []).append(index)
        moments = {}
        for factor, indices in groups.items():
            corpus = self._corpus(clips.subset(indices), factor)
            alone = len(corpus) == 1
            runner = self._runner(1 if alone else max(_BATCH // factor ** (1 + self.config.network.learned), 1))
            for query, rows in zip(corpus.queries, runner(corpus, None if alone else "grounding"), strict=True):
                seconds = rows[rows[:, 2] >= 0].astype(float) * [query.duration, query.duration, 1]
                moments[query.qid] = seconds.round(4).tolist()
        return moments

    def _corpus(self, clips: Clips, segment_factor: int) -> Corpus:
        probes = [self._probe] * len(clips) if self._probe else []
        return Corpus(
            clips, self.frontend, self.config.network, probes, self.metadata.detections, segment_factor, bucketed=True
        )

    def _segment_factor(self, query: Query) -> int:
        """A video longer than any in training gets more segments: by a power of two, to bound the compilations."""
        wanted = 2 ** math.ceil(math.log2(max(query.duration / self.metadata.longest_video / _MAX_STRETCH, 1)))
        limit = MAX_LEARNED_SEGMENTS if self.config.network.learned else MAX_SEGMENTS
        most = 2 ** int(math.log2(max(limit / self.config.frontend.segments, 1)))
        if wanted > most:
            _log.warning("The video %s is too long for fine moments. Cut it into parts.", query.video)
        return min(wanted, most)

    def scores(self, queries: Sequence[Query], moments: Mapping[str | int, Moments], rules: Rules) -> dict[str, Any]:
        """The scores of what `predict` gave, beside those of the training set's best constant interval."""
        start, end = self.metadata.constant_interval
        constant, ranked = constant_scores(queries, (start, end), rules), windows_of(moments)
        return score_moments(queries, ranked, rules) | {"notes": score_notes(queries, ranked), "constant": constant}


def load(
    folder: PathLike, *, roles: PathLike | None = None, vectors: PathLike | None = None, cache: PathLike | None = None
) -> Model:
    """Loads a trained model.

    Args:
        folder: A workdir, or a folder from `Model.save`.
        roles: JSON lines of semantic roles, in place of the parser.
        vectors: The model's GloVe file or sentence encoder, if it has moved.
        cache: Keeps parses, vectors, video features and detections. By default, it is the user's cache folder.

    Returns:
        The model, with which to `encode` videos and `ground` sentences.
    """
    stored = export.load_model(folder, kind=MODEL_KIND)
    config = build_settings(ModelConfig, stored.config, f"{folder}: config")
    metadata = build_settings(Metadata, stored.metadata, f"{folder}: metadata")
    has_probe = config.has_probe(metadata.source == "captions", metadata.detections)

    def init(key: Array) -> Params:
        inputs = blank_inputs(metadata.feature_width, metadata.word_width, 1 + (has_probe and metadata.detections))
        params = Visa(config.network).init(key, *inputs, np.zeros((1, 2)), method="losses")["params"]
        if has_probe:
            outputs = len(metadata.probe_labels) + metadata.word_width
            params["probe"] = blank_probe(metadata.feature_width, outputs)
        return params

    export.check_shapes(stored.params, jax.eval_shape(init, jax.random.key(0)), folder)
    params = dict(stored.params)
    probe = Probe.from_arrays(metadata.probe_labels, params.pop("probe")) if has_probe else None
    settings = dataclasses.replace(config.frontend, vector_source=os.fspath(vectors or config.frontend.vector_source))
    return Model(config, metadata, params, Frontend(settings, cache or user_cache(), roles), probe)
