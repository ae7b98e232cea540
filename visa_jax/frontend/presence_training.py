"""Fits the weights of `presence.logit` on the training videos."""

import numpy as np
from jaxtyping import Float

from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.presence import NONSENSE, fit_weights, logit, reference_sentences, texts_of

_QUERIES = 1000  # At most.


def fit_presence(corpus: Corpus, frontend: Frontend) -> tuple[float, ...]:
    """Each training video shows its own sentences. It lacks another video's, an everyday one, and nonsense."""
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(corpus))[:_QUERIES]).tolist()
    others, everyday, absent = [query.text for query in corpus.queries], reference_sentences(), []
    for index in chosen:
        shown = {corpus.queries[other].text for other in corpus.same_video(index)}
        texts = [pool[rng.integers(len(pool))] for pool in (others, everyday, everyday, NONSENSE[1:])]
        absent += [(index, texts_of(text)) for text in texts if text not in shown]
    texts = list(dict.fromkeys(text for _, parts in absent for text in parts))
    vectors = dict(zip(texts, frontend.vectors(texts), strict=True))
    lacking = [corpus.evidence(index, np.stack([vectors[text] for text in parts])) for index, parts in absent]
    return fit_weights(np.array([corpus.evidence(index) for index in chosen]), np.array(lacking))


def tuned_presence(weights: tuple[float, ...], evidence: Float[np.ndarray, "Q f"]) -> tuple[float, ...]:
    """The encoder may not know a user's words. The bias then rises, until four in five of them are clearly found."""
    return *weights[:-1], weights[-1] + max(0.5 - float(np.quantile(logit(evidence, weights), 0.2)), 0)
