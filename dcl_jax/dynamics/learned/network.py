"""The graph network that reads a video's physics: an encoder, two rounds of message passing, and a head for each kind.

Every head starts at zero, where the belief is the prior. Drag is read as a change of the prior in proportion to the
slowing that the prior leaves unexplained. The belief is a mixture with the prior itself as one part, so that a video
which obeys the prior is simulated with exactly it.
"""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Float, Key

from dcl_jax.dynamics.learned.features import Features, Stretches, edge_ends, features_of
from dcl_jax.dynamics.learned.walls import WALLS
from dcl_jax.dynamics.rigid.bodies import Physics
from dcl_jax.dynamics.rigid.measuring import Sightings, measure
from dcl_jax.perception.camera import Camera
from dcl_visa.training.task import Params

_WIDTH, _ROUNDS = 48, 2
# The kinds of world in the mixture: with the prior physics, with the video's own, and with walls as well.
PRIOR, OPEN, WALLED = KINDS = range(3)
_KIND_LOGITS = np.array([-1, 0, -4.5], np.float32)


class Laws(NamedTuple):
    """How the bodies move and collide."""

    impacts: Physics  # The prior, with the video's restitution and spread of masses.
    linear_drag: Float[Array, " N"]
    quadratic_drag: Float[Array, " N"]
    friction: Float[Array, " N"]
    sizes: Float[Array, " N"]  # Multiplies the radius.


class Belief(NamedTuple):
    """A distribution over a video's physics."""

    chances: Float[Array, " 3"]  # Of the `KINDS`.
    laws: Laws  # The video's own.
    drag_doubt: Float[Array, " N"]  # Each doubt multiplies the spread that the rigid bodies assume.
    correction: Float[Array, "4 N"]  # Of the last observed state.
    velocity_doubt: Float[Array, " N"]
    velocity_error: Float[Array, " N"]  # A further spread, as a share of the speed.
    position_error: Float[Array, " N"]
    wall_gaps: Float[Array, "2 4"]  # A normal's mean and deviation. Its softplus is the share of the `rooms` inside.
    wall_restitution: Float[Array, ""]
    wall_grip: Float[Array, ""]


class Layers(nn.Module):
    """Two dense layers on the joined inputs."""

    outputs: int = _WIDTH

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        return nn.Dense(self.outputs)(nn.silu(nn.Dense(_WIDTH)(jnp.concatenate(inputs, -1))))


def _weighted(values: Float[Array, "... F"], counts: Array) -> Float[Array, "... F"]:
    """Ready to be summed: the last feature becomes the weight of the others."""
    weights = jnp.exp(4 * jnp.tanh(values[..., -1:] / 2)) * counts[..., None]
    return jnp.concatenate([weights * values[..., :-1], weights], -1)


def _mean(sums: Float[Array, "... F"]) -> Float[Array, "... F"]:
    """Of `_weighted` values. A mean keeps its size among more bodies or frames than training had."""
    total = sums[..., -1:] + 1
    return jnp.concatenate([sums[..., :-1] / total, total**-0.5], -1)


def _excess_drag(stretches: Stretches, weights: Float[Array, "S N"]) -> Float[Array, "2 2 N"]:
    """The unexplained slowing by weighted least squares, as [linear drag or friction, of the body or of the video]."""
    speeds, excess = stretches.speeds, stretches.excess
    sums = jnp.sum(weights * jnp.stack([excess * speeds, speeds**2, speeds]), 1)
    sums = jnp.stack([sums, jnp.broadcast_to(sums.sum(1, keepdims=True), sums.shape)], 1)
    return sums[0] / (sums[1:] + np.array([4e-4, 2e-2])[:, None, None])  # As if one slow stretch had shown none.


