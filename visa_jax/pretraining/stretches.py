"""Cuts long training clips, since the packaged network reads one segment a second and a batch has few segments."""

import dataclasses
import math

import numpy as np

from visa_jax.data.clips import Clip, Clips
from visa_jax.data.query import Query
from visa_jax.metrics import labels_of


def stretches(clips: Clips, size: int) -> tuple[Clips, list[int]]:
    """A clip of over `size` seconds becomes one for each query, with a moment at a random place in it.

    Returns:
        The clips, and for each the index of the one that it came from.
    """
    parts: list[tuple[Clip, int, slice]] = []
    rng = np.random.default_rng(0)
    for index in range(len(clips)):
        if (count := (clip := clips[index]).shape[0]) <= size:
            parts.append((clip, index, slice(None)))
            continue
        for query in (query for query in clip.queries if query.windows):
            start, end = labels_of(query, clip=True)[0]
            length = min(max(size, math.ceil(2 * (end - start))), count)  # A long moment needs its surroundings too.
            first = int(np.clip(start - rng.random() * (length - (end - start)), 0, count - length))
            part = clip._replace(queries=(_within(query, first, length),), shape=(length, *clip.shape[1:]))
            parts.append((part, index, slice(first, first + length)))
    cut = Clips([part for part, _, _ in parts], lambda number: clips.features(parts[number][1])[parts[number][2]])
    return cut, [index for _, index, _ in parts]


def _within(query: Query, first: int, length: int) -> Query:
    windows = (labels_of(query, clip=True) - first).clip(0, length).tolist()
    kept = tuple((start, end) for start, end in windows if end > start) or (tuple(windows[0]),)
    return dataclasses.replace(query, duration=float(length), windows=kept)
