"""VISA's training examples and its loss, the negative evidence lower bound (eq. 5), as a `Task` for the trainer."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Key
from pydantic import Field

from dcl_visa.training import parallel
from dcl_visa.training.task import Batch, Example, Params
from visa_jax.frontend.corpus import Corpus
from visa_jax.metrics import labels_of
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import MatchInput, VideoInput
from visa_jax.network.model import Visa


@dataclasses.dataclass(frozen=True)
class Objective:
    divergence_weight: float = 1.0  # Of the KL term.
    # The share of the moment's loss that is taken with the prior, as prediction is. The paper's is 0.
    prior_share: Annotated[float, Field(le=1)] = 0.5
    queries_per_video: int = 1  # They share the work on its graph. A batch's size counts videos.
    # The share of the videos that are played backwards. Only for queries that speak of no order.
    reversed_share: Annotated[float, Field(le=1)] = 0.0


@dataclasses.dataclass(frozen=True)
class GroundingTask:
    """A record is a query's index in the corpus."""

    config: NetworkConfig
    objective: Objective
    corpus: Corpus
    windows: int  # The most that a query has.
    wide_layers: ClassVar[str] = (
        "^(frame|word|(video|sentence)_graph|to_video|to_sentence|gather|joint|local|mixer"
        "|matching/(word|binding/state))/"
    )

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        others = [index for index in self.corpus.same_video(record) if index != record]
        labelled = [index for index in rng.permutation(others) if self.corpus.queries[index].windows]
        chosen = np.resize([record, *labelled], self.objective.queries_per_video)
        windows = []
        for query in (self.corpus.queries[index] for index in chosen):
            windows.append(np.resize(rng.permutation(labels_of(query, clip=True) / query.duration), (self.windows, 2)))
        video, times = self.corpus.video(record), np.array(windows, np.float32)
        matches = parallel.stack([self.corpus.matches(index) for index in chosen])
        if rng.random() < self.objective.reversed_share:
            (video, matches), times = _backwards(video, matches), 1 - times[..., ::-1]
        return {
            "video": video,
            "sentence": parallel.stack([self.corpus.sentence(index) for index in chosen]),
            "matches": matches,
            "windows": times,
            "use_prior": rng.random(len(chosen)) < self.objective.prior_share,
        }

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        video = jax.tree.map(lambda array: array[0], batch["video"])
        query = jax.tree.map(lambda array: array[0, 0], (batch["sentence"], batch["matches"], batch["windows"]))
        return Visa(self.config).init(key, video, *query, method="losses")["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        def terms_of(key: Key[Array, ""], *example: Any) -> dict[str, Array]:
            network = Visa(self.config, training=True)
            return cast(dict, network.apply({"params": params}, *example, method="losses", rngs={"dropout": key}))

        # The inner map leaves the video alone, so what depends on it only is computed once for all its queries.
        each = jax.vmap(jax.vmap(terms_of, (None, None, 0, 0, 0, 0)))
        terms = each(keys, *(batch[name] for name in ("video", "sentence", "matches", "windows", "use_prior")))
        terms["loss"] = terms["moment"] + self.objective.divergence_weight * terms["divergence"]
        return {name: values.mean(1) for name, values in terms.items()}


def _backwards(video: VideoInput, matches: MatchInput | None) -> tuple[VideoInput, MatchInput | None]:
    order = np.r_[np.flatnonzero(video.mask)[::-1], np.flatnonzero(~video.mask)]
    curves = ("scores", "present", "visual")
    return (
        VideoInput(video.frames[order, ::-1], video.mask, video.objects[order], video.actions[order]),
        matches and matches._replace(**{name: getattr(matches, name)[..., order] for name in curves}),
    )
