"""The hierarchical semantic graph of a video, and that of a sentence (section 4.1, eq. 1-4).

Each graph has three levels of nodes. Objects and actions start as word vectors: of the labels detected in a video's
segments, or of a sentence's arguments and predicates. They exchange messages (`SemanticContext`), and in a video take
in their segment's frames (`VisualContext`). Learned queries then pool them into events (`EventAggregation`).
"""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dcl_visa.training.rematerialization import kept
from visa_jax.data.sentence import ROLES
from visa_jax.network.attention import Kernel, Matrix, attend, queries_and_keys, sow_weights


class Nodes(NamedTuple):
    """A padded set of a graph's nodes.

    Attributes:
        features: A vector for each node. Those of padding must be finite, and affect no other node.
        mask: False for padding.
    """

    features: Float[Array, "*G N F"]
    mask: Bool[Array, "*G N"]

    def flatten(self) -> "Nodes":
        """Merges the leading axes into N."""
        return Nodes(self.features.reshape(-1, self.features.shape[-1]), self.mask.ravel())

    @staticmethod
    def concatenate(levels: Sequence["Nodes"]) -> "Nodes":
        """Joins several sets, such as a graph's levels, into one flat set."""
        return Nodes(*map(jnp.concatenate, zip(*(level.flatten() for level in levels), strict=True)))


def all_edges(receivers: Nodes, senders: Nodes) -> Bool[Array, "*G N n"]:
    """Joins every receiver to every sender in its group, but for padding."""
    return jnp.logical_and(receivers.mask[..., None], senders.mask[..., None, :])


class Graph(NamedTuple):
    """The two lower levels. A video has a group G for each segment, and a sentence has one. All actions are joined."""

    objects: Nodes
    actions: Nodes
    object_object: Bool[Array, "G N N"]
    object_action: Bool[Array, "G N n"]


class _GraphEncoder(nn.Module):
    """The fields and the steps that both graphs have."""

    layers: int = 1
    events: int = 4
    event_layers: int = 2
    kernel: Kernel = "dense"

    def _convolve(self, graph: Graph) -> list[Nodes]:
        for _ in range(self.layers):
            graph = kept(SemanticContext(self.kernel)(graph))
        return [graph.objects, graph.actions]

    def _add_events(self, levels: list[Nodes]) -> list[Nodes]:
        levels = kept([level.flatten() for level in levels])
        if self.events:
            levels.append(EventAggregation(self.events, self.event_layers, self.kernel)(Nodes.concatenate(levels)))
        return levels


class VideoGraph(_GraphEncoder):
    """Encodes one video's graph (eq. 1-4). Its width F is that of the nodes that it is given.

    Attributes:
        layers: The number of graph convolutions (eq. 1-2). It may be 0.
        events: The number of event nodes (eq. 4). With 0 there is no event level.
        event_layers: The number of attention layers that pool the events.
        kernel: "dense" or "jraph", which give the same result.
    """

    @nn.compact
    def __call__(self, objects: Nodes, actions: Nodes, frames: Float[Array, "T K f"] | None = None) -> list[Nodes]:
        """An object has edges to the objects and actions of its segment, and an action also to every other action.

        Args:
            objects: N nodes in each of T segments, with features [T, N, F].
            actions: n nodes in each segment, with features [T, n, F].
            frames: The features of K frames of each segment. Without them, eq. 3 is skipped.

        Returns:
            The levels: objects [T * N, F] and actions [T * n, F], segment by segment, and then events [events, F].
        """
        levels = self._convolve(Graph(objects, actions, all_edges(objects, objects), all_edges(objects, actions)))
        if frames is not None:
            visual_context = VisualContext()
            levels = [level._replace(features=visual_context(level.features, frames)) for level in levels]
        return self._add_events(levels)


