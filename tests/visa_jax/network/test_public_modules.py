"""The public graph and correspondence modules, on plain arrays and with their defaults, under jit, vmap and grad."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from visa_jax import Correspondence, CrossGraphConvolution, Nodes, SentenceGraph, VideoGraph, correspondence_kl

WIDTH = 4
close = functools.partial(jax.tree.map, functools.partial(np.testing.assert_allclose, atol=1e-4))


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def nodes(rng, *shape):
    """The last node is padding."""
    return Nodes(normal(rng, *shape, WIDTH), np.arange(np.prod(shape)).reshape(shape) < np.prod(shape) - 1)


def sentence(rng):
    """Two verbs with three arguments between them, and padding."""
    indices = [1, 4, -1], [0, 2, 3, -1], [0, 0, 1, -1], [0, 1, 0, 0]
    return normal(rng, 5, WIDTH), *map(np.array, indices)


CASES = {
    "video_graph": (VideoGraph(), lambda rng: (nodes(rng, 3, 2), nodes(rng, 3, 1), normal(rng, 3, 2, 6))),
    "sentence_graph": (SentenceGraph(), sentence),
    "cross_graph": (CrossGraphConvolution(), lambda rng: (nodes(rng, 5), nodes(rng, 3))),
    "prior": (Correspondence(), lambda rng: (nodes(rng, 5), nodes(rng, 3), normal(rng, WIDTH))),
    "posterior": (Correspondence(), lambda rng: (nodes(rng, 5), nodes(rng, 3), *normal(rng, 2, WIDTH))),
}


def features(output):
    """Of the nodes that are not padding, or else the correspondence's probabilities."""
    if isinstance(output, jax.Array):
        return jnp.exp(output)[:-1]
    flat = Nodes.concatenate([output] if isinstance(output, Nodes) else output)
    return flat.features * flat.mask[:, None]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow) if name in ("video_graph", "sentence_graph") else name
        for name in CASES
    ],
)
def test_a_module_works_under_jit_vmap_and_grad(name):
    (module, draw), rng = CASES[name], np.random.default_rng(0)
    examples = [draw(rng), draw(rng)]
    shapes = jax.eval_shape(module.init, jax.random.key(0), *examples[0])
    params = jax.tree.map(lambda leaf: 0.5 * normal(rng, *leaf.shape), shapes)

    apply = jax.jit(module.apply)
    close(apply(params, *examples[0]), module.apply(params, *examples[0]))

    def stack(trees):
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)

    batched = jax.jit(jax.vmap(functools.partial(module.apply, params)))(*stack(examples))
    close(batched, stack([apply(params, *example) for example in examples]))

    # The gradient must predict the change of the loss along a random direction.
    loss = jax.jit(jax.value_and_grad(lambda params: jnp.sin(features(module.apply(params, *examples[0]))).sum()))
    step = jax.tree.map(lambda leaf: 2e-4 * normal(rng, *leaf.shape), params)
    change = loss(jax.tree.map(np.add, params, step))[0] - loss(jax.tree.map(np.subtract, params, step))[0]
    predicted = 2 * sum(jax.tree.leaves(jax.tree.map(np.vdot, loss(params)[1], step)))
    assert predicted != 0 and change == pytest.approx(predicted, rel=0.05, abs=2e-6)

    def other_padding(part):
        return Nodes(np.where(part.mask[..., None], part.features, 9), part.mask) if isinstance(part, Nodes) else part

    close(features(apply(params, *map(other_padding, examples[0]))), features(apply(params, *examples[0])))


def test_the_graphs_levels_have_the_documented_shapes_and_each_step_is_optional():
    def shapes(module, *inputs):
        levels, variables = jax.eval_shape(module.init_with_output, jax.random.key(0), *inputs)
        return [level.features.shape[0] for level in levels], set(variables.get("params", {}))

    rng = np.random.default_rng(0)
    video, words = CASES["video_graph"][1](rng), sentence(rng)
    assert shapes(VideoGraph(), *video) == ([6, 3, 4], {"SemanticContext_0", "VisualContext_0", "EventAggregation_0"})
    assert shapes(VideoGraph(layers=0, events=0), *video[:2]) == ([6, 3], set())
    assert shapes(SentenceGraph(), *words) == ([4, 3, 4], {"roles", "SemanticContext_0", "EventAggregation_0"})
    assert shapes(SentenceGraph(events=0), *words[:-1]) == ([4, 3], {"SemanticContext_0"})


def test_the_kl_term_works_under_jit_vmap_and_grad():
    posterior, prior = jax.nn.log_softmax(normal(np.random.default_rng(0), 2, 2, 3, 4))
    mask = np.array([[True, True, False], [False, False, False]])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(correspondence_kl, 1)))(posterior, prior, mask)
    close(values, np.array([(np.exp(posterior) * (posterior - prior))[0, :2].sum() / 2, 0]))
    close(gradients, -np.exp(posterior) * mask[..., None] / 2)
