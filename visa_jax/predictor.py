"""A trained VISA, and its use on files that it has never seen."""

import dataclasses
import functools
import logging
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcl_visa import export, files
from dcl_visa.errors import InputError
from dcl_visa.evaluation import BatchRunner
from dcl_visa.files import PathLike
from dcl_visa.settings import build_settings
from dcl_visa.task import Batch, Params
from visa_jax.corpus import Corpus, Frontend, FrontendConfig
from visa_jax.formats.annotations import Query, Window, read_annotations
from visa_jax.formats.predictions import Moments, write_predictions
from visa_jax.formats.videos import ClipSource, Subset, open_clips
from visa_jax.metrics import Rules, constant_interval, constant_scores, score_moments
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import SentenceInput, VideoInput
from visa_jax.network.model import Visa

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


@dataclasses.dataclass(frozen=True)
class TrainedOn:
    captions: bool  # Or else features.
    detections: bool
    feature_width: int
    word_width: int
    vector_signs: str  # Of the front end's probe.
    longest_video: float  # In seconds.
    constant_interval: tuple[float, ...]

    @classmethod
    def of(cls, corpus: Corpus, frontend: Frontend) -> "TrainedOn":
        inputs = corpus.has_captions, corpus.has_detections, corpus.feature_width
        longest = max(query.duration for query in corpus.queries)
        return cls(*inputs, corpus.word_width, _signs(frontend), longest, constant_interval(corpus.queries))

    def check_vectors(self, frontend: Frontend) -> None:
        signs = _signs(frontend)
        if len(signs) != self.word_width:
            cause = f"have width {len(signs)}, and the model was trained on width {self.word_width}"
        elif np.mean(list(map(str.__eq__, signs, self.vector_signs))) < 0.95:  # Rounding can flip a few.
            cause = "are not those that the model was trained on"
        else:
            return
        raise InputError(f"The word vectors of {frontend.config.vector_source} {cause}. Give its own with --vectors.")


def _signs(frontend: Frontend) -> str:
    return "".join(np.where(frontend.probe < 0, "-", "+"))


class Model:
    """A trained VISA, made by `load`. `save` is public; all else is internal."""

    def __init__(self, config: ModelConfig, trained_on: TrainedOn, params: Params) -> None:
        self.config, self.trained_on, self._params = config, trained_on, params
        network = Visa(config.network)

        def rank(params: Params, batch: Batch) -> Float[Array, "B count 3"]:
            def best(example: Any) -> Array:
                return network.bind({"params": params})(**example).best(MOMENTS)

            return jax.vmap(best)(batch)

        self._runner = functools.cache(lambda stretch: BatchRunner(rank, params, max(_BATCH // stretch**2, 1)))

    def save(self, folder: PathLike) -> None:
        """Writes a portable model folder."""
        config, facts = dataclasses.asdict(self.config), dataclasses.asdict(self.trained_on)
        export.save_model(folder, kind=MODEL_KIND, config=config, vocabulary=facts, params=self._params)

    def predict(self, clips: ClipSource, frontend: Frontend) -> dict[Query, Moments]:
        """A video that is longer than any in training gets more segments, so that they keep about their length."""
        self.trained_on.check_vectors(frontend)
        groups: dict[int, list[int]] = {}
        for index in range(len(clips)):
            groups.setdefault(self._stretch(clips[index].queries[0]), []).append(index)
        found = {}
        for stretch, indices in groups.items():
            corpus = Corpus(Subset(clips, indices), frontend, self.trained_on.feature_width, stretch)
            for query, rows in zip(corpus.queries, self._runner(stretch)(corpus, "grounding"), strict=True):
                seconds = rows[rows[:, 2] >= 0].astype(float) * [query.duration, query.duration, 1]
                found[query] = seconds.round(4).tolist()
        return found

    def _stretch(self, query: Query) -> int:
        """A power of two, which bounds the number of compilations."""
        wanted = 2 ** math.ceil(math.log2(max(query.duration / self.trained_on.longest_video / _TOLERATED, 1)))
        most = 2 ** int(math.log2(max(MAX_SEGMENTS / self.config.frontend.segments, 1)))
        if wanted > most:
            _log.warning("The video %s is too long for fine moments. Cut it into parts.", query.video)
        return min(wanted, most)

    def scores(self, found: Mapping[Query, Moments], rules: Rules) -> dict[str, Any]:
        windows: dict[str, list[Window]] = {
            str(query.qid): [(start, end) for start, end, _ in rows] for query, rows in found.items()
        }
        queries, (start, end) = list(found), self.trained_on.constant_interval
        return score_moments(queries, windows, rules) | {"constant": constant_scores(queries, (start, end), rules)}


def load(folder: PathLike) -> Model:
    """Loads a workdir's or an exported model."""
    stored = export.load_model(folder, kind=MODEL_KIND)
    config = build_settings(ModelConfig, stored.config, f"{folder}: config")
    trained_on = build_settings(TrainedOn, stored.vocabulary, f"{folder}: vocabulary")

    def draw(key: Array) -> Params:
        frames, labels = (jnp.ones((1, 1, width)) for width in (trained_on.feature_width, trained_on.word_width))
        video = VideoInput(frames, jnp.ones(1, bool), labels, labels)
        sentence = SentenceInput(labels[0], labels[0, 0], *[jnp.zeros(1, int)] * 4)
        return Visa(config.network).init(key, video, sentence, np.zeros((1, 2)), method="losses")["params"]

    export.check_shapes(stored.params, jax.eval_shape(draw, jax.random.key(0)), folder)
    return Model(config, trained_on, stored.params)


def evaluate(
    model: Model,
    annotations: PathLike,
    *,
    features: PathLike | None = None,
    detections: PathLike | None = None,
    captions: PathLike | None = None,
    roles: PathLike | None = None,
    vectors: PathLike | None = None,
    predictions: PathLike | None = None,
    cache: PathLike | None = None,
    strict: bool = False,
    clip: bool = False,
) -> dict[str, Any]:
    """Grounds every query, writes the moments to `predictions`, and scores them where labels exist.

    `roles` takes the parser's place, and `vectors` is where the model's GloVe file or encoder now lies.
    Parses and vectors are kept in `cache`, by default the user's cache folder.
    """
    if bool(captions) != model.trained_on.captions:
        wanted = "captions. Give --captions" if model.trained_on.captions else "features. Give --features"
        raise InputError(f"The model was trained on {wanted}.")
    if features and bool(detections) != model.trained_on.detections:
        _log.warning("The model was trained %s detections, and may do worse now.", "without" if detections else "with")
    if predictions is not None:
        files.check_target(predictions, filter(None, (annotations, detections, captions, roles, vectors)))
    queries = read_annotations(annotations)
    cache = cache or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "dcl-visa"
    settings = model.config.frontend
    settings = dataclasses.replace(settings, vector_source=os.fspath(vectors or settings.vector_source))
    frontend = Frontend(settings, cache, roles)
    found = model.predict(open_clips(queries, features, detections, captions), frontend)
    if predictions is not None:
        write_predictions(predictions, queries, [found[query] for query in queries])
    return model.scores(found, Rules(strict, clip))
