"""A moment's video graph, the sentence's graph, and the correspondence between them (figure 5)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from visa_jax.frontend.corpus import NodeWords

LEVELS = ("object", "action", "event")
STRONG_EDGE, STRONG_MATCH = 0.2, 0.3
_MOST_LABELS = 8, 4  # Of a moment's objects, and of its actions.

Attention = Mapping[str, np.ndarray]  # One graph's weights along each relation, with the receivers on the rows.
Link = tuple[int, int, float]


class Shown(NamedTuple):
    """A graph in which the nodes that share a label are merged."""

    nodes: list[tuple[str, str]]  # Each one's level and label.
    edges: list[Link]
    members: Bool[np.ndarray, "shown N"]


class Figure(NamedTuple):
    video: Shown
    sentence: Shown
    matches: list[Link]  # From a video's node to a sentence's.


def figure(
    words: NodeWords,
    segments: Bool[np.ndarray, " T"],
    attention: Sequence[Attention],
    prior: Float[np.ndarray, "N n"] | None,
) -> Figure:
    """`attention` is the video's and the sentence's. `prior` has eq. 8's probabilities."""
    seen = [np.where(segments[:, None], labels, "") for labels in (words.objects, words.actions)]
    commonest = [
        [label for label, _ in Counter(filter(None, own.ravel().tolist())).most_common(most)]
        for own, most in zip(seen, _MOST_LABELS, strict=True)
    ]
    video = _merged(seen, commonest, attention[0])
    spoken = [words.arguments[None], words.predicates[None]]
    sentence = _merged(spoken, [list(dict.fromkeys(filter(None, own[0].tolist()))) for own in spoken], attention[1])
    matches = [] if prior is None else _strong(_means(video.members) @ prior @ sentence.members.T, STRONG_MATCH)
    return Figure(video, sentence, matches)


def _merged(labels: Sequence[np.ndarray], kept: Sequence[list[str]], attention: Attention) -> Shown:
    """`labels` and `kept` are the objects' and the actions'. An event is named by the nodes that it attends to most."""
    nodes = [(level, label) for level, own in zip(LEVELS, kept, strict=False) for label in own]
    objects, actions = (
        np.array([(own == label) & (of == level) for of, label in nodes], bool).reshape(len(nodes), *own.shape)
        for level, own in zip(LEVELS, labels, strict=False)
    )
    lower = np.hstack([own.reshape(len(nodes), own.shape[1] * own.shape[2]) for own in (objects, actions)])
    events = attention.get("event", np.zeros((1, 0, lower.shape[1])))[0] @ lower.T
    events /= np.maximum(events.sum(1, keepdims=True), 1e-9)  # As shares of what is shown.
    weights = np.zeros((len(nodes) + len(events),) * 2)
    weights[len(nodes) :, : len(nodes)] = events
    every = lower[:, None, objects.shape[1] * objects.shape[2] :]
    sides: dict[str, Any] = {
        "object_object": (objects, objects),
        "action_object": (actions, objects),
        "action_action": (every, every),
    }
    for relation in sides.keys() & attention.keys():
        receivers, senders = (1.0 * own for own in sides[relation])
        summed = np.einsum("agn,gnm,bgm->ab", receivers, attention[relation], senders, optimize=True)
        weights[: len(nodes), : len(nodes)] += summed / np.maximum(lower.sum(1, keepdims=True), 1)
    names = [" + ".join(nodes[n][1] for n in np.argsort(-row)[:2] if row[n] > STRONG_EDGE) for row in events]
    nodes += [("event", name or f"event {number}") for number, name in enumerate(names, 1)]
    members = np.pad(lower, (0, len(events)))
    members[len(lower) :, lower.shape[1] :] = np.eye(len(events))
    return Shown(nodes, _strong(np.triu(np.maximum(weights, weights.T), 1), STRONG_EDGE), members)


def _means(members: Bool[np.ndarray, "shown N"]) -> Float[np.ndarray, "shown N"]:
    return members / members.sum(1, keepdims=True)


def _strong(weights: Float[np.ndarray, "N n"], least: float) -> list[Link]:
    return [(one, other, float(weights[one, other])) for one, other in np.argwhere(weights > least).tolist()]