class SentenceGraph(_GraphEncoder):
    """Encodes one sentence's graph (eq. 1, 2 and 4). Its width F is that of the words that it is given.

    Attributes:
        layers: The number of graph convolutions (eq. 1-2). It may be 0.
        events: The number of event nodes (eq. 4). With 0 there is no event level.
        event_layers: The number of attention layers that pool the events.
        kernel: "dense" or "jraph", which give the same result.
        role_count: The number of semantic roles that `roles` can name.
    """

    role_count: int = len(ROLES)

    @nn.compact
    def __call__(
        self,
        words: Float[Array, "S F"],
        predicates: Int[Array, " n"],
        arguments: Int[Array, " N"],
        structures: Int[Array, " N"],
        roles: Int[Array, " N"] | None = None,
    ) -> list[Nodes]:
        """An argument has edges to its predicate and that predicate's other arguments. All predicates are joined.

        For "dogs chase cats", `predicates` is [1], `arguments` is [0, 2] and `structures` is [0, 0].

        Args:
            words: A vector for each word.
            predicates: The index of each verb, which becomes an action node; -1 for padding.
            arguments: The index of each word that becomes an object node; -1 for padding.
            structures: Each argument's predicate, as an index into `predicates`.
            roles: Each argument's semantic role, below `role_count`. If given, each role gets a linear map, so that
                "dogs" differs as agent and as patient. The paper has none.

        Returns:
            The levels: objects [N, F], actions [n, F] and events [events, F].
        """
        features = words[arguments]
        if roles is not None:
            by_role = nn.Dense(self.role_count * words.shape[-1], name="roles")(features)
            features += by_role.reshape(len(features), self.role_count, -1)[np.arange(len(features)), roles]
        objects, actions = (
            Nodes(features[None], arguments[None] >= 0),
            Nodes(words[None, predicates], predicates[None] >= 0),
        )
        object_object = all_edges(objects, objects) & (structures[:, None] == structures)
        object_action = all_edges(objects, actions) & (structures[:, None] == np.arange(len(predicates)))
        return self._add_events(self._convolve(Graph(objects, actions, object_object, object_action)))


class SemanticContext(nn.Module):
    """One layer of relation-aware graph convolution (eq. 1-2), with a residual, an activation and a norm."""

    kernel: Kernel

    @nn.compact
    def __call__(self, graph: Graph) -> Graph:
        objects, actions = graph.objects.features, graph.actions.features
        width, all_actions = objects.shape[-1], graph.actions.flatten()

        def matrices(relation: str) -> tuple[Matrix, Matrix]:
            """For the keys, which are also the queries, and for the values."""
            return Matrix(width, name=f"W_{relation}"), Matrix(width, name=f"U_{relation}")

        def within_level(relation: str, nodes: Array, edges: Array) -> Array:
            keys, values = (matrix(nodes) for matrix in matrices(relation))
            edges = edges & ~jnp.eye(edges.shape[-1], dtype=bool)
            sow_weights(self, relation, keys, keys, edges)
            return attend(keys, keys, values, edges, self.kernel)

        # Actions are fewer than objects, so between the levels both matrices work on their side.
        key, value = matrices("object_action")
        object_keys, action_keys = queries_and_keys(key, objects, key, actions)
        to_objects = within_level("object_object", objects, graph.object_object)
        to_objects += attend(object_keys, action_keys, value(actions), graph.object_action, self.kernel)
        to_actions = value(attend(action_keys, object_keys, objects, graph.object_action.mT, self.kernel))
        sow_weights(self, "action_object", action_keys, object_keys, graph.object_action.mT)
        action_action = all_edges(all_actions, all_actions)
        to_actions += within_level("action_action", all_actions.features[None], action_action[None]).reshape(
            actions.shape
        )
        norm = nn.LayerNorm()
        return graph._replace(
            objects=graph.objects._replace(features=norm(objects + nn.relu(to_objects))),
            actions=graph.actions._replace(features=norm(actions + nn.relu(to_actions))),
        )


class VisualContext(nn.Module):
    """Each node gates its segment's frames, and takes in their maximum (eq. 3)."""

    @nn.compact
    def __call__(self, nodes: Float[Array, "T N F"], frames: Float[Array, "T K f"]) -> Float[Array, "T N F"]:
        width = frames.shape[-1]
        # W^g [s; mean f; f], with each block of W^g applied before the parts are broadcast.
        node = nn.Dense(width, name="gate_node")(nodes)[:, :, None]
        mean = nn.Dense(width, use_bias=False, name="gate_mean")(frames.mean(1))[:, None, None]
        frame = nn.Dense(width, use_bias=False, name="gate_frame")(frames)[:, None]
        context = jnp.max(nn.sigmoid(node + mean + frame) * frames[:, None], 2)
        return nn.Dense(nodes.shape[-1], use_bias=False, name="W_v")(jnp.concatenate([nodes, context], -1))


class EventAggregation(nn.Module):
    """Learned queries pool the action and object nodes into event nodes (eq. 4)."""

    events: int
    layers: int
    kernel: Kernel

    @nn.compact
    def __call__(self, lower: Nodes) -> Nodes:
        width = lower.features.shape[-1]
        events = self.param("queries", nn.initializers.normal(1.0), (self.events, width))
        edges = jnp.broadcast_to(lower.mask, (1, self.events, len(lower.mask)))
        for layer in range(self.layers):
            query, key = Matrix(width, name=f"W1_{layer}"), Matrix(width, name=f"W2_{layer}")
            queries, keys = queries_and_keys(query, events, key, lower.features)
            sow_weights(self, "event", queries[None], keys[None], edges)
            events = events + attend(queries[None], keys[None], lower.features[None], edges, self.kernel)[0]
        return Nodes(events, jnp.ones(self.events, bool))
