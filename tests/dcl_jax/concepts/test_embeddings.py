"""The concept module, as a researcher uses it."""

import jax
import numpy as np
import optax
import pytest

from dcl_jax.concepts.embeddings import ConceptEmbeddings
from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary


def test_concept_scores_are_equation_9():
    features = np.random.default_rng(0).normal(size=(5, 6)).astype(np.float32)
    concepts = ConceptEmbeddings(spaces=(0, 0, 1), width=4)
    params = concepts.init(jax.random.key(0), features)["params"]
    params["membership"] = np.log([[0.7, 0.5, 0.1], [0.3, 0.5, 0.9]])
    expected = np.zeros((5, 3))
    for n, concept, space in np.ndindex(5, 3, 2):
        mapped = features[n] @ params["maps"]["kernel"][:, space] + params["maps"]["bias"][space]
        embedding = params["embeddings"][concept]
        cosine = mapped @ embedding / np.linalg.norm(mapped) / np.linalg.norm(embedding)
        expected[n, concept] += np.exp(params["membership"][space, concept]) * (cosine - 0.15) / 0.2
    np.testing.assert_allclose(concepts.apply({"params": params}, features), expected, atol=1e-4)


@pytest.mark.parametrize("vocabulary", [clevrer_vocabulary(), Vocabulary((("color", ("red", "blue")),))])
def test_a_vocabulary_gives_a_module_that_learns_under_jit_vmap_and_grad(vocabulary):
    rng, concepts = np.random.default_rng(0), ConceptEmbeddings.for_vocabulary(vocabulary)
    features, labels = rng.normal(size=(2, 3, 16)), rng.random((2, 3, len(vocabulary.concepts))) < 0.3
    variables = jax.jit(concepts.init)(jax.random.key(0), features[0])
    np.testing.assert_array_equal(variables["params"]["membership"] > 0, vocabulary.membership)

    @jax.jit
    def update(variables):
        def loss(variables):
            logits = jax.vmap(concepts.apply, (None, 0))(variables, features)
            return optax.sigmoid_binary_cross_entropy(logits, labels).mean(), logits

        gradients, logits = jax.grad(loss, has_aux=True)(variables)
        return jax.tree.map(lambda weight, slope: weight - slope, variables, gradients), logits

    for _ in range(300):
        variables, logits = update(variables)
    np.testing.assert_array_equal(logits > 0, labels)


def test_a_vocabulary_survives_json_and_can_be_a_static_argument():
    vocabulary = Vocabulary.from_json(clevrer_vocabulary().to_json())
    assert vocabulary == clevrer_vocabulary()
    values = jax.jit(lambda ones, vocabulary: vocabulary.membership @ ones, static_argnums=1)(np.ones(13), vocabulary)
    assert values.tolist() == [8, 2, 3]
