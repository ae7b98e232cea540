"""A sentence's nodes, and their edges to the nearest of a video's labels: the input of the matching graphs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from dcl_visa.padding import pad_to
from visa_jax.data.sentence import Sentence, Structure
from visa_jax.network.inputs import KINDS, PADDING, MatchInput


class Node(NamedTuple):
    kind: str  # One of KINDS.
    text: str
    parent: int = PADDING  # The index of its predicate.
    order: float = 0.0  # Of a predicate among `phrases`: -1 if its clause happens first, and 1 if last.


class Labels(NamedTuple):
    """What one source, the detections or the probe, finds in a video."""

    texts: Shaped[np.ndarray, " L"]
    kinds: Int[np.ndarray, " L"]
    vectors: Float[np.ndarray, "L D"]
    scores: Float[np.ndarray, "L T"]
    present: Bool[np.ndarray, "L T"]
    known: Bool[np.ndarray, " L"]  # The others are left out.

    def nearest(self, nodes: Float[np.ndarray, "n D"], count: int) -> Int[np.ndarray, "n k"]:
        """Each node's labels, at most `count`."""
        known = np.flatnonzero(self.known)
        return known[np.argsort(-(nodes @ self.vectors.T)[:, known], kind="stable")[:, :count]]


def sentence_nodes(text: str, sentence: Sentence) -> list[Node]:
    """The whole sentence comes first. Each predicate is followed by its clause, and then by its arguments' words."""
    nodes = [Node("sentence", text)]
    for structure in sentence.structures:
        parent, (predicate, arguments) = len(nodes), structure
        nodes += [Node("action", "" if predicate is None else sentence.lemmas[predicate])]
        nodes += [Node("event", _clause(sentence, structure), parent)]
        nodes += [Node(role, sentence.lemmas[word], parent) for role, _, words in arguments for word in words]
    return nodes


def _clause(sentence: Sentence, structure: Structure) -> str:
    """What is done, such as "put bag on table". Names of actions leave out who does it."""
    predicate, arguments = structure
    words = {word for role, _, words in arguments if role not in ("agent", "clause") for word in words}
    return "" if predicate is None else " ".join(sentence.lemmas[word] for word in sorted(words | {predicate}))


def match_input(
    nodes: Sequence[Node],
    vectors: Float[np.ndarray, "n D"],
    sources: Sequence[Labels],
    embeddings: Float[np.ndarray, "T D"],
    sizes: tuple[int, int, int],
) -> MatchInput:
    """Joins a sentence to a video.

    Args:
        nodes: The sentence's.
        vectors: Of the nodes' texts, or zeros where there is none.
        sources: The video's labels.
        embeddings: Its segments, in the space of the vectors.
        sizes: The numbers of nodes, of labels for each node and source, and of segments, with the padding.

    Returns:
        The network's input.
    """
    size, count, segments = sizes

    def edges(labels: Labels) -> list[np.ndarray]:
        nearest = labels.nearest(vectors, count)
        cosines = np.einsum("nkd,nd->nk", labels.vectors[nearest], vectors)
        present = labels.present[nearest] & np.any(vectors[:, None], axis=-1, keepdims=True)
        curves = (pad_to(part, size, count, segments) for part in (labels.scores[nearest], present))
        return [pad_to(cosines, size, count), pad_to(labels.kinds[nearest], size, count), *curves]

    tree = np.array([(KINDS.index(node.kind), node.parent) for node in nodes], np.int32)
    joined = (np.stack(parts, 1) for parts in zip(*map(edges, sources), strict=True))
    visual = pad_to(vectors @ embeddings.T, size, segments)
    return MatchInput._make([pad_to(vectors, size), *pad_to(tree, size, value=PADDING).T, *joined, visual])
