"""VISA: from a video and a sentence, through their graphs and the correspondence between them, to a moment."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dcl_visa.training.rematerialization import kept
from visa_jax.network import similarity
from visa_jax.network.config import NetworkConfig
from visa_jax.network.correspondence import Correspondence, CrossGraphConvolution, divergence, moment_summary
from visa_jax.network.fusion import SegmentAttention
from visa_jax.network.graphs import SentenceGraph, VideoGraph
from visa_jax.network.inputs import SentenceInput, VideoInput
from visa_jax.network.intervals import centers
from visa_jax.network.regression import Interval, RegressionHead
from visa_jax.network.semantic_graph import Level, joined
from visa_jax.network.spans import SpanHead, Spans

_FREQUENCIES = np.pi * 2.0 ** np.arange(6)


class Graphs(NamedTuple):
    video: Level  # M and H, after eq. 7.
    sentence: Level
    owners: Int[np.ndarray, " N"]  # Each video node's segment, or -1 for an event.
    affinity: Float[Array, "N n"] | float  # Added to the logits of eq. 8 and 9.

    def membership(self, segments: int) -> Bool[Array, "T N"]:
        return self.video.real & (self.owners == np.arange(segments)[:, None])


class Encoded(NamedTuple):
    segments: Float[Array, "T F"]
    real: Bool[Array, " T"]
    query: Float[Array, " F"]  # q.
    graphs: Graphs | None
    likenesses: similarity.Likenesses | None


class Visa(nn.Module):
    config: NetworkConfig
    training: bool = False

    def setup(self) -> None:
        config, width = self.config, self.config.width
        self.word, self.frame, self.time = nn.Dense(width, use_bias=False), nn.Dense(width), nn.Dense(width)
        forward, backward = (nn.RNN(nn.OptimizedLSTMCell(width // 2)) for _ in range(2))
        self.reader = nn.Bidirectional(forward, backward)
        self.video_graph, self.sentence_graph = VideoGraph(config), SentenceGraph(config)
        self.to_video, self.to_sentence = (CrossGraphConvolution(config.kernel) for _ in range(2))
        self.prior, self.posterior = Correspondence(), Correspondence()
        self.plain_fusion = nn.MultiHeadAttention(config.attention_heads)
        self.gather = SegmentAttention(config.attention_heads)
        self.joint, self.local, self.asked, self.mixer = (nn.Dense(width) for _ in range(4))
        self.compare = similarity.Comparison(captions=config.similarity == "captions")
        self.regression, self.spans = RegressionHead(), SpanHead(config.head_width)
        self.drop = nn.Dropout(config.dropout, deterministic=not self.training)

    def __call__(self, video: VideoInput, sentence: SentenceInput) -> Interval | Spans:
        """Predicts with the prior, so it takes no label."""
        encoded = self.encode(video, sentence)
        return self.locate(encoded, self._prior(encoded))

    def explain(
        self, video: VideoInput, sentence: SentenceInput
    ) -> tuple[Float[Array, " T"] | None, Float[Array, "N n"] | None]:
        """Each segment's relevance and the prior, as probabilities, where the model has them."""
        encoded = self.encode(video, sentence)
        located = self.locate(encoded, prior := self._prior(encoded))
        relevance = nn.sigmoid(located.relevance) if isinstance(located, Spans) else None
        return relevance, None if prior is None else jnp.exp(prior)

    def losses(
        self,
        video: VideoInput,
        sentence: SentenceInput,
        windows: Float[Array, "W 2"],
        use_prior: Bool[Array, ""] | bool = False,
    ) -> dict[str, Array]:
        """The terms of the ELBO (eq. 5), `moment` and `divergence`. The others are for the log."""
        encoded = self.encode(video, sentence)
        prior, graphs = self._prior(encoded), encoded.graphs
        if prior is None or graphs is None:
            return {"moment": self.locate(encoded, None).loss(windows), "divergence": jnp.zeros(())}
        summary = moment_summary(graphs.video, graphs.membership(len(video.real)), video.real, windows)
        posterior = self.posterior(graphs.video, graphs.sentence, encoded.query, summary, graphs.affinity)
        used, other = (
            self.locate(encoded, jnp.where(use_prior, *pair)).loss(windows)
            for pair in ((prior, posterior), (posterior, prior))
        )
        return {
            "moment": used,
            "divergence": divergence(posterior, prior, graphs.video),
            "with_prior": jnp.where(use_prior, used, other),
            "with_posterior": jnp.where(use_prior, other, used),
        }

    def encode(self, video: VideoInput, sentence: SentenceInput) -> Encoded:
        config, real = self.config, video.real
        angles = centers(real)[:, None] * _FREQUENCIES
        times = self.time(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1))
        if config.segment_features == "labels":
            video = video._replace(frames=similarity.label_bags(video)[:, None])
        frames = self.frame(nn.standardize(video.frames))
        words, spoken = self._embed(sentence.words), sentence.words.any(-1)
        states = self.reader(words[None], seq_lengths=spoken.sum()[None])[0]
        query, graphs = nn.standardize(jnp.mean(states, 0, where=spoken[:, None])), None
        if config.graphs:
            objects, actions = (
                Level(self._embed(labels) + times[:, None], labels.any(-1) & real[:, None])
                for labels in (video.objects, video.actions)
            )
            spoken_levels = self.sentence_graph(sentence, words + states * config.word_context)
            graphs = self._crossed(self.video_graph(objects, actions, frames), spoken_levels, video, sentence)
            if config.word_context:
                nodes, present = joined(spoken_levels[:2])
                query += present @ nodes / jnp.sqrt(jnp.maximum(present.sum(), 1))
        likenesses = None if config.similarity == "none" else self.compare(video, sentence)
        return Encoded(frames.mean(1) + times, real, query, graphs, likenesses)

    def locate(self, encoded: Encoded, correspondence: Float[Array, "N n"] | None) -> Interval | Spans:
        """The likelihood model (eq. 10-12)."""
        config, (segments, real, query, graphs, likenesses) = self.config, encoded
        if graphs is not None:
            nodes = self._joint_nodes(graphs, correspondence)
            segments += self.gather(segments, nodes, graphs.video.real, graphs.owners)
            if config.local_fusion:
                members = graphs.membership(len(real))
                segments += self.local(members / jnp.maximum(members.sum(1, keepdims=True), 1) @ nn.relu(nodes))
        if config.local_fusion:
            segments += nn.relu(self.mixer(segments * self.asked(query)))
        segments = self.drop(segments)
        if likenesses is not None:
            segments = jnp.concatenate([config.learned_share * nn.standardize(segments), likenesses.of_segments], -1)
        if config.head == "regression":
            return self.regression(segments, real, query)
        return self.spans(segments, real, likenesses and likenesses.of_spans)

    def _embed(self, vectors: Float[Array, "... D"]) -> Float[Array, "... F"]:
        return self.word(vectors) * np.sqrt(vectors.shape[-1])

    def _crossed(self, seen: list[Level], spoken: list[Level], video: VideoInput, sentence: SentenceInput) -> Graphs:
        """Eq. 6-7, in both directions from the old values."""
        events = self.config.events * self.config.event_level
        owners = [np.arange(len(labels)).repeat(labels.shape[1]) for labels in (video.objects, video.actions)]
        return Graphs(
            kept(joined(list(map(self.to_video, seen, spoken)))),
            joined(list(map(self.to_sentence, spoken, seen))),
            np.concatenate([*owners, np.full(events, -1)]),
            0.0 if self.config.similarity == "none" else jnp.pad(similarity.affinity(video, sentence), (0, events)),
        )

    def _prior(self, encoded: Encoded) -> Float[Array, "N n"] | None:
        if (graphs := encoded.graphs) is None or not self.config.variational:
            return None
        return self.prior(graphs.video, graphs.sentence, encoded.query, None, graphs.affinity)

    def _joint_nodes(self, graphs: Graphs, correspondence: Float[Array, "N n"] | None) -> Float[Array, "N F"]:
        """Eq. 10. With no correspondence, self-attention over both graphs stands in: table 4's "w/o VCC"."""
        video, sentence = graphs.video, graphs.sentence
        if correspondence is None:
            both = joined([video, sentence])
            matched = self.plain_fusion(video.nodes, both.nodes, mask=both.real)
        else:
            matched = jnp.exp(correspondence) * sentence.real @ sentence.nodes
        products = [video.nodes * matched] if self.config.local_fusion else []
        return self.joint(jnp.concatenate([video.nodes, matched, *products], -1))
