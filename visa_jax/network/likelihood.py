"""The likelihood model: from the two graphs and their correspondence to a moment (section 4.2, eq. 10-12)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from visa_jax.network.attention import masked_softmax
from visa_jax.network.config import NetworkConfig
from visa_jax.network.extensions.local_fusion import LocalFusion
from visa_jax.network.graphs import Nodes
from visa_jax.network.inputs import segment_centers

# Each head's relative position: how far from its segment it looks, and how fast its logits fall off from there.
_OFFSETS, _SLOPES = (0, -2.5, 2.5, 0), (4, 1, 1, 0)
_EVENT_DISTANCE = 3  # An event node lies in no segment.

_HUBER_DELTA = 0.02  # Smooth L1 turns quadratic below this share of the video.


class Graphs(NamedTuple):
    """Both graphs after eq. 7, each with its levels concatenated."""

    video: Nodes
    sentence: Nodes
    segment_ids: Int[np.ndarray, " N"]  # Each video node's segment, or -1 for an event.
    bias: Float[Array, "N n"] | float  # Added to the logits of eq. 8 and 9.
    scores: Float[Array, " N"]  # Of each video node's label.

    def membership(self, segments: int) -> Bool[Array, "T N"]:
        return self.video.mask & (self.segment_ids == np.arange(segments)[:, None])


class Learned(NamedTuple):
    """All that the paper's likelihood reads but the correspondence."""

    segments: Float[Array, "T F"]  # X.
    query: Float[Array, " F"]  # q, the whole sentence's feature.
    graphs: Graphs | None


class Interval(NamedTuple):
    ends: Float[Array, " 2"]

    def loss(self, windows: Float[Array, "W 2"]) -> Float[Array, ""]:
        """Smooth L1 (section 4.3) to the nearest window. To each in turn, it would learn the time between them."""
        return optax.huber_loss(self.ends - windows, delta=_HUBER_DELTA).sum(1).min() / _HUBER_DELTA

    def best(self, count: int) -> Float[Array, "count 3"]:
        """Rows of start, end and score. One with a score below 0 is padding."""
        return jnp.full((count, 3), -1.0).at[0].set(jnp.append(self.ends.clip(0, 1), 1))

    def shares(self, moments: Float[Array, "count 2"]) -> Float[Array, " count"]:
        """This head has no doubt of its own."""
        return jnp.ones(len(moments))


class Fusion(nn.Module):
    """Brings the matched nodes into the segments (eq. 10-11)."""

    config: NetworkConfig
    training: bool = False

    def setup(self) -> None:
        config = self.config
        self.joint, self.plain_fusion = JointNodes(config.local_fusion), nn.MultiHeadAttention(config.attention_heads)
        self.gather = SegmentAttention(config.attention_heads)
        self.local_fusion = LocalFusion(config.width)
        nn.share_scope(self, self.local_fusion)  # Stored models have its layers beside these.
        self.drop = nn.Dropout(config.dropout, deterministic=not self.training)

    def __call__(self, learned: Learned, correspondence: Float[Array, "N n"] | None) -> Float[Array, "T F"]:
        """Gives X*, from the prior's or the posterior's log-probabilities, if the model has them."""
        config, (segments, query, graphs) = self.config, learned
        if graphs is not None:
            nodes = self._joint_nodes(graphs, correspondence)
            segments = segments + self.gather(segments, nodes, graphs.video.mask, graphs.segment_ids)
            if config.local_fusion:
                segments += self.local_fusion.from_nodes(nodes, graphs.membership(len(segments)))
        if config.local_fusion:
            segments += self.local_fusion.from_query(segments, query)
        return self.drop(segments)

    def _joint_nodes(self, graphs: Graphs, correspondence: Float[Array, "N n"] | None) -> Float[Array, "N F"]:
        """Eq. 10. With no correspondence, self-attention over both graphs stands in: table 4's "w/o VCC"."""
        video, sentence = graphs.video, graphs.sentence
        if correspondence is None:
            both = Nodes.concatenate([video, sentence])
            return self.joint(video.features, self.plain_fusion(video.features, both.features, mask=both.mask))
        return self.joint(video.features, sentence.features, jnp.exp(correspondence) * sentence.mask)


