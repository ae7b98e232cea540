"""Variational cross-graph correspondence (section 4.2, eq. 5-9).

The two graphs first exchange messages, level by level (`CrossGraphConvolution`). The correspondence z is then a latent
variable: for each video node, a distribution over the sentence's nodes. The posterior infers it with the help of the
labelled moment, and the prior without. Training pulls the two together (`correspondence_kl`), and prediction uses the
prior.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import EXCLUDED, Kernel, Matrix, attend, queries_and_keys
from visa_jax.network.graphs import Nodes, all_edges
from visa_jax.network.inputs import segment_centers, segment_coverage


class CrossGraphConvolution(nn.Module):
    """Gated attention from one graph's nodes to the other's (eq. 6-7). VISA has one for each direction.

    Attributes:
        kernel: "dense" or "jraph", which give the same result.
    """

    kernel: Kernel = "dense"

    @nn.compact
    def __call__(self, receivers: Nodes, senders: Nodes) -> Nodes:
        """Moves each receiver towards its weighted mean of the senders.

        Args:
            receivers: One level of a graph, with features [N, F].
            senders: The same level of the other graph, with features [n, F].

        Returns:
            The updated receivers. If all senders are padding, they are unchanged.
        """
        features, edges = receivers.features, all_edges(receivers, senders)
        width = features.shape[-1]
        queries, keys = queries_and_keys(Matrix(width, name="W1"), features, Matrix(width, name="W2"), senders.features)
        messages = attend(queries[None], keys[None], senders.features[None], edges[None], self.kernel)[0]
        gate = nn.sigmoid(nn.Dense(width, name="gate")(features)) * senders.mask.any()
        return receivers._replace(features=features + gate * (messages - features))


class Correspondence(nn.Module):
    """Matches each video node to the sentence's nodes: the prior (eq. 8), or with `moment` the posterior (eq. 9).

    The two have separate weights, so make one instance for each.
    """

    @nn.compact
    def __call__(
        self,
        video: Nodes,
        sentence: Nodes,
        query: Float[Array, " F"],
        moment: Float[Array, " F"] | None = None,
        bias: Float[Array, "N n"] | float = 0.0,
    ) -> Float[Array, "N n"]:
        """Scores every pair of nodes.

        Args:
            video: Nodes with features [N, F].
            sentence: Nodes with features [n, F].
            query: q, a feature of the whole sentence.
            moment: m*, a feature of the labelled moment, such as the mean of its nodes.
            bias: Added to the logits.

        Returns:
            Each video node's log-probabilities over the sentence's nodes. Their padding gets probability 0, unless
            there is nothing else. `jnp.exp(result) @ sentence.features` is each video node's match (eq. 10).
        """
        width = len(query)
        keys = nn.Dense(width, use_bias=False, name="W_query")(query) * sentence.features
        # The video's factor moves to the sentence's side of the product, which has far fewer nodes.
        project = nn.Dense(width, use_bias=False, name="W_video")
        keys = project(keys) if moment is None else project(moment) * keys
        logits = video.features @ keys.T / np.sqrt(width) + bias
        return jax.nn.log_softmax(jnp.where(sentence.mask, logits, EXCLUDED))


def correspondence_kl(
    posterior: Float[Array, "N n"], prior: Float[Array, "N n"], mask: Bool[Array, " N"]
) -> Float[Array, ""]:
    """The KL term of the evidence lower bound (eq. 5).

    Args:
        posterior: Log-probabilities from a `Correspondence` that was given the moment.
        prior: Log-probabilities from one that was not.
        mask: The video nodes' mask.

    Returns:
        KL(posterior || prior), averaged over the video nodes that are not padding.
    """
    rows = jnp.sum(jnp.exp(posterior) * (posterior - prior), -1)
    return jnp.sum(rows * mask) / jnp.maximum(mask.sum(), 1)


def moment_feature(
    video: Nodes, membership: Bool[Array, "T N"], mask: Bool[Array, " T"], windows: Float[Array, "W 2"]
) -> Float[Array, " F"]:
    """m* of eq. 9: the mean node of the segments that overlap the label, or else of the nearest that has nodes."""
    distances = jnp.where(segment_coverage(windows, mask) > 1e-3, 0, abs(segment_centers(mask) - windows[0].mean()))
    distances = jnp.where(membership.any(1), distances, jnp.inf)
    chosen = (membership & (distances == distances.min())[:, None]).any(0)
    return chosen @ video.features / jnp.maximum(chosen.sum(), 1)
