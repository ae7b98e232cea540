"""The propagation network (eq. 4-6): each object's next box and patch, from the last few of all objects."""

import dataclasses
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jaxtyping import Array, Bool, Float, Key, Shaped

from dcl_jax.dynamics.propnet.trajectories import PATCH_SIZE
from dcl_jax.perception.backbones import space_to_depth
from dcl_jax.scene import pair_slots
from dcl_visa.errors import InputError
from dcl_visa.training.task import Params

_CODE_WIDTH = 16  # The width of a patch's code.
_FADE = 0.5  # An edge fades out over this many object widths.


@dataclasses.dataclass(frozen=True)
class PropNetConfig:
    """PropNet's settings. The module reads all but `stride` and `history`, which say how a video is cut up for it."""

    stride: int = 5  # Frames in one step, as in CLEVRER's own predictions. The paper's is 4.
    history: int = 3  # Eq. 4's window w, in steps.
    propagation_steps: int = 2  # Eq. 5's L.
    width: int = 64  # Of every hidden layer.
    # With "ground", each node and edge reads vectors along its own direction, so turning or shifting the input does the
    # same to the output. "image" is the paper's, with fixed axes.
    coordinates: Literal["ground", "image"] = "ground"
    reach: float = 3.0  # Objects farther apart than this many widths exchange no message.


class History(NamedTuple):
    """The state that a step advances, oldest first. Without patches, it holds only boxes."""

    boxes: Float[Array, "N w 4"]
    codes: Float[Array, "N w F"] | None = None  # The patches, encoded.
    patch: Float[Array, "N H W 3"] | None = None  # The latest, from -1 to 1.


class MLP(nn.Module):
    """Reads its arguments flattened and side by side."""

    widths: tuple[int, ...]
    zero_init: bool = False  # Starts with an output of zero.

    @nn.compact
    def __call__(self, *parts: Float[Array, "B ..."]) -> Float[Array, "B F"]:
        features = jnp.concatenate([jax.lax.collapse(part, 1) for part in parts], -1)
        for width in self.widths[:-1]:
            features = nn.relu(nn.Dense(width, kernel_init=nn.initializers.he_normal())(features))
        start = nn.initializers.zeros if self.zero_init else nn.initializers.lecun_normal()
        return nn.Dense(self.widths[-1], kernel_init=start)(features)


class PatchEncoder(nn.Module):
    """Each convolution's stride is its size. As products, their gradients stay fast inside a `scan`."""

    @nn.compact
    def __call__(self, patches: Float[Array, "B H W 3"]) -> Float[Array, "B F"]:
        for block, width in ((4, 16), (2, 32)):
            patches = nn.relu(nn.Dense(width)(space_to_depth(patches, block)))
        return jnp.tanh(nn.Dense(_CODE_WIDTH)(patches.reshape(len(patches), -1)))


class PatchPredictor(nn.Module):
    """Blends a generated patch into the latest one, so that a long rollout stays within range."""

    @nn.compact
    def __call__(self, features: Float[Array, "N F"], patches: Float[Array, "N H W 3"]) -> Float[Array, "N H W 3"]:
        blocks = space_to_depth(patches, 4)
        count, rows, columns, depth = blocks.shape
        layout = nn.Dense(rows * columns * 8)(features).reshape(count, rows, columns, -1)
        hidden = nn.relu(nn.Dense(24)(jnp.concatenate([layout, blocks], -1)))
        share = nn.sigmoid(nn.Dense(1)(hidden) - 4)
        blocks += share * (jnp.clip(nn.Dense(depth)(hidden), -1, 1) - blocks)
        return blocks.reshape(count, rows, columns, 4, -1).transpose(0, 1, 3, 2, 4).reshape(patches.shape)