class JointNodes(nn.Module):
    """A dense layer on each video node joined with its match (eq. 10), and perhaps with their product."""

    with_products: bool

    @nn.compact
    def __call__(
        self, nodes: Float[Array, "N F"], matches: Float[Array, "n F"], mixing: Float[Array, "N n"] | None = None
    ) -> Float[Array, "N F"]:
        """A node's match is `mixing @ matches`, or else its own row. They are few, so they are mixed last."""
        width, count = nodes.shape[-1], 2 + self.with_products
        kernel = self.param("kernel", nn.linear.default_kernel_init, (count * width, width))
        blocks = kernel.reshape(count, width, width)

        def mixed(rows: Array) -> Array:
            return rows if mixing is None else mixing.astype(rows.dtype) @ rows

        nodes, matches = nodes.astype(kernel.dtype), matches.astype(kernel.dtype)
        joint = nodes @ blocks[0] + mixed(matches @ blocks[1]) + self.param("bias", nn.initializers.zeros, (width,))
        return joint + (nodes * mixed(matches)) @ blocks[2] if self.with_products else joint


class WordMatch(nn.Module):
    """The part of eq. 10-12 that the word vectors carry: how much of a segment's labels z gives to the words.

    A label that is like no word goes to the sentence's event nodes, and so counts for nothing.
    """

    events: int

    @nn.compact
    def __call__(
        self, graphs: Graphs, correspondence: Float[Array, "N n"], mask: Bool[Array, " T"]
    ) -> Float[Array, " T"]:
        words = len(graphs.sentence.mask) - self.events
        weights = 1 + nn.Dense(1, kernel_init=nn.initializers.zeros)(graphs.sentence.features[:words])[:, 0]
        matched = jnp.exp(correspondence[:, :words]) @ (weights * graphs.sentence.mask[:words]) * graphs.scores
        segments = graphs.membership(len(mask)) @ matched
        return segments - jnp.mean(segments, where=mask)


class SegmentAttention(nn.Module):
    """Each segment attends to the joint nodes (eq. 11), with a bias by their distance in time."""

    heads: int

    @nn.compact
    def __call__(
        self,
        segments: Float[Array, "T F"],
        nodes: Float[Array, "N F"],
        mask: Bool[Array, " N"],
        segment_ids: Int[np.ndarray, " N"],
    ) -> Float[Array, "T F"]:
        offsets, slopes = (np.resize(values, (self.heads, 1, 1)) for values in (_OFFSETS, _SLOPES))
        distances = abs(
            segment_ids - jnp.arange(len(segments))[:, None] - offsets
        )  # As a constant, it compiles slowly.
        bias = -slopes * jnp.where(segment_ids < 0, _EVENT_DISTANCE, distances)
        attention = functools.partial(nn.dot_product_attention, bias=bias.astype(segments.dtype))
        return nn.MultiHeadAttention(self.heads, attention_fn=attention)(segments, nodes, mask=mask) * mask.any()


class RegressionHead(nn.Module):
    """The paper's head: attentive pooling (eq. 12), then a centre within the video and a positive length."""

    @nn.compact
    def __call__(
        self,
        segments: Float[Array, "T F"],
        mask: Bool[Array, " T"],
        query: Float[Array, " F"],
        match: Float[Array, " T"] | float = 0.0,
    ) -> Interval:
        """`match` is the part of the attention's logits that the word vectors give."""
        width = segments.shape[-1]
        keys = nn.Dense(width, use_bias=False, name="W2")(segments)
        attention = masked_softmax(
            keys @ nn.Dense(width, use_bias=False, name="W1")(query) / np.sqrt(width) + match, mask
        )
        hidden = nn.relu(nn.Dense(width, name="hidden")(attention @ segments))
        shift, length = nn.Dense(2, kernel_init=nn.initializers.zeros, name="output")(hidden)
        # The pooled time skips the hidden layer. Without that path, the head learns a constant.
        center = jnp.clip(attention @ segment_centers(mask) + shift / mask.sum(), 0, 1)
        return Interval(center + nn.sigmoid(length - 2) * np.array([-0.5, 0.5]))
