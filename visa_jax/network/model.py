"""VISA: from a video and a sentence, through their graphs and the correspondence between them, to a moment."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dcl_visa.training.rematerialization import kept
from visa_jax.network.config import NetworkConfig
from visa_jax.network.correspondence import Correspondence, CrossGraphConvolution, correspondence_kl, moment_feature
from visa_jax.network.extensions.similarity import SimilarityFeatures, correspondence_bias, label_bags
from visa_jax.network.extensions.spans import Spans
from visa_jax.network.graphs import Nodes, SentenceGraph, VideoGraph
from visa_jax.network.inputs import SentenceInput, VideoInput, segment_centers
from visa_jax.network.likelihood import Encoded, Graphs, Interval, Likelihood

_FREQUENCIES = np.pi * 2.0 ** np.arange(6)  # Of the sinusoids that encode a segment's time.


class Visa(nn.Module):
    """The whole network, for one video and one sentence. Initialise it through `losses`, which uses every layer."""

    config: NetworkConfig
    training: bool = False

    def setup(self) -> None:
        config, width = self.config, self.config.width
        self.word, self.frame, self.time = nn.Dense(width, use_bias=False), nn.Dense(width), nn.Dense(width)
        forward, backward = (nn.RNN(nn.OptimizedLSTMCell(width // 2)) for _ in range(2))
        self.reader = nn.Bidirectional(forward, backward)
        layers, events = config.graph_layers * config.semantic_context, config.events * config.event_level
        self.video_graph = VideoGraph(layers, events, config.event_layers, config.kernel)
        self.sentence_graph = SentenceGraph(layers, events, config.event_layers, config.kernel)
        self.to_video, self.to_sentence = (CrossGraphConvolution(config.kernel) for _ in range(2))
        self.prior, self.posterior = Correspondence(), Correspondence()
        self.compare = SimilarityFeatures(captions=config.similarity == "captions")
        self.likelihood = Likelihood(config, self.training)
        nn.share_scope(self, self.likelihood)  # Stored models have its layers beside these.

    def __call__(self, video: VideoInput, sentence: SentenceInput) -> Interval | Spans:
        """Predicts with the prior, so it takes no label."""
        encoded = self.encode(video, sentence)
        return self.likelihood(encoded, self._prior(encoded))

    def explain(
        self, video: VideoInput, sentence: SentenceInput
    ) -> tuple[Float[Array, " T"] | None, Float[Array, "N n"] | None]:
        """Each segment's relevance and the prior, as probabilities, where the model has them."""
        encoded = self.encode(video, sentence)
        predicted = self.likelihood(encoded, prior := self._prior(encoded))
        relevance = nn.sigmoid(predicted.relevance) if isinstance(predicted, Spans) else None
        return relevance, None if prior is None else jnp.exp(prior)

    def losses(
        self,
        video: VideoInput,
        sentence: SentenceInput,
        windows: Float[Array, "W 2"],
        use_prior: Bool[Array, ""] | bool = False,
    ) -> dict[str, Array]:
        """The terms of the negative evidence lower bound (eq. 5).

        Args:
            video: One video.
            sentence: One sentence about it.
            windows: The start and end of each labelled moment.
            use_prior: Whether `moment` is taken with the prior. The paper always takes it with the posterior.

        Returns:
            `moment`, the likelihood's loss, and `divergence`, the KL term. A model with a correspondence also gives
            the likelihood's loss `with_prior` and `with_posterior`, for the log.
        """
        encoded = self.encode(video, sentence)
        prior, graphs = self._prior(encoded), encoded.graphs
        if prior is None or graphs is None:
            return {"moment": self.likelihood(encoded, None).loss(windows), "divergence": jnp.zeros(())}
        moment = moment_feature(graphs.video, graphs.membership(len(video.mask)), video.mask, windows)
        posterior = self.posterior(graphs.video, graphs.sentence, encoded.query, moment, graphs.bias)
        used, other = (
            self.likelihood(encoded, jnp.where(use_prior, *pair)).loss(windows)
            for pair in ((prior, posterior), (posterior, prior))
        )
        return {
            "moment": used,
            "divergence": correspondence_kl(posterior, prior, graphs.video.mask),
            "with_prior": jnp.where(use_prior, used, other),
            "with_posterior": jnp.where(use_prior, other, used),
        }

    def encode(self, video: VideoInput, sentence: SentenceInput) -> Encoded:
        """Embeds the segments and the words, and builds both graphs (eq. 1-4, 6-7)."""
        config, mask = self.config, video.mask
        angles = segment_centers(mask)[:, None] * _FREQUENCIES
        times = self.time(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1))
        if config.segment_features == "labels":
            video = video._replace(frames=label_bags(video)[:, None])
        frames = self.frame(nn.standardize(video.frames))
        words, word_mask = self._embed(sentence.words), sentence.words.any(-1)
        states = self.reader(words[None], seq_lengths=word_mask.sum()[None])[0]
        query, graphs = nn.standardize(jnp.mean(states, 0, where=word_mask[:, None])), None
        if config.graphs:
            objects, actions = (
                Nodes(self._embed(labels) + times[:, None], labels.any(-1) & mask[:, None])
                for labels in (video.objects, video.actions)
            )
            sentence_levels = self.sentence_graph(
                words + states * config.word_context,
                sentence.predicates,
                sentence.arguments,
                sentence.structures,
                sentence.roles if config.word_context else None,
            )
            video_levels = self.video_graph(objects, actions, frames if config.visual_context else None)
            graphs = self._cross_convolve(video_levels, sentence_levels, video, sentence)
            if config.word_context:
                nodes = Nodes.concatenate(sentence_levels[:2])
                query += nodes.mask @ nodes.features / jnp.sqrt(jnp.maximum(nodes.mask.sum(), 1))
        similarities = None if config.similarity == "none" else self.compare(video, sentence)
        return Encoded(frames.mean(1) + times, mask, query, graphs, similarities)

    def _embed(self, vectors: Float[Array, "... D"]) -> Float[Array, "... F"]:
        return self.word(vectors) * np.sqrt(vectors.shape[-1])

    def _cross_convolve(
        self, video_levels: list[Nodes], sentence_levels: list[Nodes], video: VideoInput, sentence: SentenceInput
    ) -> Graphs:
        """Eq. 6-7, in both directions from the old values."""
        events = self.video_graph.events
        segment_ids = [np.arange(len(labels)).repeat(labels.shape[1]) for labels in (video.objects, video.actions)]
        return Graphs(
            kept(Nodes.concatenate(list(map(self.to_video, video_levels, sentence_levels)))),
            Nodes.concatenate(list(map(self.to_sentence, sentence_levels, video_levels))),
            np.concatenate([*segment_ids, np.full(events, -1)]),
            0.0 if self.config.similarity == "none" else jnp.pad(correspondence_bias(video, sentence), (0, events)),
        )

    def _prior(self, encoded: Encoded) -> Float[Array, "N n"] | None:
        if (graphs := encoded.graphs) is None or not self.config.variational:
            return None
        return self.prior(graphs.video, graphs.sentence, encoded.query, bias=graphs.bias)
