"""VISA's graphs in the pretrained space: the default, in place of the learned node features of eq. 1-11.

A few thousand queries cannot teach a new alignment of words and video. So no word vector is projected before it is
compared: the front end joins each sentence node to its nearest labels, and the messages say how well they match.

1. `LabelCorrespondence` (eq. 8-9) shares each sentence node out among its labels in each segment, or to no match.
2. The node's state in that segment is made from what it matched, and from the segment's embedding (eq. 3).
3. `Binding` (eq. 1-2) passes the arguments' states to their predicate, so that they must hold in the same segment.
4. Learned queries pool the nodes into events (eq. 4), which keep a sentence's clauses apart.

Every edge carries a value for each segment, so time and memory grow in proportion to the video's length.
"""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from visa_jax.network.attention import EXCLUDED, masked_softmax
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import KINDS, MatchInput

# Where the correspondence starts: a label matches from this cosine on, and best if it is of the node's kind.
_THRESHOLD, _SHARPNESS, _SAME_KIND = 0.5, 20.0, 3.0
_ACTION, _EVENTS = KINDS.index("action"), np.array([KINDS.index("sentence"), KINDS.index("event")])
_WORD_SCALE = 0.3  # Slows the learning from the words themselves, by which a query could be memorised.
zeros = nn.initializers.zeros


class LabelCorrespondence(nn.Module):
    """The prior, or with `coverage` the posterior, which also prefers the labels that stand out in the moment."""

    @nn.compact
    def __call__(
        self, graph: MatchInput, mask: Bool[Array, " T"], coverage: Float[Array, " T"] | None = None
    ) -> Float[Array, "n S K T"]:
        """Gives each node's probabilities over its k labels, and last that of no match: K = k + 1."""
        (nodes, sources, labels), kinds = graph.cosines.shape, graph.kinds
        by_kind = self.param("kinds", zeros, (4, len(KINDS), sources, 1))
        sharpness, threshold, preference, guidance = jnp.asarray(by_kind)[:, kinds]
        pairs = self.param("pairs", zeros, (len(KINDS),) * 2) + jnp.eye(len(KINDS))
        logits = _SHARPNESS * jnp.exp(sharpness) * (graph.cosines - _THRESHOLD - threshold / 3)
        logits += _SAME_KIND * pairs[kinds[:, None, None], graph.label_kinds]
        if coverage is not None:  # m* holds what the moment shows, and not when it is.
            logits += guidance * (graph.scores @ (coverage / (coverage.sum() + 1e-6) - mask / mask.sum()))
        logits = jnp.where(graph.present, logits[..., None] + preference[..., None] * graph.scores, EXCLUDED)
        edges = jnp.pad(logits, ((0, 0), (0, 0), (0, 1), (0, 0)))
        weights = jraph.segment_softmax(edges.reshape(-1, len(mask)), *_receivers(nodes * sources, labels + 1))
        return weights.reshape(edges.shape)


def label_divergence(
    posterior: Float[Array, "n S K T"], prior: Float[Array, "n S K T"], graph: MatchInput, mask: Bool[Array, " T"]
) -> Float[Array, ""]:
    """KL(posterior || prior) of eq. 5, averaged over the sentence's nodes and the segments."""
    rows = jnp.sum(posterior * (jnp.log(posterior + 1e-9) - jnp.log(prior + 1e-9)), (1, 2))
    return jnp.mean(rows, where=(graph.kinds >= 0)[:, None] & mask)


