"""Attention along a graph's edges: the one operation behind eq. 1-2, 4 and 6-7."""

from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float

Kernel = Literal["jraph", "dense"]
EXCLUDED = -1e9  # Finite, so that a node without neighbours keeps its gradient finite.


class Matrix(nn.Module):
    """A square `nn.Dense` without a bias, which also applies its transpose."""

    width: int

    def setup(self) -> None:
        self.kernel = self.param("kernel", nn.linear.default_kernel_init, (self.width, self.width))

    def __call__(self, inputs: Float[Array, "... F"]) -> Float[Array, "... F"]:
        return inputs.astype(self.kernel.dtype) @ self.kernel

    def transposed(self, inputs: Float[Array, "... F"]) -> Float[Array, "... F"]:
        return inputs.astype(self.kernel.dtype) @ self.kernel.T


def queries_and_keys(
    query: Matrix, receivers: Float[Array, "... N F"], key: Matrix, senders: Float[Array, "... n F"]
) -> tuple[Float[Array, "... N F"], Float[Array, "... n F"]]:
    """For the products (W1 r) . (W2 s). Both matrices go to the side that has fewer nodes."""
    if receivers.shape[-2] <= senders.shape[-2]:
        return (queries := key.transposed(query(receivers))), senders.astype(queries.dtype)
    return receivers.astype((keys := query.transposed(key(senders))).dtype), keys


def masked_softmax(logits: Float[Array, "... n"], allowed: Bool[Array, "... n"]) -> Float[Array, "... n"]:
    """Gives zeros where nothing is allowed."""
    return (jax.nn.softmax(jnp.where(allowed, logits.astype(jnp.float32), EXCLUDED)) * allowed).astype(logits.dtype)


def sow_weights(
    module: nn.Module,
    relation: str,
    queries: Float[Array, "G N F"],
    keys: Float[Array, "G n F"],
    edges: Bool[Array, "G N n"],
) -> None:
    """Stores the weights that `attend` gives these edges, if the caller collects "intermediates"."""
    if module.is_mutable_collection("intermediates"):
        module.sow("intermediates", relation, masked_softmax(queries @ keys.mT / np.sqrt(keys.shape[-1]), edges))


def attend(
    queries: Float[Array, "G N F"],
    keys: Float[Array, "G n F"],
    values: Float[Array, "G n f"],
    edges: Bool[Array, "G N n"],
    kernel: Kernel,
) -> Float[Array, "G N f"]:
    """Scaled dot-product attention of N receivers over n senders, within each of G groups.

    Args:
        queries: The receivers'.
        keys: The senders'.
        values: The senders'.
        edges: Whether a receiver attends to a sender.
        kernel: "dense" for masked matrix products, or "jraph" for a graph network with the same result.

    Returns:
        Each receiver's weighted mean of its senders' values, or zeros if it has none.
    """
    queries = queries / np.sqrt(queries.shape[-1])
    if kernel == "dense":
        return masked_softmax(queries @ keys.mT, edges) @ values
    groups, receivers, senders = edges.shape
    group, receiver, sender = np.indices(edges.shape).reshape(3, -1)

    def nodes(features: Array, before: int, after: int) -> Array:
        return jnp.pad(features.reshape(-1, features.shape[-1]), ((groups * before, groups * after), (0, 0)))

    def logits(edge: Any, source: Any, target: Any, _: None) -> Array:
        return jnp.where(edge["mask"], jnp.sum(target["query"] * source["key"], -1, keepdims=True), EXCLUDED)

    graph = jraph.GraphsTuple(
        nodes={
            "query": nodes(queries, 0, senders),
            "key": nodes(keys, receivers, 0),
            "value": nodes(values, receivers, 0),
        },
        edges={"mask": edges.reshape(-1, 1)},
        receivers=group * receivers + receiver,
        senders=groups * receivers + group * senders + sender,
        globals=None,
        n_node=np.array([groups * (receivers + senders)]),
        n_edge=np.array([edges.size]),
    )
    propagate = jraph.GraphNetwork(
        update_edge_fn=lambda edge, source, *_: edge | {"message": source["value"]},
        attention_logit_fn=logits,
        attention_reduce_fn=lambda edge, weights: edge["message"] * weights * edge["mask"],
        update_node_fn=lambda node, sent, received, _: received,
    )
    return propagate(graph).nodes[: groups * receivers].reshape(groups, receivers, -1)