class PhysicsNetwork(nn.Module):
    """Permuting the bodies permutes its belief, and padding changes nothing."""

    @nn.compact
    def __call__(self, features: Features, prior: Physics) -> Belief:
        count, stretches = len(features.present), features.stretches
        motions = _weighted(Layers(name="stretches")(stretches.features), stretches.usable)
        excess = _excess_drag(stretches, motions[..., -1])
        evidence = jnp.arcsinh(excess / np.array([2e-3, 1e-4])[:, None, None]).reshape(-1, count).T / 2
        bodies = Layers(name="bodies")(features.bodies, _mean(motions.sum(0)), evidence)
        graph = self._pass_messages(features, jnp.concatenate([bodies, Layers(name="walls")(features.walls)]))

        def head(name: str, latents: Array, outputs: int) -> Array:
            return nn.Dense(outputs, kernel_init=nn.initializers.zeros, name=name)(nn.LayerNorm()(latents)).T / 2

        def factor(output: Array) -> Array:
            return jnp.exp(3 * jnp.tanh(output / 3))

        bodies, walls, video = graph.nodes[:count], graph.nodes[count:], graph.globals[0]
        linear, friction = (head("excess", bodies, 4).reshape(excess.shape) * excess).sum(1)
        drag, drag_doubt, size, velocity_doubt, velocity_error, position_error = head("body", bodies, 6)
        shares = head("correction", bodies, len(features.corrections))
        gap, gap_doubt = head("wall", walls, 2)
        restitution, liveliness, masses, wall_restitution, grip = head("video", video, 5)
        impacts: dict[str, Any] = {
            "restitution": prior.restitution + jnp.tanh(restitution) * abs((restitution > 0) - prior.restitution),
            "dead_speed": prior.dead_speed * factor(2 * liveliness),
            "lively_speed": prior.lively_speed * factor(2 * liveliness),
            "mass_spread": prior.mass_spread * factor(masses / 2),
        }
        laws = Laws(
            impacts=dataclasses.replace(prior, **impacts),
            linear_drag=prior.linear_drag * factor(drag) + linear,
            quadratic_drag=prior.quadratic_drag * factor(drag),
            friction=prior.friction * features.slides * factor(drag) + friction,
            sizes=factor(size / 10),
        )
        return Belief(
            chances=nn.softmax(_KIND_LOGITS + 3 * head("kind", video, len(KINDS))),
            laws=laws,
            # A predictor's error lies in its last state. Doubting the drag for it would also blur every removal.
            drag_doubt=factor(drag_doubt * ~features.drifts),
            correction=(shares[:, None] * features.corrections).sum(0),
            velocity_doubt=factor(velocity_doubt),
            velocity_error=velocity_error / 20,
            position_error=position_error / 20,
            wall_gaps=jnp.stack([2 * gap - 1, factor(gap_doubt)]),
            wall_restitution=nn.sigmoid(1 + wall_restitution),
            wall_grip=nn.sigmoid(grip - 2.5),
        )

    def _pass_messages(self, features: Features, nodes: Float[Array, "V F"]) -> jraph.GraphsTuple:
        senders, receivers = edge_ends(len(features.present))
        is_real = jnp.pad(features.present, (0, WALLS), constant_values=True)
        is_edge = is_real[senders] & is_real[receivers] & (senders != receivers)

        def edge_update(_: Any, sender: Array, receiver: Array, video: Array) -> Array:
            return _weighted(Layers()(features.edges, sender, receiver), is_edge)

        def node_update(node: Array, sent: Array, received: Array, video: Array) -> Array:
            return node + Layers()(node, _mean(sent), _mean(received), video)

        def pool_nodes(node: Array, graphs: Array, count: int) -> Array:
            return jraph.segment_sum(_weighted(node, is_real), graphs, count)

        def global_update(node: Array, edge: Array, video: Array) -> Array:
            return video + Layers()(_mean(node), _mean(edge), video)

        graph = jraph.GraphsTuple(
            nodes, None, receivers, senders, jnp.zeros((1, _WIDTH)), np.array([len(nodes)]), np.array([len(senders)])
        )
        for _ in range(_ROUNDS):
            graph = jraph.GraphNetwork(
                edge_update, node_update, global_update, aggregate_nodes_for_globals_fn=pool_nodes
            )(graph)
        return graph


def init_network(key: Key[Array, ""]) -> Params:
    """No weight's shape depends on the video, so a blank one serves."""
    ones, prior = np.ones((1, 8), bool), Physics()
    blank = Sightings(np.zeros((1, 8, 2)), ones, np.zeros((8, 1, 1)), ones[:, 0], ones[:, 0], Camera())
    states = np.zeros((8, 4, 1), np.float32)
    shapes = jax.eval_shape(features_of, measure(blank, prior.radius, 1.0, 1, 8), states, prior)
    features = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    return PhysicsNetwork().init(key, features, prior)["params"]