class PropNet(nn.Module):
    """A Flax module that predicts how objects move, by passing messages between them (eq. 4-6).

        network = PropNet()
        variables = network.init(key, boxes)  # [N, w, 4]
        future, _ = network.apply(variables, boxes, steps=12)  # [N, 12, 4]

    Untrained, it predicts constant velocity. It reads one scene: use `jax.vmap` for a batch.

    Attributes:
        config: The layers' width and the other settings. The defaults are the packaged model's.
    """

    config: PropNetConfig = PropNetConfig()

    def setup(self) -> None:
        width = self.config.width
        self.object_encoder, self.relation_encoder = MLP((width, width)), MLP((width, width))
        self.object_propagator, self.relation_propagator = MLP((width, width)), MLP((width, width))
        self.push, self.box_predictor = MLP((2,), zero_init=True), MLP((width, 4), zero_init=True)
        self.patch_encoder, self.patch_predictor = PatchEncoder(), PatchPredictor()
        self.appearance = MLP((width,), zero_init=True)  # So that training on patches starts where boxes ended.

    def __call__(
        self,
        boxes: Float[Array, "N w 4"],
        patches: Shaped[Array, "N w H W 3"] | None = None,
        present: Bool[Array, " N"] | None = None,
        steps: int = 1,
    ) -> tuple[Float[Array, "N steps 4"], Float[Array, "N steps H W 3"] | None]:
        """Rolls the objects out, each step from the predictions before it.

        Args:
            boxes: Each object's last w boxes, oldest first, with w at least 2. A box is its centre's x and y, its width
                and its height, in units in which a typical object is 1 wide.
            patches: An RGB picture for each box, from 0 to 255. Its sides are multiples of 8. Give them to `init` too.
            present: False for padding, or for an object to remove. It then acts on no other, and its own prediction
                means nothing. By default all are present.
            steps: How many steps to predict. Under `jit` it must be static.

        Returns:
            The predicted boxes, and the predicted patches or None, in the inputs' units.
        """
        boxes = jnp.asarray(boxes, float)
        present = jnp.ones(len(boxes), bool) if present is None else jnp.asarray(present)
        if boxes.shape[2:] != (4,) or boxes.shape[1] < 2 or present.shape != boxes.shape[:1]:
            raise InputError(
                f"PropNet cannot take boxes of the shape {boxes.shape}, with `present` of {present.shape}. "
                "Give (N, w, 4) with w at least 2, and (N,). Map it over a batch with vmap."
            )
        linked = present[pair_slots(len(boxes))].all(-1)

        def advance(network: PropNet, history: History, _: None) -> tuple[History, tuple[Array, Array | None]]:
            history = network.step(history, linked)
            return history, (history.boxes[:, -1], None if history.patch is None else 127.5 * (history.patch + 1))

        rollout = nn.scan(advance, variable_broadcast="params", split_rngs={"params": False}, out_axes=1, length=steps)
        return rollout(self, initial_history(self, boxes, patches), None)[1]

    def encode_patches(self, patches: Float[Array, "... H W 3"]) -> Float[Array, "... F"]:
        """A code for each patch, whose pixels run from -1 to 1."""
        return self.patch_encoder(patches.reshape(-1, *patches.shape[-3:])).reshape(*patches.shape[:-3], -1)

    def step(self, history: History, linked: Bool[Array, " P"]) -> History:
        """Advances by one step. Messages pass both ways between the `linked` pairs, in the order of `pair_slots`."""
        boxes, count = history.boxes, len(history.boxes)
        pairs = pair_slots(count)
        senders, receivers = np.concatenate([pairs, pairs[:, ::-1]]).T
        moves, offsets = jnp.diff(boxes[..., :2], axis=1), boxes[senders] - boxes[receivers]
        headings, lines = self._axes(moves.sum(1)), self._axes(offsets[:, -1, :2])
        distances = jnp.sqrt(jnp.sum(offsets[:, -1, :2] ** 2, -1) + 1e-9)
        strengths = (jnp.tile(linked, 2) * jnp.clip((self.config.reach - distances) / _FADE, 0, 1))[:, None]

        # Eq. 4, the encoders. Differences in time are a linear map of the window, and are small, so they are scaled up.
        positions = boxes[:, -1, :2] * (0.0 if self.config.coordinates == "ground" else 0.2)
        objects = self.object_encoder(positions, 3 * moves @ headings, 3 * (boxes[..., 2:].mean(1) - 1.15))
        if history.codes is not None:
            objects += self.appearance(history.codes)
        along = offsets[..., :2] @ lines
        relations = self.relation_encoder(along[:, -1], 3 * jnp.diff(along, axis=1), offsets[:, -1, 2:])

        # Eq. 5, propagation. A message is a hidden vector and a push in the plane.
        def relation_effects(_: Any, sender: Any, receiver: Any, __: None) -> tuple[Array, Array]:
            effects = self.relation_propagator(relations, sender[0], receiver[0])
            return strengths * effects, strengths * jnp.einsum("ea,exa->ex", self.push(effects), lines)

        def object_effects(node: Any, _: Any, incoming: Any, __: None) -> tuple[Array, Array]:
            effects, push = incoming
            return self.object_propagator(objects, effects, 3 * push[:, None] @ headings, node[0]), push

        propagate = jraph.GraphNetwork(relation_effects, object_effects)
        graph = jraph.GraphsTuple(
            nodes=(jnp.zeros_like(objects), jnp.zeros((count, 2))),
            edges=None,
            senders=senders,
            receivers=receivers,
            globals=None,
            n_node=np.array([count]),
            n_edge=np.array([len(senders)]),
        )
        for _ in range(self.config.propagation_steps):
            graph = propagate(graph)

        # Eq. 6, the predictors. The box is predicted as a change from constant velocity.
        influences, push = graph.nodes
        turn, growth = jnp.split(0.1 * self.box_predictor(objects, influences), 2, -1)
        move = moves[:, -1] + 0.3 * push + jnp.einsum("na,nxa->nx", turn, headings)
        boxes = _shifted(boxes, boxes[:, -1] + jnp.concatenate([move, growth], -1))
        if history.codes is None or history.patch is None:
            return History(boxes)
        patch = self.patch_predictor(jnp.concatenate([objects, influences], -1), history.patch)
        return History(boxes, _shifted(history.codes, self.encode_patches(patch)), patch)

    def _axes(self, vectors: Float[Array, "B 2"]) -> Float[Array, "B 2 2"]:
        """Columns along each vector and across it. They shrink to nothing as it does."""
        if self.config.coordinates == "image":
            return jnp.broadcast_to(jnp.eye(2), (len(vectors), 2, 2))
        x, y = (vectors / jnp.sqrt(jnp.sum(vectors**2, -1, keepdims=True) + 1e-4)).T
        return jnp.stack([jnp.stack([x, -y], -1), jnp.stack([y, x], -1)], 1)


def _shifted(window: Float[Array, "N w F"], latest: Float[Array, "N F"]) -> Float[Array, "N w F"]:
    return jnp.concatenate([window[:, 1:], latest[:, None]], 1)


def unit_patches(patches: Shaped[Array, "... 3"]) -> Float[Array, "... 3"]:
    """Pixels from -1 to 1."""
    return patches / 127.5 - 1


def initial_history(
    network: PropNet, boxes: Float[Array, "N w 4"], patches: Shaped[Array, "N w H W 3"] | None
) -> History:
    """The state to start from, with the patches encoded."""
    if patches is None:
        return History(boxes)
    return History(boxes, network.encode_patches(unit_patches(patches)), unit_patches(patches[:, -1]))


def init_propnet(config: PropNetConfig, key: Key[Array, ""], patches: bool = True) -> Params:
    """Initial weights, with or without those for patches."""

    def first_step(network: PropNet) -> History:
        pixels = jnp.zeros((2, config.history, PATCH_SIZE, PATCH_SIZE, 3)) if patches else None
        return network.step(initial_history(network, jnp.zeros((2, config.history, 4)), pixels), jnp.ones(1, bool))

    return PropNet(config).init(key, method=first_step)["params"]
