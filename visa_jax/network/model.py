"""VISA: from a video and a sentence, through their graphs and the correspondence between them, to a moment."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from visa_jax.network.config import NetworkConfig
from visa_jax.network.correspondence import correspondence_kl
from visa_jax.network.encoder import GraphEncoder
from visa_jax.network.extensions.matching import LabelCorrespondence, Matching, label_divergence
from visa_jax.network.extensions.similarity import Similarities, SimilarityFeatures, label_bags
from visa_jax.network.extensions.spans import SpanHead, Spans
from visa_jax.network.extensions.zero_shot import Curves, ZeroShot
from visa_jax.network.inputs import MatchInput, SentenceInput, VideoInput, segment_coverage
from visa_jax.network.likelihood import Fusion, Graphs, Interval, Learned, RegressionHead, WordMatch


class Encoded(NamedTuple):
    """All that the moment is predicted from but the correspondence. A config may lack any but the first."""

    mask: Bool[Array, " T"]
    matches: MatchInput | None
    learned: Learned | None
    similarities: Similarities | None
    curves: Curves | None

    @property
    def graphs(self) -> Graphs | None:
        return self.learned.graphs if self.learned else None


class Latent(NamedTuple):
    """The correspondence z in each space that has one."""

    matching: Float[Array, "n S K T"] | None  # Probabilities.
    learned: Float[Array, "N n"] | None  # Log-probabilities.


class Visa(nn.Module):
    """The whole network, for one video and one sentence. Initialise it through `losses`, which uses every layer.

    Attributes:
        config: Its `matching` needs the `matches` of each method.
        training: Whether to apply dropout.
        longest: The most segments that a moment may have, if not all.
    """

    config: NetworkConfig
    training: bool = False
    longest: int | None = None

    def setup(self) -> None:
        config = self.config
        self.encoder = GraphEncoder(config)
        self.fusion = Fusion(config, self.training)
        for module in (self.encoder, self.fusion):
            nn.share_scope(self, module)  # Stored models have their layers beside these.
        self.label_correspondence, self.matching = LabelCorrespondence(), Matching(config, self.training)
        self.compare = SimilarityFeatures(captions=config.similarity == "captions", labels=not config.matching)
        self.zero_shot = ZeroShot(config, self.training)
        self.adapter = nn.Dense(config.width, kernel_init=nn.initializers.zeros)  # Fine-tuning starts from no change.
        self.word_match = WordMatch(config.events * config.event_level)
        self.regression, self.spans = (
            RegressionHead(),
            SpanHead(config.head_width, config.confidence, config.dropout * (self.training and config.matching)),
        )

    def __call__(
        self, video: VideoInput, sentence: SentenceInput, matches: MatchInput | None = None
    ) -> Interval | Spans:
        """Predicts with the prior, so it takes no label."""
        encoded = self.encode(video, sentence, matches)
        return self._predict(encoded, self._latent(encoded))

    def explain(
        self, video: VideoInput, sentence: SentenceInput, matches: MatchInput | None = None
    ) -> tuple[Float[Array, " T"] | None, Latent]:
        """Each segment's relevance as a probability, if the head gives it, and the prior."""
        encoded = self.encode(video, sentence, matches)
        predicted = self._predict(encoded, prior := self._latent(encoded))
        return nn.sigmoid(predicted.relevance) if isinstance(predicted, Spans) else None, prior

    def losses(
        self,
        video: VideoInput,
        sentence: SentenceInput,
        matches: MatchInput | None,
        windows: Float[Array, "W 2"],
        use_prior: Bool[Array, ""] | bool = False,
    ) -> dict[str, Array]:
        """The terms of the negative evidence lower bound (eq. 5).

        Args:
            video: One video.
            sentence: One sentence about it.
            matches: The edges between the two.
            windows: The start and end of each labelled moment.
            use_prior: Whether `moment` is taken with the prior. The paper always takes it with the posterior.

        Returns:
            `moment`, the likelihood's loss, and `divergence`, the KL term. A model with a posterior also gives the
            likelihood's loss `with_prior` and `with_posterior`, for the log.
        """
        encoded = self.encode(video, sentence, matches)
        prior, divergence = self._latent(encoded), jnp.zeros(())
        if not (self.config.graphs and self.config.variational):
            return {"moment": self._predict(encoded, prior).loss(windows), "divergence": divergence}
        posterior = self._latent(encoded, windows)
        if matches and posterior.matching is not None and prior.matching is not None:
            divergence += label_divergence(posterior.matching, prior.matching, matches, video.mask)
        if encoded.graphs and posterior.learned is not None and prior.learned is not None:
            divergence += correspondence_kl(posterior.learned, prior.learned, encoded.graphs.video.mask)
        used, other = (
            self._predict(encoded, jax.tree.map(lambda *pair: jnp.where(use_prior, *pair), *latents)).loss(windows)
            for latents in ((prior, posterior), (posterior, prior))
        )
        return {
            "moment": used,
            "divergence": divergence,
            "with_prior": jnp.where(use_prior, used, other),
            "with_posterior": jnp.where(use_prior, other, used),
        }

    def encode(self, video: VideoInput, sentence: SentenceInput, matches: MatchInput | None) -> Encoded:
        config = self.config
        if config.segment_features == "labels":
            video = video._replace(frames=label_bags(video)[:, None])
        learned = self.encoder(video, sentence) if config.learned else None
        similarities = curves = None
        if config.zero_shot and sentence.phrases:
            curves = Curves.compare(video.frames.mean(1), video.mask, sentence.phrases, config.scene_cut)
        elif config.similarity != "none":
            similarities = self.compare(video, sentence, self._longest(video.mask))
        return Encoded(video.mask, matches if config.matching else None, learned, similarities, curves)

    def _latent(self, encoded: Encoded, windows: Float[Array, "W 2"] | None = None) -> Latent:
        """The prior, or with the labelled windows the posterior."""
        mask, matches, learned, *_ = encoded
        coverage = None if windows is None else segment_coverage(windows, mask)
        return Latent(
            self.label_correspondence(matches, mask, coverage) if matches else None,
            self.encoder.correspondence(learned, mask, windows) if learned else None,
        )

    def _predict(self, encoded: Encoded, latent: Latent) -> Interval | Spans:
        """The likelihood. Either kind of output gives its `loss` against labelled windows, and its `best` moments."""
        config, (mask, matches, learned, similarities, curves) = self.config, encoded
        parts = [self.matching(matches, latent.matching, mask)] if matches and latent.matching is not None else []
        if learned:
            fused = self.fusion(learned, latent.learned)
            parts.append(config.learned_share * nn.standardize(fused) if similarities or matches else fused)
        match: Array | float = 0.0
        if config.word_match and encoded.graphs and latent.learned is not None:
            match = self.word_match(encoded.graphs, latent.learned, mask)
            parts.append(match[:, None])
        if curves:
            return self.zero_shot(curves, self._longest(mask), self.adapter(jnp.hstack(parts)) if parts else 0.0)
        segments = jnp.concatenate([*parts, similarities.segments] if similarities else parts, -1)
        if config.head == "regression":
            return self.regression(segments, mask, learned.query if learned else jnp.ones(1), match)
        return self.spans(segments, mask, similarities and similarities.spans, self._longest(mask))

    def _longest(self, mask: Bool[Array, " T"]) -> int:
        return min(self.longest or len(mask), len(mask))
