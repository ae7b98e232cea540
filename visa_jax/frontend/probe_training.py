"""Fits the probe by ridge regression, to the words of the training sentences and to any labelled actions.

A probe is far better on the videos that it has seen than on others. So VISA trains on the labels of probes that were
each fitted without one fold of the videos, and no true interval reaches its input.
"""

import functools
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from visa_jax.data.clips import Clips
from visa_jax.data.labels import Detection
from visa_jax.data.query import Window
from visa_jax.data.sentence import Sentence
from visa_jax.frontend.nodes import sentence_nodes
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.probe import Probe, ProbeInputs
from visa_jax.frontend.ridge import fit_ridge
from visa_jax.frontend.segments import resample
from visa_jax.metrics import labels_of

_MIN_VIDEOS = 3  # That must show a label.


class Probes(NamedTuple):
    final: Probe  # Fitted to all the videos.
    out_of_fold: list[Probe]  # For each training clip, one that never saw its video.


class _Truth(NamedTuple):
    """What a training video shows, and when."""

    duration: float
    labels: list[tuple[str, Window]]
    sentences: list[tuple[int, Window]]  # Rows of the sentences' vectors.


def fit_probes(clips: Clips, frontend: Frontend, annotated: Mapping[int, Sequence[Detection]]) -> Probes:
    """Fits the probe to all the training videos, and once without each fold.

    Args:
        clips: The training clips, with features.
        frontend: Gives the settings, the roles and the vectors.
        annotated: The true objects and actions of any clips that have them, by index.

    Returns:
        The probes. They depend on no seed.
    """
    config = frontend.config
    truths, vectors = _truths(clips, frontend, annotated)
    shown = [{label for label, _ in truth.labels} for truth in truths]
    counts = Counter(label for video in shown for label in video)
    commonest = sorted(counts, key=lambda label: (-counts[label], label))[: config.probe.labels]
    labels = tuple(label for label in commonest if counts[label] >= _MIN_VIDEOS)
    columns = {label: column for column, label in enumerate(labels)}

    def segments(index: int) -> Float[np.ndarray, "T F"]:
        return resample(rows := clips.features(index), config.segment_count(len(rows)))

    lengths = [end - start for truth in truths for _, (start, end) in truth.sentences]
    seconds = np.array([np.median(lengths), max(truth.duration for truth in truths)], np.float32)
    inputs = ProbeInputs(np.mean([segments(index).mean(0) for index in range(len(clips))], 0), seconds)

    def example(index: int) -> tuple[Float[np.ndarray, "T 3*F"], Float[np.ndarray, "T L+D"]]:
        rows, truth = segments(index), truths[index]
        return inputs(rows, truth.duration), _targets(truth, len(rows), columns, vectors)

    folds = _folds(clips, config.probe.folds)
    ridge = fit_ridge(example, folds, config.probe.penalty)
    scales = _scales(ridge.predicted_squares, ridge.target_squares, len(labels))
    out_of_fold: dict[int, Probe] = {}
    for fold, weights in zip(folds, ridge.without_fold, strict=True):
        others = counts - Counter(label for index in fold for label in shown[index])
        known = np.array([others[label] >= _MIN_VIDEOS for label in labels], bool)
        out_of_fold |= dict.fromkeys(fold, Probe(labels, inputs, weights * scales, known))
    final = Probe(labels, inputs, ridge.weights * scales, np.ones(len(labels), bool))
    return Probes(final, [out_of_fold[index] for index in range(len(clips))])


def _truths(
    clips: Clips, frontend: Frontend, annotated: Mapping[int, Sequence[Detection]]
) -> tuple[list[_Truth], Float[np.ndarray, "S D"]]:
    """Also gives the sentences' vectors, less their mean."""
    queries = [clips[index].queries for index in range(len(clips))]
    texts = list(dict.fromkeys(frontend.in_word_order(query.text) for group in queries for query in group))
    names = list(
        {_as_sentence(found.label) for group in annotated.values() for found in group if found.level == "actions"}
    )
    parsed = dict(zip(texts + names, frontend.roles(texts + names), strict=True))
    rows, truths = {text: row for row, text in enumerate(texts)}, []
    for index, group in enumerate(queries):
        truth = _Truth(group[0].duration, [], [])
        for query in filter(lambda query: query.windows, group):
            text = frontend.in_word_order(query.text)
            for start, end in labels_of(query, clip=True):
                truth.sentences.append((rows[text], (start, end)))
                truth.labels.extend((label, (start, end)) for label in _labels(parsed[text]))
        for level, name, start, end, _ in annotated.get(index, ()):
            labels = _labels(parsed[_as_sentence(name)]) if level == "actions" else [f"object {name}"]
            truth.labels.extend((label, (start, end)) for label in labels if not label.startswith("agent "))
        truths.append(truth)
    vectors = frontend.vectors(texts)
    return truths, vectors - vectors.mean(0)


def _as_sentence(action: str) -> str:
    """An action's name, as the parser reads it best. "Holding a towel/s" is "someone is holding a towel"."""
    return "someone is " + re.sub(r"/\S+", "", action).removeprefix("someone is ")


def _labels(sentence: Sentence) -> Iterator[str]:
    """Each clause, each verb, and each word of an argument under its role."""
    return (f"{kind} {text}" for kind, text, *_ in sentence_nodes("", sentence) if text)


def _targets(
    truth: _Truth, count: int, columns: Mapping[str, int], vectors: Float[np.ndarray, "S D"]
) -> Float[np.ndarray, "T L+D"]:
    """The share of each segment that each label covers, and the mean vector of the sentences about the segment."""
    edges = np.arange(count)

    @functools.cache
    def coverage(window: Window) -> Float[np.ndarray, " T"]:
        start, end = (time * count / truth.duration for time in window)
        return np.clip(np.minimum(max(end, start + 0.1), edges + 1) - np.maximum(start, edges), 0, 1)

    labels = np.zeros((len(columns), count))
    for label, window in truth.labels:
        if label in columns:
            labels[columns[label]] = np.maximum(labels[columns[label]], coverage(window))
    weights = np.reshape([coverage(window) for _, window in truth.sentences], (-1, count)).T
    sentences = weights / np.maximum(weights.sum(1, keepdims=True), 1) @ vectors[[row for row, _ in truth.sentences]]
    return np.hstack([labels.T, sentences], dtype=np.float32)


def _folds(clips: Clips, count: int) -> list[list[int]]:
    """Clips that were cut from one video stay together."""
    sources = [clips[index].queries[0].source for index in range(len(clips))]
    order = sorted(set(sources), key=lambda source: (zlib.crc32(source.encode()), source))
    fold_of = {source: rank % count for rank, source in enumerate(order)}
    return [
        [i for i, source in enumerate(sources) if fold_of[source] == fold] for fold in range(min(count, len(order)))
    ]


def _scales(
    predicted: Float[np.ndarray, " L+D"], true: Float[np.ndarray, " L+D"], labels: int
) -> Float[np.ndarray, " L+D"]:
    """From the mean squares of the out-of-fold outputs and of the targets, the factors that bring both to unit size.

    A label is divided by its target's size, so one that the features cannot tell keeps a small score.
    """
    relative = 1 / np.sqrt(true[:labels] + 1e-9)
    mean_square = np.sum(predicted[:labels] * relative**2) / max(labels, 1)
    embedding = np.full(len(true) - labels, 1 / np.sqrt(predicted[labels:].sum() + 1e-12))
    return np.concatenate([relative / np.sqrt(mean_square + 1e-12), embedding], dtype=np.float32)
