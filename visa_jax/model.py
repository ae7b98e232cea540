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
import jax.numpy as jnp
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
from visa_jax.frontend.metadata import TrainedOn
from visa_jax.frontend.pipeline import Frontend, FrontendConfig
from visa_jax.metrics import Rules, constant_scores, score_moments
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import SentenceInput, VideoInput
from visa_jax.network.model import Visa
from visa_jax.reports.moments import moments_report

MODEL_KIND = "visa"
MOMENTS = 10  # For each query, at most.
MAX_SEGMENTS = 1280  # Time and memory grow with the square.
_TOLERATED = 1.25  # Segments may be this much longer than any in training.
_BATCH = 32
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    frontend: FrontendConfig = dataclasses.field(default_factory=FrontendConfig)
    network: NetworkConfig = dataclasses.field(default_factory=NetworkConfig)


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """What `Model.encode` made of a video. Its members are internal."""

    clip: Clip
    features: Float[np.ndarray, "t F"] | None
    name: str
    folder_fps: float

    def asking(self, sentence: str) -> Clips:
        query = dataclasses.replace(self.clip.queries[0], text=sentence)
        return Clips([self.clip._replace(queries=(query,))], lambda _: cast(np.ndarray, self.features))


class Model:
    """A trained VISA, made by `load`. `encode`, `ground`, `explain` and `save` are public; all else is internal."""

    def __init__(self, config: ModelConfig, trained_on: TrainedOn, params: Params, frontend: Frontend) -> None:
        self.config, self.trained_on, self._params, self.frontend = config, trained_on, params, frontend
        network = Visa(config.network)

        def rank(params: Params, batch: Batch) -> Float[Array, "B count 3"]:
            def best(example: Any) -> Array:
                return network.bind({"params": params})(**example).best(MOMENTS)

            return jax.vmap(best)(batch)

        self._runner = functools.cache(lambda batch_size: BatchRunner(rank, params, batch_size))

    def save(self, folder: PathLike) -> None:
        """Writes a portable model folder."""
        config, facts = dataclasses.asdict(self.config), dataclasses.asdict(self.trained_on)
        export.save_model(folder, kind=MODEL_KIND, config=config, metadata=facts, params=self._params)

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
        """`video` is a video, a folder of frames at `fps`, a file of features, or an id in `features` or `captions`.

        Only the first two tell their own `duration`, which is in seconds.
        """
        path, findings = Path(video), Findings()
        if is_array := path.suffix.lower() in ARRAY_SUFFIXES:
            features = path
        has_pixels = not is_array and (os.path.exists(path) or not (features or captions))
        self.trained_on.check_sources(bool(features), has_pixels, bool(detections), bool(captions))
        if not (has_pixels if duration is None else 0 < duration < math.inf):
            raise InputError(f"Give the duration of {video}, in seconds above 0, with --duration.")
        query = Query("", path.stem if is_array else path.name, "video", duration or UNKNOWN)
        own = Sources(features, None, detections, captions, findings.fatal).find([query])[0]
        own = own._replace(videos=path if has_pixels else None)
        clips = read_clips([own], fps)
        usable_clips(clips, "", self.trained_on.feature_width, False, findings)
        if problems := findings.fatal.found + findings.skippable.found:
            raise ProblemsError(problems)
        clips = self.frontend.watcher(clips, fps, self.trained_on.detections)
        return EncodedVideo(clips[0], clips.features(0) if clips[0].shape else None, os.fspath(video), fps)

    def ground(self, video: EncodedVideo | PathLike, sentence: str) -> dict[str, Any]:
        """Gives the `moments`, best first, each with its `start` and `end` in seconds and its `score`."""
        clips = self._encoded(video, sentence).asking(sentence)
        (rows,) = self.predict(clips).values()
        moments = [dict(zip(("start", "end", "score"), row, strict=True)) for row in rows]
        return {"moments": moments, "duration": clips[0].queries[0].duration}

    def explain(self, video: EncodedVideo | PathLike, sentence: str) -> Report:
        """A page that shows how `ground` comes to its moments, which are the page's `result`."""
        video = self._encoded(video, sentence)
        result, clips = self.ground(video, sentence), video.asking(sentence)
        corpus = Corpus(clips, self.frontend, self._stretch(clips[0].queries[0]), roomy=True)
        network = Visa(self.config.network)
        return moments_report(result, video.name, clips[0], video.folder_fps, corpus, network, self._params)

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
        """A video that is longer than any in training gets more segments, so that they keep about their length."""
        self.trained_on.check_vectors(self.frontend)
        groups: dict[int, list[int]] = {}
        for index in range(len(clips)):
            groups.setdefault(self._stretch(clips[index].queries[0]), []).append(index)
        found = {}
        for stretch, indices in groups.items():
            corpus = Corpus(clips.subset(indices), self.frontend, stretch, roomy=True)
            alone = len(corpus) == 1
            runner = self._runner(1 if alone else max(_BATCH // stretch**2, 1))
            for query, rows in zip(corpus.queries, runner(corpus, None if alone else "grounding"), strict=True):
                seconds = rows[rows[:, 2] >= 0].astype(float) * [query.duration, query.duration, 1]
                found[query.qid] = seconds.round(4).tolist()
        return found

    def _stretch(self, query: Query) -> int:
        """A power of two, which bounds the number of compilations."""
        wanted = 2 ** math.ceil(math.log2(max(query.duration / self.trained_on.longest_video / _TOLERATED, 1)))
        most = 2 ** int(math.log2(max(MAX_SEGMENTS / self.config.frontend.segments, 1)))
        if wanted > most:
            _log.warning("The video %s is too long for fine moments. Cut it into parts.", query.video)
        return min(wanted, most)

    def scores(self, queries: Sequence[Query], found: Mapping[str | int, Moments], rules: Rules) -> dict[str, Any]:
        start, end = self.trained_on.constant_interval
        constant = constant_scores(queries, (start, end), rules)
        return score_moments(queries, windows_of(found), rules) | {"constant": constant}


def load(
    folder: PathLike, *, roles: PathLike | None = None, vectors: PathLike | None = None, cache: PathLike | None = None
) -> Model:
    """Loads a workdir's or an exported model.

    `roles` takes the parser's place, and `vectors` is where the model's GloVe file or encoder now lies. Parses, vectors
    and what was seen in videos are kept in `cache`, by default the user's cache folder.
    """
    stored = export.load_model(folder, kind=MODEL_KIND)
    config = build_settings(ModelConfig, stored.config, f"{folder}: config")
    trained_on = build_settings(TrainedOn, stored.metadata, f"{folder}: metadata")

    def draw(key: Array) -> Params:
        frames, labels = (jnp.ones((1, 1, width)) for width in (trained_on.feature_width, trained_on.word_width))
        video = VideoInput(frames, jnp.ones(1, bool), labels, labels)
        sentence = SentenceInput(labels[0], labels[0, 0], *[jnp.zeros(1, int)] * 4)
        return Visa(config.network).init(key, video, sentence, np.zeros((1, 2)), method="losses")["params"]

    export.check_shapes(stored.params, jax.eval_shape(draw, jax.random.key(0)), folder)
    settings = dataclasses.replace(config.frontend, vector_source=os.fspath(vectors or config.frontend.vector_source))
    return Model(config, trained_on, stored.params, Frontend(settings, cache or user_cache(), roles))
