"""Generates what an encoder's similarities look like, for a video and a sentence that nobody filmed or wrote.

A video is a run of steps, each with its own look, in one scene, a few scenes or many short shots. A moment may lie
anywhere. Each clause has a verb and arguments, which all show during its part of the moment, and singly elsewhere.
How strong, noisy and gradual all this is varies from one example to the next, so the network must judge it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from dcl_visa.padding import pad_to
from visa_jax.network.extensions.zero_shot import Curves
from visa_jax.network.inputs import KINDS, PADDING

SEGMENTS, NODES, WINDOWS = 96, 13, 4
_WIDTH = 24  # Of the frames' vectors.
_ARGUMENTS = {"agent": 0.9, "patient": 0.7, "oblique": 0.5}  # The chance that a clause has each.
Window = tuple[int, int]


class _Video(NamedTuple):
    steps: Int[np.ndarray, " T"]  # Each segment's.
    scenes: Int[np.ndarray, " T"]
    edited: bool  # Every step is a shot, and a moment may cross the cuts.
    # In a home video the picture drifts, and hardly shows where a moment ends. Its edges blur over so many segments.
    blur: float
    still: bool  # A fixed camera sees little noise, and mostly the same picture.

    def blurred(self, values: Float[np.ndarray, "T ..."]) -> Float[np.ndarray, "T ..."]:
        return gaussian_filter1d(values, self.blur, 0, mode="nearest") if self.blur else values


def draw(rng: np.random.Generator) -> tuple[Curves, Float[np.ndarray, "W 2"]]:
    """One example, and its moments as shares of the video."""
    video, clauses = _video(rng), rng.choice([1, 2, 3], p=[0.6, 0.32, 0.08])
    ordered, count = clauses > 1 and rng.random() < 0.7, len(video.steps)
    repeats = rng.integers(1, WINDOWS) if rng.random() < (0.15 if video.blur else 0.4) else 0
    windows, shown = _windows(rng, video, 1 + int(repeats)), np.zeros((count, clauses))
    for number, window in enumerate(windows):
        shown += _clause_times(rng, window, shown.shape, ordered) * (rng.uniform(0.7, 1) if number else 1)
    for window in _windows(
        rng, video, rng.poisson(1.5 * (clauses > 1)), windows
    ):  # The wrong order, or one clause alone.
        times = _clause_times(rng, window, shown.shape, ordered)
        shown += times[:, ::-1] if ordered and rng.random() < 0.6 else times * np.eye(clauses)[rng.integers(clauses)]
    frames = _frames(rng, video, windows)
    similarities, kinds, parents = _similarities(rng, video, shown, frames)

    order = np.zeros(len(kinds), np.float32)
    order[np.flatnonzero(kinds == KINDS.index("action"))[[0, -1]]] = ordered * np.array([-1, 1])
    parts = (
        pad_to(similarities.astype(np.float32), NODES, SEGMENTS),
        pad_to(frames.astype(np.float32), SEGMENTS),
        pad_to(video.scenes.astype(np.int32), SEGMENTS, value=PADDING),
        *(pad_to(part.astype(np.int32), NODES, value=PADDING) for part in (kinds, parents)),
        pad_to(order, NODES),
    )
    return Curves._make(parts), (np.resize(windows, (WINDOWS, 2)) / count).astype(np.float32)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _runs(rng: np.random.Generator, count: int, length: float) -> Int[np.ndarray, " T"]:
    """Numbers the runs, of about this length, in a stretch that is cut from a longer one at a random place."""
    ends = np.cumsum(length * rng.lognormal(0, 0.6, int(2 * count / length) + 8))
    return np.unique(np.searchsorted(ends, np.arange(count) + rng.uniform(2, 4) * length), return_inverse=True)[1]


def _video(rng: np.random.Generator) -> _Video:
    count = int(_log_uniform(rng, 3, 16) if rng.random() < 0.08 else rng.uniform(16, SEGMENTS + 1))
    kind, still = rng.choice(3, p=[0.62, 0.28, 0.1]), rng.random() < 0.25
    steps = _runs(rng, count, _log_uniform(rng, 1.5, 12) if still else _log_uniform(rng, 2.5, 8) * np.sqrt(count / 30))
    scenes = [0 * steps, _runs(rng, count, _log_uniform(rng, 5, 40)), steps][kind]
    is_home = kind < 2 and not still and rng.random() < (0.75 if np.bincount(scenes).max() < 50 else 0.25)
    steps = np.unique(steps + SEGMENTS * scenes, return_inverse=True)[1]
    return _Video(steps, scenes, kind == 2, rng.uniform(0.5, 2) * is_home, still)


def _windows(rng: np.random.Generator, video: _Video, count: int, taken: Sequence[Window] = ()) -> list[Window]:
    """At most `count`, which touch neither each other nor those that are taken."""
    windows: list[Window] = []
    for _ in range(count):
        start, end = _window(rng, video)
        if all(end < other[0] or start > other[1] for other in (*windows, *taken)):
            windows.append((start, end))
    return windows


def _window(rng: np.random.Generator, video: _Video) -> Window:
    anchor = rng.integers(len(video.steps))
    inside = (video.scenes == video.scenes[anchor]) | video.edited
    if video.edited or rng.random() > 12 / inside.sum() ** 2 + 0.02:  # Or else it is the whole scene.
        places, size = video.steps, rng.geometric(0.35 if video.edited else 0.6)
        if video.blur:
            places, size = np.arange(len(inside)), int(np.ceil(rng.lognormal(0, 0.4) * 1.8 * np.sqrt(inside.sum())))
        first = places[anchor] - rng.integers(size)
        inside &= (places >= first) & (places < first + size)
    start, last = np.flatnonzero(inside)[[0, -1]].tolist()
    return start, last + 1


def _clause_times(
    rng: np.random.Generator, window: Window, shape: tuple[int, ...], ordered: bool
) -> Float[np.ndarray, "T C"]:
    """How much of each clause each segment shows."""
    (start, end), (count, clauses) = window, shape
    edges = start + (end - start) * np.r_[0, np.cumsum(rng.dirichlet([4] * clauses))]
    starts, ends = (edges[:-1], edges[1:]) if ordered else (np.full(clauses, start), np.full(clauses, end))
    segments = np.arange(count)[:, None]
    return (np.minimum(ends, segments + 1) - np.maximum(starts, segments)).clip(0, 1)


def _frames(rng: np.random.Generator, video: _Video, windows: Sequence[Window]) -> Float[np.ndarray, "T F"]:
    """Steps differ, and may come back. Runs of them share a topic, and a moment has one."""
    count, looks = len(video.steps), np.arange(video.steps[-1] + 1)
    looks = np.where(rng.random(len(looks)) < rng.uniform(0, 0.4), rng.integers(2, size=len(looks)), looks)
    topics = 1 + _runs(rng, len(looks), 1.7)[video.steps]
    looks = looks[video.steps]
    if video.still:
        looks, topics = np.where((rng.random(count) < rng.random())[video.steps], 1, [looks, topics])
    for start, end in () if video.blur else windows:
        topics[start:end] = 0
    vectors, memory = rng.normal(size=(2, count + 2, _WIDTH)), rng.uniform(0.6, 0.95)
    picture = video.blurred(rng.uniform(0.2, 1) * vectors[0, looks] + rng.random() * vectors[1, topics])
    drift = lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(count + 20, _WIDTH)), 0)[20:]
    weights = rng.uniform([0, 0.6, 0.3], [0.7, 1.3, 1.1]) if video.blur else rng.uniform([1, 0, 0.1], [1, 0.6, 1.8])
    weights[1:] *= _log_uniform(rng, 0.003, 0.4) if video.still else 1
    frames = np.tensordot(weights, [picture, drift, rng.normal(size=drift.shape)], 1)
    return frames / (frames.std() + 1e-9)


def _similarities(
    rng: np.random.Generator, video: _Video, shown: Float[np.ndarray, "T C"], frames: Float[np.ndarray, "T F"]
) -> tuple[Float[np.ndarray, "n T"], Int[np.ndarray, " n"], Int[np.ndarray, " n"]]:
    """Each node's curve, its kind and its parent. A clause mixes its phrases, and the sentence its clauses."""
    steps, scenes, edited, blur, still = video
    signal = _log_uniform(rng, *((0.7, 3) if blur else (2, 60) if still else (1.3, 5)))
    white = rng.uniform(0, 0.1 if still else 0.5)
    visible = video.blurred(shown.clip(0, 1) * rng.uniform(0.6 if blur else 0.3, 1, steps[-1] + 1)[steps, None]).T
    # A scene without the moment has other things in it, and matches worse.
    offsets = (np.bincount(scenes, shown.sum(1)) == 0) * rng.uniform(0, 1.5 if edited else 8, scenes[-1] + 1)

    def noise() -> Float[np.ndarray, " T"]:
        """A phrase responds to anything in the picture, a little."""
        return frames @ rng.normal(size=_WIDTH) / np.sqrt(_WIDTH) + white * rng.normal(size=len(steps))

    def phrase(role: str, clause: Float[np.ndarray, " T"]) -> Float[np.ndarray, " T"]:
        elsewhere = (rng.random(steps[-1] + 1) < rng.uniform(0, 1 if role == "agent" else 0.4))[steps]
        by_scene = rng.normal(size=len(offsets)) * (scenes[-1] > 0) - rng.random() * offsets
        return signal * rng.random() * np.maximum(clause, video.blurred(1.0 * elsewhere)) + noise() + by_scene[scenes]

    curves, kinds, parents, events = [], ["sentence"], [PADDING], []
    for clause in visible:
        roles = [role for role, chance in _ARGUMENTS.items() if rng.random() < chance]
        roles = roles[: (NODES - 1) // len(visible) - 2]
        phrases = np.array([phrase(role, clause) for role in ("action", *roles)])
        mixed = rng.dirichlet([2] * len(phrases)) @ phrases
        events.append(mixed + 0.5 * signal * clause + 0.7 * noise() - 0.5 * offsets[scenes])
        verb, *arguments = 0.7 * (phrases + rng.uniform(0, 0.7, (len(phrases), 1)) * events[-1])
        parents += [PADDING] + [len(kinds)] * (1 + len(roles))
        curves += [verb, events[-1], *arguments]
        kinds += ["action", "event", *roles]
    whole = np.sum(events, 0) / np.sqrt(len(events))
    stacked = np.array([whole + rng.uniform(0, 0.3 * (len(events) - 1)) * noise(), *curves])
    if not edited and np.any(np.bincount(scenes, shown.sum(1) == 0) == 0):  # A scene is one moment: little happens.
        means = np.stack([np.bincount(scenes, curve) / np.bincount(scenes) for curve in stacked])[:, scenes]
        stacked = means + rng.uniform(0.05, 0.7) * (stacked - means)
    scale = _log_uniform(rng, 0.25, 1.7) / np.sqrt(1 + signal**2 / 12)
    return scale * stacked, np.array([KINDS.index(kind) for kind in kinds]), np.array(parents)
