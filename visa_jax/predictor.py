"""A trained VISA, and its use on files that it has never seen."""

import dataclasses
import logging
import os
from collections.abc import Sequence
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
from visa_jax.formats.videos import open_clips
from visa_jax.metrics import Rules, constant_scores, score_moments
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import SentenceInput, VideoInput
from visa_jax.network.model import Visa

MODEL_KIND = "visa"
MOMENTS = 10  # For each query, at most.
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
    constant_interval: tuple[float, ...]


class Model:
    """A trained VISA, made by `load`. `save` is public; all else is internal."""

    def __init__(self, config: ModelConfig, trained_on: TrainedOn, params: Params) -> None:
        self.config, self.trained_on, self._params = config, trained_on, params
        network = Visa(config.network)

        def rank(params: Params, batch: Batch) -> Float[Array, "B count 3"]:
            def best(example: Any) -> Array:
                return network.bind({"params": params})(**example).best(MOMENTS)

            return jax.vmap(best)(batch)

        self._runner = BatchRunner(rank, params, _BATCH)

    def save(self, folder: PathLike) -> None:
        """Writes a portable model folder."""
        config, facts = dataclasses.asdict(self.config), dataclasses.asdict(self.trained_on)
        export.save_model(folder, kind=MODEL_KIND, config=config, vocabulary=facts, params=self._params)

    def predict(self, corpus: Corpus) -> list[Moments]:
        if corpus.word_width != self.trained_on.word_width:
            raise InputError(
                f"The word vectors of {corpus.vector_source} have width {corpus.word_width}, and the model was trained "
                f"on width {self.trained_on.word_width}. Give --vectors those that it was trained on."
            )
        ranked = self._runner(corpus, "grounding")
        return [
            (rows[rows[:, 2] >= 0].astype(float) * [query.duration, query.duration, 1]).round(4).tolist()
            for query, rows in zip(corpus.queries, ranked, strict=True)
        ]

    def scores(self, queries: Sequence[Query], moments: Sequence[Moments], rules: Rules) -> dict[str, Any]:
        windows: dict[str, list[Window]] = {
            str(query.qid): [(start, end) for start, end, _ in rows]
            for query, rows in zip(queries, moments, strict=True)
        }
        start, end = self.trained_on.constant_interval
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
    corpus = Corpus(open_clips(queries, features, detections, captions), frontend, model.trained_on.feature_width)
    by_query = dict(zip(corpus.queries, model.predict(corpus), strict=True))
    moments = [by_query[query] for query in queries]
    if predictions is not None:
        write_predictions(predictions, queries, moments)
    return model.scores(queries, moments, Rules(strict, clip))
