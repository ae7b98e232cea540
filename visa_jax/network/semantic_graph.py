"""The hierarchical semantic graph of a video or a sentence (section 4.1)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from visa_jax.network.attention import Kernel, attend, note_weights


class Level(NamedTuple):
    nodes: Float[Array, "*G N F"]
    real: Bool[Array, "*G N"]

    def flat(self) -> "Level":
        return Level(self.nodes.reshape(-1, self.nodes.shape[-1]), self.real.ravel())


def joined(levels: list[Level]) -> Level:
    return Level(*map(jnp.concatenate, zip(*(level.flat() for level in levels), strict=True)))


def complete(receivers: Level, senders: Level) -> Bool[Array, "*G N n"]:
    return receivers.real[..., None] & senders.real[..., None, :]


class Graph(NamedTuple):
    """A video has a group G for each segment. A sentence has one, and its edges keep its structures apart."""

    objects: Level
    actions: Level
    object_object: Bool[Array, "G N N"]
    object_action: Bool[Array, "G N n"]


class SemanticContext(nn.Module):
    """One layer of relation-aware graph convolution (eq. 1-2), with a residual, an activation and a norm."""

    kernel: Kernel

    @nn.compact
    def __call__(self, graph: Graph) -> Graph:
        objects, actions = graph.objects.nodes, graph.actions.nodes
        width, every = objects.shape[-1], graph.actions.flat()

        def mapped(relation: str, *levels: Array) -> list[tuple[Array, Array]]:
            """What each level is compared by, and what it sends."""
            compare, send = (nn.Dense(width, use_bias=False, name=f"{matrix}_{relation}") for matrix in "WU")
            return [(compare(nodes), send(nodes)) for nodes in levels]

        def among(relation: str, nodes: Array, edges: Array) -> Array:
            ((compared, sent),) = mapped(relation, nodes)
            edges &= ~jnp.eye(edges.shape[-1], dtype=bool)
            note_weights(self, relation, compared, compared, edges)
            return attend(compared, compared, sent, edges, self.kernel)

        of_objects, of_actions = mapped("object_action", objects, actions)
        to_objects = among("object_object", objects, graph.object_object)
        to_objects += attend(of_objects[0], *of_actions, graph.object_action, self.kernel)
        to_actions = attend(of_actions[0], *of_objects, graph.object_action.mT, self.kernel)
        note_weights(self, "action_object", of_actions[0], of_objects[0], graph.object_action.mT)
        to_actions += among("action_action", every.nodes[None], complete(every, every)[None]).reshape(actions.shape)
        norm = nn.LayerNorm()
        return graph._replace(
            objects=graph.objects._replace(nodes=norm(objects + nn.relu(to_objects))),
            actions=graph.actions._replace(nodes=norm(actions + nn.relu(to_actions))),
        )


class VisualContext(nn.Module):
    """Each node gates its segment's frames, and takes in what is left (eq. 3)."""

    @nn.compact
    def __call__(self, nodes: Float[Array, "T N F"], frames: Float[Array, "T K f"]) -> Float[Array, "T N F"]:
        width = frames.shape[-1]
        # W^g [s; mean f; f], with each block of W^g applied before the parts are broadcast.
        own = nn.Dense(width, name="gate_node")(nodes)[:, :, None]
        mean = nn.Dense(width, use_bias=False, name="gate_mean")(frames.mean(1))[:, None, None]
        each = nn.Dense(width, use_bias=False, name="gate_frame")(frames)[:, None]
        context = jnp.max(nn.sigmoid(own + mean + each) * frames[:, None], 2)
        return nn.Dense(nodes.shape[-1], use_bias=False, name="W_v")(jnp.concatenate([nodes, context], -1))


class EventAggregation(nn.Module):
    """Learned queries gather the action and object nodes into event nodes (eq. 4)."""

    events: int
    layers: int
    kernel: Kernel

    @nn.compact
    def __call__(self, lower: Level) -> Level:
        width = lower.nodes.shape[-1]
        events = self.param("queries", nn.initializers.normal(1.0), (self.events, width))
        edges = jnp.broadcast_to(lower.real, (1, self.events, len(lower.real)))
        for layer in range(self.layers):
            queries = nn.Dense(width, use_bias=False, name=f"W1_{layer}")(events)
            keys = nn.Dense(width, use_bias=False, name=f"W2_{layer}")(lower.nodes)
            note_weights(self, "event", queries[None], keys[None], edges)
            events += attend(queries[None], keys[None], lower.nodes[None], edges, self.kernel)[0]
        return Level(events, jnp.ones(self.events, bool))
