"""Writes the world: annotations in the CG files' layout, features, noisy detections, captions, and true roles."""

import io
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.io import files
from visa_jax.data.roles import roles_record

from ..markers import claim_folder
from .events import CHOICES, CORE, Event, Mention, describe, novel_compositions, novel_words, random_event
from .plots import SEGMENTS, TimedMoment, sample_plot

FEATURES, DETECTIONS, CAPTIONS, ROLES = "features", "detections.jsonl", "captions.jsonl", "roles.jsonl"
# Each split's file, and the kind of sentence in it.
SPLITS = {
    "train": "train",
    "test_trivial": "train",
    "novel_composition": "novel_composition",
    "novel_word": "novel_word",
}
FRAMES, WIDTH = 2, 128  # Features in a segment, and their width.
NOISE = 1.5  # Beside the nine codes that a frame sums, each of deviation 1.
MISSED, CONFUSED, SPURIOUS = 0.15, 0.1, 0.3  # The detector's rates.

Codes = dict[tuple[str, str], Float[np.ndarray, " F"]]


def generate(root: Path, training_videos: int, test_videos: int, seed: int) -> None:
    """Writes the whole world, unless the folder has it already.

    Args:
        root: A new folder, or one that holds this world.
        training_videos: How many videos the training split has.
        test_videos: How many each of the three test splits has.
        seed: The world's seed.
    """
    if min(training_videos, test_videos) < 1 or seed < 0:
        raise InputError("The world needs at least one video in each split, and a seed of at least 0. Change them.")
    claim_folder(root, {"world": "stories", "seed": seed, "training": training_videos, "test": test_videos})
    if (root / DETECTIONS).exists():  # Written last.
        return
    codes, detections, captions = _codes(np.random.default_rng(seed)), [], []
    roles: dict[str, Any] = {}
    for number, (split, kind) in enumerate(SPLITS.items(), 1):
        annotations = {}
        for index in tqdm(range(training_videos if split == "train" else test_videos), split, mininterval=1):
            rng, video = np.random.default_rng([seed, number, index]), f"{split}_{index:05d}"
            plot, seconds = sample_plot(rng, kind), round(rng.uniform(0.6, 1.4), 2)
            shown = _timeline(plot)
            buffer = io.BytesIO()
            np.save(buffer, _features(rng, shown, codes))
            files.write_bytes(root / FEATURES / f"{video}.npy", buffer.getvalue())
            detections.append({"vid": video, "segments": _detections(rng, shown, seconds)})
            texts: dict[Any, str] = {
                event: _sentence([Mention(event, CORE)], "", roles) for event in dict.fromkeys(shown) if event
            }
            captions.append({"vid": video, "seconds": seconds, "captions": [texts.get(event, "") for event in shown]})
            annotations[video] = _annotation(rng, plot, seconds, kind, roles)
        files.write_json(root / f"{split}.json", annotations, indent=None)
    files.write_json_lines(root / CAPTIONS, captions)
    files.write_json_lines(root / ROLES, roles.values())
    files.write_json_lines(root / DETECTIONS, detections)


def _codes(rng: np.random.Generator) -> Codes:
    """A random feature vector for each word in each slot, unrelated to any word vector."""
    return {(field, word): rng.standard_normal(WIDTH) for field, words in CHOICES.items() for word in words}


def _timeline(plot: list[TimedMoment]) -> list[Event | None]:
    shown: list[Event | None] = [None] * SEGMENTS
    for moment, edges in plot:
        for mention, (start, end) in zip(moment.mentions, itertools.pairwise(edges), strict=True):
            shown[start:end] = [mention.event] * (end - start)
    return shown


def _features(rng: np.random.Generator, shown: list[Event | None], codes: Codes) -> Float[np.ndarray, "t F"]:
    signals = [
        sum((codes[item] for item in (event._asdict() if event else {}).items()), np.zeros(WIDTH)) for event in shown
    ]
    background = rng.standard_normal(WIDTH)
    noise = rng.normal(0, NOISE, (FRAMES * SEGMENTS, WIDTH))
    return (np.repeat(signals, FRAMES, 0) + background + noise).astype(np.float16)


def _detections(rng: np.random.Generator, shown: list[Event | None], seconds: float) -> list[dict[str, Any]]:
    """Labels name things and actions, and never who does what."""

    def labels(event: Event) -> list[tuple[str, str]]:
        actors = (event.agent_adjective, event.agent), (event.patient_adjective, event.patient)
        things = *actors, (event.kind, event.place)
        return [*(("objects", " ".join(words)) for words in things), ("actions", event.verb)]

    segments = []
    for index, event in enumerate(shown):
        false = labels(random_event(rng))
        pairs = zip(labels(event) if event else [], false, strict=False)
        seen = [wrong if rng.random() < CONFUSED else right for right, wrong in pairs if rng.random() > MISSED]
        seen += [labels(random_event(rng))[rng.integers(len(false))]] * (rng.random() < SPURIOUS)
        segment: dict[str, Any] = {"start": round(index * seconds, 2), "end": round((index + 1) * seconds, 2)}
        for level, label in sorted(seen):
            segment.setdefault(level, []).append({"label": label, "score": round(rng.uniform(0.5, 1), 2)})
        segments.append(segment)
    return segments


def _sentence(mentions: Sequence[Mention], link: str, roles: dict[str, Any]) -> str:
    """Gives the sentence, and notes its roles."""
    text, sentence = describe(mentions, link)
    roles[text] = roles_record(text, sentence)
    return text


def _annotation(
    rng: np.random.Generator, plot: list[TimedMoment], seconds: float, kind: str, roles: dict[str, Any]
) -> dict[str, Any]:
    asked = [timed for timed in plot if timed.moment.asked]
    record: dict[str, Any] = {"duration": round(SEGMENTS * seconds, 2), "timestamps": [], "sentences": []}
    for moment, edges in asked:
        forward = rng.random() < 0.5
        order, link = (1, "before") if forward else (-1, "after")
        record["sentences"].append(_sentence(moment.mentions[::order], link, roles))
        record["timestamps"].append([round(edge * seconds, 2) for edge in (edges[0], edges[-1])])
    if kind == "novel_composition":
        record["novels"] = [novel_compositions(timed.moment.mentions) for timed in asked]
    if kind == "novel_word":
        record["news"] = [novel_words(timed.moment.mentions) for timed in asked]
    return record
