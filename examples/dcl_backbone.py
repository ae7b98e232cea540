"""Trains a Flax backbone of one's own through DCL's executor, from answers alone.

Each scene has four small pictures of a coloured shape. The network is never told which picture shows what. It sees
only answers to questions such as "How many red objects are there?". Run it with `python examples/dcl_backbone.py`.
"""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

import dcl_jax

COLORS = {"red": (1.0, 0.1, 0.1), "green": (0.1, 0.9, 0.2), "blue": (0.2, 0.3, 1.0)}
SHAPES = {"square": np.inf, "diamond": 1}  # The norm in which the shape is a ball.
VOCABULARY = dcl_jax.Vocabulary((("color", tuple(COLORS)), ("shape", tuple(SHAPES))))
PROGRAMS = dcl_jax.stack_programs(
    [
        dcl_jax.compile_program(f"objects {value} filter_{attribute} count", VOCABULARY, length=3)
        for attribute, values in VOCABULARY.attributes
        for value in values
    ]
)


class Backbone(nn.Module):
    """Any network will do. The concept embeddings turn its features into a logit for each concept."""

    @nn.compact
    def __call__(self, pictures: jax.Array) -> jax.Array:
        hidden = nn.relu(nn.Conv(16, (3, 3))(pictures))
        hidden = nn.relu(nn.Conv(32, (3, 3), strides=2)(hidden))
        return dcl_jax.ConceptEmbeddings.for_vocabulary(VOCABULARY)(nn.LayerNorm()(hidden.mean((-3, -2))))


def draw_scenes(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gives the pictures [B, N, 12, 12, 3], the programs' answers [B, Q], and each picture's true colour and shape."""
    labels = rng.integers((len(COLORS), len(SHAPES)), size=(count, 4, 2))
    offsets = np.indices((12, 12)).T - rng.uniform(4.5, 6.5, (count, 4, 1, 1, 2))
    masks = np.choose(labels[..., 1, None, None], [np.linalg.norm(offsets, norm, -1) < 4 for norm in SHAPES.values()])
    pictures = masks[..., None] * np.array(list(COLORS.values()))[labels[..., 0], None, None]
    counts = np.dstack([np.eye(len(COLORS))[labels[..., 0]], np.eye(len(SHAPES))[labels[..., 1]]]).sum(1)
    answers = np.array([[dcl_jax.encode_answer(int(n), VOCABULARY) for n in row] for row in counts])
    return pictures + rng.normal(0, 0.05, pictures.shape), answers, labels


def scene_loss(params: Any, pictures: jax.Array, answers: jax.Array) -> jax.Array:
    scene = dcl_jax.make_scene(VOCABULARY, concept_logits(params, pictures))
    losses, _ = dcl_jax.answer_losses(dcl_jax.execute(scene, PROGRAMS, VOCABULARY), PROGRAMS, answers)
    return losses.mean()


def concept_logits(params: Any, pictures: Any) -> Any:
    return Backbone().apply(params, pictures)


def main(steps: int = 300) -> float:
    """Gives the share of unseen pictures whose colour and shape are both named rightly."""
    rng, optimizer = np.random.default_rng(0), optax.adam(3e-3)
    params = Backbone().init(jax.random.key(0), draw_scenes(rng, 1)[0][0])

    @jax.jit
    def step(params: Any, state: Any, *batch: jax.Array) -> tuple[Any, Any]:
        gradients = jax.grad(lambda params: jax.vmap(scene_loss, (None, 0, 0))(params, *batch).mean())(params)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for _ in range(steps):
        params, state = step(params, state, *draw_scenes(rng, 16)[:2])

    pictures, _, labels = draw_scenes(rng, 200)
    colors, shapes = np.split(concept_logits(params, pictures), [len(COLORS)], -1)
    return float(np.mean((colors.argmax(-1) == labels[..., 0]) & (shapes.argmax(-1) == labels[..., 1])))


if __name__ == "__main__":
    print(f"{main():.1%} of 800 unseen generated pictures have the right colour and shape.")
