"""The paper's two graphs and the correspondence between them (eq. 1-9), with node features that are learned."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from dcl_visa.training.rematerialization import kept
from visa_jax.network.config import NetworkConfig
from visa_jax.network.correspondence import Correspondence, CrossGraphConvolution, moment_feature
from visa_jax.network.extensions.similarity import correspondence_bias
from visa_jax.network.graphs import Nodes, SentenceGraph, VideoGraph
from visa_jax.network.inputs import SentenceInput, VideoInput, segment_centers
from visa_jax.network.likelihood import Graphs, Learned

_FREQUENCIES = np.pi * 2.0 ** np.arange(6)  # Of the sinusoids that encode a segment's time.


class GraphEncoder(nn.Module):
    config: NetworkConfig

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

    def __call__(self, video: VideoInput, sentence: SentenceInput) -> Learned:
        """Embeds the segments and the words, and builds both graphs (eq. 1-4, 6-7)."""
        config, mask = self.config, video.mask
        angles = segment_centers(mask)[:, None] * _FREQUENCIES
        times = self.time(jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1))
        frames = self.frame(nn.standardize(video.frames)) * config.frame_scale
        words, word_mask = self._embed(sentence.words), sentence.words.any(-1)
        states = self.reader(words[None], seq_lengths=word_mask.sum()[None])[0]
        query, graphs = nn.standardize(jnp.mean(states, 0, where=word_mask[:, None])), None
        if config.graphs:
            objects, actions = (
                Nodes(
                    self._embed(labels) + (0 if config.word_match else times[:, None]), labels.any(-1) & mask[:, None]
                )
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
        return Learned(frames.mean(1) + times, query, graphs)

    def correspondence(
        self, learned: Learned, mask: Bool[Array, " T"], windows: Float[Array, "W 2"] | None
    ) -> Float[Array, "N n"] | None:
        """The prior (eq. 8), or with the labelled windows the posterior (eq. 9), if the model has them."""
        if (graphs := learned.graphs) is None or not self.config.variational:
            return None
        if windows is None:
            return self.prior(graphs.video, graphs.sentence, learned.query, bias=graphs.bias)
        moment = moment_feature(graphs.video, graphs.membership(len(mask)), mask, windows)
        return self.posterior(graphs.video, graphs.sentence, learned.query, moment, graphs.bias)

    def _embed(self, vectors: Float[Array, "... D"]) -> Float[Array, "... F"]:
        return self.word(vectors) * np.sqrt(vectors.shape[-1])

    def _cross_convolve(
        self, video_levels: list[Nodes], sentence_levels: list[Nodes], video: VideoInput, sentence: SentenceInput
    ) -> Graphs:
        """Eq. 6-7, in both directions from the old values."""
        events, levels = self.video_graph.events, (video.objects, video.actions)
        biased = self.config.word_match or self.config.similarity != "none"
        segment_ids = [np.arange(len(labels)).repeat(labels.shape[1]) for labels in levels]
        return Graphs(
            kept(Nodes.concatenate(list(map(self.to_video, video_levels, sentence_levels)))),
            Nodes.concatenate(list(map(self.to_sentence, sentence_levels, video_levels))),
            np.concatenate([*segment_ids, np.full(events, -1)]),
            jnp.pad(correspondence_bias(video, sentence), (0, events)) if biased else 0.0,
            jnp.pad(jnp.concatenate([jnp.linalg.norm(labels, axis=-1).ravel() for labels in levels]), (0, events)),
        )
