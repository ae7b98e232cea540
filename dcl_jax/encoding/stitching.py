"""Lets the concept learner, which reads one unbroken run of each object, score any video in bounded memory.

A long video is scored in windows that overlap, and an object that leaves and comes back has a slot for each visit.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from dcl_jax.concepts.events import check_room
from dcl_jax.facts import EventKind
from dcl_jax.perception.fades import runs_of
from dcl_jax.perception.observation import Observation
from dcl_jax.scene import (
    CERTAIN,
    LIMITS,
    NO_OBJECT,
    Events,
    Scene,
    Sizes,
    observed_counterfactual,
    pad_scene,
    pair_slots,
)
from dcl_visa.errors import InputError

WINDOW = 512  # Frames.
_CONTEXT = 32  # At each end of a window, so many frames are seen and not scored.
_UNLIKELY = -3.0  # A candidate event with a lower logit is dropped, to leave room for the others.


def needs_stitching(observation: Any) -> bool:
    returns = np.diff(1 * observation.visible, prepend=0).clip(0).sum(1).max(initial=0) > 1
    reads_frames = len(observation.pictures) or observation.union_features.shape[1]  # They sample the whole video.
    return bool(returns or (observation.length > WINDOW and not reads_frames))


def stitched_scene(observation: Any, score: Callable[[Observation], Scene], name: str) -> Scene:
    """Scores an unpadded observation piece by piece, and joins the pieces. `name` is for messages."""
    count, length = observation.visible.shape
    step = length if length <= WINDOW else WINDOW - 2 * _CONTEXT
    attributes: dict[int, Any] = {}
    motions, centers, found = list[Any](), list[Any](), []
    for start in range(0, length, step):
        window = slice(max(start - _CONTEXT, 0), min(start + step + _CONTEXT, length))
        visits, objects = _visits(observation, window)
        if len(objects) > LIMITS.objects:
            raise InputError(f"In {name}, objects enter over {LIMITS.objects} times in a row. Use a simpler video.")
        scene: Any = score(visits)
        check_room(scene.events, name)
        attributes = (
            dict(zip(objects.tolist(), scene.attributes, strict=False)) | attributes
        )  # A position is the first.
        scored = slice(start - window.start, min(start + step, length) - window.start)
        shown = visits.visible[:, scored] * (objects == np.arange(count)[:, None])[..., None]
        for parts, values in ((motions, scene.motion), (centers, scene.centers)):
            parts.append(np.einsum("nvt,vtx->ntx", shown, values[: len(objects), scored]))
        kinds, slots, frames, logits = jax.tree.leaves(scene.events)
        kept = (kinds >= EventKind.IN) & (logits > _UNLIKELY) & (scored.start <= frames) & (frames < scored.stop)
        found.append(
            Events(kinds[kept], np.r_[objects, NO_OBJECT][slots[kept]], frames[kept] + window.start, logits[kept])
        )
    ends: Any = map(np.array, ([EventKind.START, EventKind.END], [[NO_OBJECT] * 2] * 2, [0, length - 1], [CERTAIN] * 2))
    events = jax.tree.map(lambda *parts: np.concatenate(parts).astype(parts[1].dtype), Events(*ends), *found)
    events = _likeliest(events, LIMITS.events - len(pair_slots(count)) - 1, name)
    fields: dict[str, Any] = {
        "present": np.ones(count, bool),
        "attributes": np.reshape([attributes[slot] for slot in range(count)], (count, scene.attributes.shape[1])),
        "centers": np.concatenate(centers, 1),
        "visible": observation.visible,
        "motion": np.concatenate(motions, 1),
    }
    joined = Scene(**fields, events=events, counterfactual=observed_counterfactual(events, count))
    return pad_scene(joined, Sizes(count, length, len(events.kinds) + 1))  # A free slot shows that none was left out.


def _visits(observation: Any, window: slice) -> tuple[Any, np.ndarray]:
    """A window's observation, with a track for each run of frames that shows an object, and each one's object."""
    runs = [(slot, *run) for slot, row in enumerate(observation.visible[:, window]) for run in runs_of(row)]
    objects, starts, stops = np.array(runs, int).reshape(-1, 3).T
    frames = np.arange(window.stop - window.start)
    owners, crops = np.nonzero(objects[:, None] == observation.owners)
    visits = observation.replace(
        **{name: getattr(observation, name)[:, window][objects] for name in ("boxes", "imputed")},
        visible=(starts[:, None] <= frames) & (frames < stops[:, None]),
        length=np.int32(len(frames)),
        crops=observation.crops[crops],
        owners=owners.astype(np.int32),
        crop_frames=observation.crop_frames[crops],
        crop_features=observation.crop_features[crops],
        shots=(observation.shots[objects] - window.start).clip(0, len(frames) - 1),
        cameras=observation.cameras[objects],
    )
    return visits, objects


def _likeliest(events: Any, room: int, name: str) -> Events:
    if (count := np.sum(events.logits > 0)) > room:
        raise InputError(f"{name} shows {count} events, over the limit of {room}. Cut it into shorter clips.")
    kept = np.sort(np.argsort(-events.logits, kind="stable")[:room])
    return jax.tree.map(lambda part: part[kept], events)
