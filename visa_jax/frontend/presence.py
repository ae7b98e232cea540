"""Whether a video shows a sentence at all. The network cannot say: it only compares the video's moments.

A logistic regression turns a few numbers, the evidence, into that probability. This module has the evidence of models
that match labels. `gallery` has that of the packaged model.
"""

import string
from collections.abc import Sequence
from importlib import resources

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import log_expit

from visa_jax.frontend.nodes import Labels

PRIOR = 0.8  # People mostly look for what is there.
# Texts that describe nothing.
NONSENSE = ("", "xyz abc", "a an it", "nfkw plrt gzz", "untitled 123", "Yesterday subtracts a loud opinion.")
_PENALTY = 0.003  # On the weights of the standardised evidence. It keeps them finite where the two kinds never mix.
_FUNCTION_WORDS = frozenset("a an the is are was were be to of in on at and then his her their its some".split())  # noqa: SIM905


def reference_sentences() -> list[str]:
    """Everyday scenes, model-written. Few of them are in any one video."""
    return resources.files("visa_jax.data").joinpath("reference_sentences.txt").read_text().splitlines()


def texts_of(text: str) -> list[str]:
    """The text, and then its content words. No parser is needed, so any text can stand for one that is absent."""
    words = [word.strip(string.punctuation) for word in text.lower().split()]
    return [text, *([word for word in words if word and word not in _FUNCTION_WORDS] or [text])]


def label_evidence(
    vectors: Float[np.ndarray, "n D"], sources: Sequence[Labels], embeddings: Float[np.ndarray, "T D"]
) -> Float[np.ndarray, " f"]:
    """How well the sentence matches the best segment, and for each source how well its words match the labels."""
    evidence = [(embeddings @ vectors[0]).max()]
    for labels in sources:
        nearest = labels.nearest(vectors[1:], 8)
        cosines = np.einsum("nkd,nd->nk", labels.vectors[nearest], vectors[1:]).clip(0)[..., None] ** 2
        named = (cosines * labels.present[nearest]).max(1, initial=0)  # By word and segment.
        scored = (cosines * labels.scores[nearest])[:, :1].sum(1)
        evidence += [named.max(1).mean(), named.max(1).min(), named.mean(0).max(), scored.mean(0).max()]
    return np.array(evidence)


def logit(evidence: Float[np.ndarray, "... f"], weights: Sequence[float]) -> Float[np.ndarray, "..."]:
    """That the sentence is present. The last weight is the bias."""
    return evidence @ np.array(weights[:-1]) + weights[-1]


def fit_weights(present: Float[np.ndarray, "P f"], absent: Float[np.ndarray, "A f"]) -> tuple[float, ...]:
    """Logistic regression, in which the sentences that are present count for `PRIOR` of the whole."""
    both = np.concatenate([present, absent])
    center, scale = both.mean(0), both.std(0) + 1e-6

    def loss(weights: Float[np.ndarray, " f+1"]) -> float:
        true, false = ((part - center) / scale @ weights[:-1] + weights[-1] for part in (present, absent))
        fit = PRIOR * log_expit(true).mean() + (1 - PRIOR) * log_expit(-false).mean()
        return _PENALTY * weights[:-1] @ weights[:-1] - fit

    *slopes, bias = minimize(loss, np.zeros(len(center) + 1)).x
    return tuple(np.append(slopes / scale, bias - slopes / scale @ center).round(5).tolist())
