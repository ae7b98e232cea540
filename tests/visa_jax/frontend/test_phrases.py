"""A sentence's phrases and their order, and the probability that a sentence is present."""

import numpy as np
import pytest
from scipy.special import expit

from visa_jax.data.sentence import Argument, Sentence, Structure
from visa_jax.frontend.phrases import sentence_phrases
from visa_jax.frontend.presence import PRIOR, fit_weights, logit
from visa_jax.frontend.roles import ParsedRoles

ROLES = ParsedRoles()


def phrases_of(text):
    return sentence_phrases(text, ROLES([text])[0])


def test_a_clause_s_verb_binds_its_phrases():
    text = "A man puts a red cup on the table."
    assert [phrase[:3] for phrase in phrases_of(text)] == [
        ("sentence", text, -1),
        ("action", "man puts", -1),
        ("event", text, 1),
        ("agent", "man", 1),
        ("patient", "red cup", 1),
        ("oblique", "table", 1),
    ]


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("A man opens the door and then sits down.", [-1, 1]),
        ("She drinks some water after she takes off her coat.", [1, -1]),
        ("After she takes off her coat, she drinks some water.", [-1, 1]),
        ("Before sitting down, a man wearing a hat opens the door.", [1, 0, -1]),
        ("A person walks while eating a sandwich.", [0, 0]),
        ("A man who holds a cup sits down.", [0, 0]),
        ("A man stands up, then he opens the door, and then he leaves.", [-1, 0, 1]),
        ("A man opening the door and then sitting down", [-1, 1]),
        ("A red car", [0]),
    ],
)
def test_clauses_are_ordered_as_they_happen(text, order):
    assert [phrase.order for phrase in phrases_of(text) if phrase.kind == "action"] == order


def test_a_file_s_roles_may_be_empty_or_circular():
    circle = tuple(Structure(verb, (Argument("clause", 1 - verb, ()),)) for verb in (0, 1))
    for structures, count in (((), 3), (circle, 5)):
        assert len(sentence_phrases("go run", Sentence(("go", "run"), ("go", "run"), structures))) == count


def test_the_fitted_probability_is_the_true_one():
    rng, points = np.random.default_rng(0), np.linspace(-2, 2, 5)[:, None]
    weights = fit_weights(rng.normal(1, 1, (20_000, 1)), rng.normal(-1, 1, (5000, 1)))
    wanted = expit(2 * points[:, 0] + np.log(PRIOR / (1 - PRIOR)))
    np.testing.assert_allclose(expit(logit(points, weights)), wanted, atol=0.05)
