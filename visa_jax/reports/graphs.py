"""A moment's video graph, the sentence's graph, and the correspondence between them (figure 5)."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from visa_jax.frontend.corpus import NodeWords
from visa_jax.frontend.nodes import Node
from visa_jax.network.inputs import KINDS, MatchInput

LEVELS = ("object", "action", "event")
STRONG_EDGE, STRONG_MATCH = 0.2, 0.3
_MOST_LABELS = 8, 4  # Of a moment's objects, and of its actions.

Attention = Mapping[str, np.ndarray]  # One graph's weights along each relation, with the receivers on the rows.
Link = tuple[int, int, float]


class Diagram(NamedTuple):
    nodes: list[tuple[str, str]]  # Each one's level and label.
    edges: list[Link]


class Figure(NamedTuple):
    video: Diagram
    sentence: Diagram
    matches: list[Link]  # From a video's node to a sentence's.


def figure(
    words: NodeWords,
    segments: Bool[np.ndarray, " T"],
    attention: Sequence[Attention],
    prior: Float[np.ndarray, "N n"] | None,
) -> Figure:
    """Reduces both graphs to what a diagram can show.

    Args:
        words: Each node's label.
        segments: Those of the moment.
        attention: The video graph's weights, and the sentence graph's.
        prior: The probabilities of eq. 8, if the model has them.

    Returns:
        The merged graphs with their strong edges, and the strong matches between them.
    """
    video_labels = [np.where(segments[:, None], labels, "") for labels in (words.objects, words.actions)]
    commonest = [
        [label for label, _ in Counter(filter(None, level.ravel().tolist())).most_common(most)]
        for level, most in zip(video_labels, _MOST_LABELS, strict=True)
    ]
    video, video_members = _merged(video_labels, commonest, attention[0])
    sentence_labels = [words.arguments[None], words.predicates[None]]
    distinct = [list(dict.fromkeys(filter(None, level[0].tolist()))) for level in sentence_labels]
    sentence, members = _merged(sentence_labels, distinct, attention[1])
    matches = [] if prior is None else _strong(_means(video_members) @ prior @ members.T, STRONG_MATCH)
    return Figure(video, sentence, matches)


def matching_figure(
    nodes: Sequence[Node],
    labels: Sequence[Shaped[np.ndarray, "n k"]],
    matches: MatchInput,
    prior: Float[np.ndarray, "n S K T"],
    segments: Bool[np.ndarray, " T"],
) -> Figure:
    """The same for the matching graphs, where the video's nodes are the labels that the sentence matches.

    Args:
        nodes: The sentence's.
        labels: For each source, the texts of each node's labels.
        matches: The edges between the two.
        prior: Their probabilities.
        segments: Those of the moment.

    Returns:
        The sentence's tree, and the strong matches within the moment.
    """
    shown = {index: place for place, index in enumerate(i for i, node in enumerate(nodes) if node.text)}
    tree = [(shown[nodes[index].parent], shown[index], 1.0) for index in shown if nodes[index].parent in shown]
    strong: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)  # By label, and then by the sentence's node.
    for source, texts in enumerate(labels):
        shares: dict[tuple[str, str, int], float] = defaultdict(float)
        for (index, rank), text in np.ndenumerate(texts):
            level = _level(KINDS[matches.label_kinds[index, source, rank]])
            shares[level, text, index] += float(prior[index, source, rank, segments].mean())
        for (level, text, index), share in shares.items():
            if share > STRONG_MATCH:
                strong[level, text][shown[index]] = share
    links = [(one, other, share) for one, row in enumerate(strong.values()) for other, share in row.items()]
    sentence = [(_level(nodes[index].kind), nodes[index].text) for index in shown]
    return Figure(Diagram(list(strong), []), Diagram(sentence, tree), links)


def _level(kind: str) -> str:
    return {"sentence": "event", "event": "event", "action": "action"}.get(kind, "object")


def _merged(
    labels: Sequence[np.ndarray], kept: Sequence[list[str]], attention: Attention
) -> tuple[Diagram, Bool[np.ndarray, "merged N"]]:
    """Merges the nodes that share a label, and also gives each merged node's members.

    `labels` and `kept` are the objects' and the actions'. An event is named by the nodes that it attends to most.
    """
    nodes = [(level, label) for level, names in zip(LEVELS, kept, strict=False) for label in names]
    objects, actions = (
        np.array([(grid == label) & (of == level) for of, label in nodes], bool).reshape(len(nodes), *grid.shape)
        for level, grid in zip(LEVELS, labels, strict=False)
    )
    lower = np.hstack([grid.reshape(len(nodes), grid.shape[1] * grid.shape[2]) for grid in (objects, actions)])
    events = attention.get("event", np.zeros((1, 0, lower.shape[1])))[0] @ lower.T
    events /= np.maximum(events.sum(1, keepdims=True), 1e-9)  # As shares of what is shown.
    weights = np.zeros((len(nodes) + len(events),) * 2)
    weights[len(nodes) :, : len(nodes)] = events
    all_actions = lower[:, None, objects.shape[1] * objects.shape[2] :]
    sides: dict[str, Any] = {
        "object_object": (objects, objects),
        "action_object": (actions, objects),
        "action_action": (all_actions, all_actions),
    }
    for relation in sides.keys() & attention.keys():
        receivers, senders = (1.0 * side for side in sides[relation])
        summed = np.einsum("agn,gnm,bgm->ab", receivers, attention[relation], senders, optimize=True)
        weights[: len(nodes), : len(nodes)] += summed / np.maximum(lower.sum(1, keepdims=True), 1)
    names = [" + ".join(nodes[n][1] for n in np.argsort(-row)[:2] if row[n] > STRONG_EDGE) for row in events]
    nodes += [("event", name or f"event {number}") for number, name in enumerate(names, 1)]
    members = np.pad(lower, (0, len(events)))
    members[len(lower) :, lower.shape[1] :] = np.eye(len(events))
    return Diagram(nodes, _strong(np.triu(np.maximum(weights, weights.T), 1), STRONG_EDGE)), members


def _means(members: Bool[np.ndarray, "merged N"]) -> Float[np.ndarray, "merged N"]:
    return members / members.sum(1, keepdims=True)


def _strong(weights: Float[np.ndarray, "N n"], least: float) -> list[Link]:
    return [(one, other, float(weights[one, other])) for one, other in np.argwhere(weights > least).tolist()]