class Matching(nn.Module):
    """Gives each segment the features from which the head finds the moment."""

    config: NetworkConfig
    training: bool = False

    @nn.compact
    def __call__(
        self, graph: MatchInput, correspondence: Float[Array, "n S K T"], mask: Bool[Array, " T"]
    ) -> Float[Array, "T F"]:
        config, width, kinds = self.config, self.config.width, graph.kinds
        drop = nn.Dropout(config.dropout, broadcast_dims=(0,), deterministic=not self.training)
        matches = self._matches(graph, correspondence, mask)
        words = nn.Dense(width, kernel_init=zeros, name="word")(_WORD_SCALE * drop(graph.vectors))
        if not config.graphs:
            return _without_graphs(matches, words[0], kinds)
        real = (kinds >= 0) & (config.event_level | ~jnp.isin(kinds, _EVENTS))
        clauses = jnp.cumsum(kinds == _ACTION) * (kinds == _ACTION)  # Which predicate comes first, second or later.
        texts = words + nn.Embed(len(KINDS), width, name="kind")(kinds.clip(0)) + nn.Embed(4, width)(clauses.clip(0, 3))
        scale, shift = jnp.split(nn.Dense(2 * width, name="film")(texts)[:, None], 2, -1)
        states = nn.relu(nn.Dense(width, name="match")(matches) * (1 + scale) + shift)
        if config.semantic_context:
            texts, states = Binding(name="binding")(texts, states, jnp.where(real, graph.parents, -1))
        logits = (
            4 * nn.Dense(config.events, name="events")(texts).T if config.event_level else jnp.zeros((1, len(real)))
        )
        return drop(jnp.einsum("en,ntf->tef", masked_softmax(logits, real), states).reshape(len(mask), -1))

    def _matches(
        self, graph: MatchInput, correspondence: Float[Array, "n S K T"], mask: Bool[Array, " T"]
    ) -> Float[Array, "n T f"]:
        """Eq. 10: the score and the cosine of what each node matched. Each is taken less its mean over the video."""
        nodes, sources, labels, count = graph.scores.shape
        values = jnp.stack(jnp.broadcast_arrays(graph.scores, 2 * graph.cosines[..., None]), -2)
        # A row for each edge. XLA's CPU backend crashes on a reduction of rank 7 (jax-ml/jax#40412).
        messages = correspondence[:, :, :-1].reshape(-1, 1, count) * values.reshape(-1, 2, count)
        curves = jraph.segment_sum(messages, *_receivers(nodes * sources, labels)).reshape(nodes, -1, count)
        if self.config.visual_context and self.config.segment_features == "frames":
            curves = jnp.concatenate([curves, 5 * graph.visual[:, None]], 1)
        return (curves - jnp.mean(curves, -1, where=mask, keepdims=True)).mT


class Binding(nn.Module):
    """Each predicate attends to its arguments, by their words and roles. Each channel has its own attention."""

    @nn.compact
    def __call__(
        self, texts: Float[Array, "n F"], states: Float[Array, "n T F"], parents: Int[Array, " n"]
    ) -> tuple[Float[Array, "n F"], Float[Array, "n T F"]]:
        count, width = texts.shape
        nodes = jnp.pad(jnp.concatenate([texts[:, None], states], 1), ((0, 1), (0, 0), (0, 0)))
        graph = jraph.GraphsTuple(
            nodes=nodes,
            edges=None,
            senders=np.arange(count),
            receivers=jnp.where(parents < 0, count, parents),  # The last node is padding.
            globals=None,
            n_node=np.array([count + 1]),
            n_edge=np.array([count]),
        )

        def logits(_: Any, sender: Array, receiver: Array, __: None) -> Array:
            return 2 * nn.Dense(width, name="attention")(jnp.concatenate([sender[:, :1], receiver[:, :1]], -1))

        received = jraph.GraphNetwork(
            update_edge_fn=lambda _, sender, *__: sender,
            attention_logit_fn=logits,
            attention_reduce_fn=jnp.multiply,
            update_node_fn=lambda node, sent, received, _: received,
        )(graph).nodes[:count]
        both = jnp.concatenate([states, received[:, 1:]], -1)
        texts += nn.Dense(width, name="text")(received[:, 0])
        return texts, states + nn.relu(nn.Dense(width, name="state")(both))


def _without_graphs(
    matches: Float[Array, "n T f"], sentence: Float[Array, " F"], kinds: Int[Array, " n"]
) -> Float[Array, "T F"]:
    """The whole sentence's matches, and those of a bag of its verbs and a bag of its other words."""
    bags = jnp.stack([kinds == 0, kinds == _ACTION, kinds > _ACTION])
    means = jnp.einsum("bn,ntf->tbf", bags / jnp.maximum(bags.sum(1, keepdims=True), 1), matches)
    return jnp.concatenate([means.reshape(len(means), -1), jnp.tile(sentence, (len(means), 1))], -1)


def _receivers(nodes: int, edges: int) -> tuple[Int[np.ndarray, " E"], int, bool]:
    """For jraph's segment operations, where each node has so many edges in turn."""
    return np.arange(nodes).repeat(edges), nodes, True
