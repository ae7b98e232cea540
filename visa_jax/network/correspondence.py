"""Variational cross-graph correspondence (section 4.2)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import EXCLUDED, Kernel, attend
from visa_jax.network.intervals import centers, covered
from visa_jax.network.semantic_graph import Level, complete


class CrossGraphConvolution(nn.Module):
    """Eq. 6-7 in one direction, at one level. If the other graph has no node there, nothing changes."""

    kernel: Kernel

    @nn.compact
    def __call__(self, own: Level, other: Level) -> Level:
        width = own.nodes.shape[-1]
        queries = nn.Dense(width, use_bias=False, name="W1")(own.nodes)
        keys = nn.Dense(width, use_bias=False, name="W2")(other.nodes)
        gathered = attend(queries[None], keys[None], other.nodes[None], complete(own, other)[None], self.kernel)[0]
        share = nn.sigmoid(nn.Dense(width, name="gate")(own.nodes)) * other.real.any()
        return own._replace(nodes=own.nodes + share * (gathered - own.nodes))


class Correspondence(nn.Module):
    """Each video node's log-probabilities over the sentence's nodes: the prior (eq. 8), or the posterior (eq. 9)."""

    @nn.compact
    def __call__(
        self,
        video: Level,
        sentence: Level,
        query: Float[Array, " F"],
        moment: Float[Array, " F"] | None = None,
        affinity: Float[Array, "N n"] | float = 0.0,
    ) -> Float[Array, "N n"]:
        width = len(query)
        columns = nn.Dense(width, use_bias=False, name="W_query")(query) * sentence.nodes
        # The video's factor moves to the sentence's side of the product, which has far fewer nodes.
        project = nn.Dense(width, use_bias=False, name="W_video")
        columns = project(columns) if moment is None else project(moment) * columns
        logits = video.nodes @ columns.T / np.sqrt(width) + affinity
        return jax.nn.log_softmax(jnp.where(sentence.real, logits, EXCLUDED))


def moment_summary(
    video: Level, membership: Bool[Array, "T N"], real: Bool[Array, " T"], windows: Float[Array, "W 2"]
) -> Float[Array, " F"]:
    """m* of eq. 9: the mean node of the segments that overlap the label, or else of the nearest that has nodes."""
    distances = jnp.where(covered(windows, real) > 1e-3, 0, abs(centers(real) - windows[0].mean()))
    distances = jnp.where(membership.any(1), distances, jnp.inf)
    chosen = (membership & (distances == distances.min())[:, None]).any(0)
    return chosen @ video.nodes / jnp.maximum(chosen.sum(), 1)


def divergence(posterior: Float[Array, "N n"], prior: Float[Array, "N n"], video: Level) -> Float[Array, ""]:
    """KL(posterior, prior) of eq. 5, averaged over the real rows."""
    rows = jnp.sum(jnp.exp(posterior) * (posterior - prior), -1)
    return jnp.sum(rows * video.real) / jnp.maximum(video.real.sum(), 1)
