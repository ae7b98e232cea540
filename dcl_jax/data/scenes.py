"""Given scenes: CLEVRER's `annotation_*.json`, and the `sim_*.json` of NS-DR and its successors.

Object slots follow the order of the file's list of objects.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from dcl_jax.concepts.conversion import scene_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.layout import numbered
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import LIMITS, Scene, observed_counterfactual
from dcl_visa.errors import InputError
from dcl_visa.io.catalog import walk
from dcl_visa.io.fields import (
    field,
    flag_field,
    integer,
    integer_field,
    list_field,
    malformed,
    number,
    require_distinct,
    text_field,
    vector_field,
)
from dcl_visa.io.files import PathLike, read_json

ANNOTATION_MOVING_SPEED = 0.02  # World units a unit of time.
SIM_MOVING_SPEED = 0.04  # Grid units a frame.
SIM_GRID = (150, 100)  # Columns and rows.
SIM_OBSERVED_FRAMES = 128  # What a file says of later frames is its own model's prediction, and is not read.
SIM_LAST_FRAME = 185
_FACTUAL = -1

Description = Mapping[str, str]


class _Tracks(NamedTuple):
    centers: Float[np.ndarray, "N T 2"]
    visible: Bool[np.ndarray, "N T"]
    moving: Bool[np.ndarray, "N T"]
    collisions: list[Event]
    flags: Mapping[str, Bool[np.ndarray, "N T"]] = {}  # Declared motions that the file gives frame by frame.


def find_scene_files(folder: PathLike) -> dict[int, Path]:
    """The scene files anywhere under a folder, by scene index."""
    if not (found := numbered(walk(folder), "sim|annotation")):
        raise InputError(f"{folder} holds no sim_*.json or annotation_*.json. Give the folder that does.")
    return found


def read_scene(path: PathLike, vocabulary: Vocabulary) -> Scene:
    return parse_scene(read_json(path), vocabulary, str(path))


def read_object_ids(path: PathLike) -> tuple[int, ...]:
    """The file's own id for each object slot."""
    return _object_records(read_json(path), str(path))[1]


def parse_scene(document: Any, vocabulary: Vocabulary, where: str) -> Scene:
    """An unpadded scene of NumPy arrays. `where` names the file in messages."""
    records, ids = _object_records(document, where)
    objects = [_description(r, vocabulary, f"{where}, object {id_}") for r, id_ in zip(records, ids, strict=True)]
    if _is_annotation(document):
        tracks = _annotation_tracks(document, ids, vocabulary, where)
    else:
        tracks = _sim_tracks(document, objects, vocabulary, where)
    motion = {"moving": tracks.moving, "stationary": ~tracks.moving, **tracks.flags}
    if unknown := [name for name in vocabulary.motion_names if name not in motion]:
        raise InputError(f"{where}: a scene file does not say what is {unknown[0]}. Give the video instead.")

    changes = np.diff(tracks.visible.astype(int))
    events = [Event(EventKind.START, (), 0), Event(EventKind.END, (), tracks.visible.shape[1] - 1)]
    for kind, change in ((EventKind.IN, 1), (EventKind.OUT, -1)):
        events += [Event(kind, (n,), t + 1) for n, t in np.argwhere(changes == change).tolist()]
    events += tracks.collisions
    _limit("events", len(events), where)
    facts = Facts(objects, tracks.visible, motion, events)
    scene = scene_of(facts, np.where(tracks.visible[..., None], tracks.centers, 0), vocabulary)
    return scene.replace(counterfactual=observed_counterfactual(scene.events, len(objects)))


def _is_annotation(document: Mapping[str, Any]) -> bool:
    return "object_property" in document


def _limit(name: str, size: int, where: str) -> None:
    if size > (limit := getattr(LIMITS, name)):
        raise InputError(f"{where} has {size} {name}, over the limit of {limit}. Use a shorter or simpler scene.")


def _object_records(document: Any, where: str) -> tuple[list[Any], tuple[int, ...]]:
    if not isinstance(document, Mapping) or not (_is_annotation(document) or "predictions" in document):
        raise InputError(f"{where} has neither 'object_property' nor 'predictions'. Give an annotation or a sim file.")
    list_key, id_key = ("object_property", "object_id") if _is_annotation(document) else ("objects", "id")
    records = list_field(document, list_key, where)
    _limit("objects", len(records), where)
    ids = tuple(integer_field(record, id_key, f"{where}, '{list_key}'") for record in records)
    require_distinct(ids, id_key, where)
    return records, ids


def _description(record: Any, vocabulary: Vocabulary, where: str) -> Description:
    description = {}
    for attribute, values in vocabulary.attributes:
        word = text_field(record, attribute, where).lower()
        if word not in values:
            word = next((concept for concept, synonyms in vocabulary.synonyms if word in synonyms), word)
        if word not in values:
            raise malformed(where, f"'{attribute}' must be one of {', '.join(values)}, not {word!r:.40}")
        description[attribute] = word
    return description


def _slots(keys: list[Any], slot_of: Mapping[Any, int], where: str) -> list[int]:
    require_distinct(keys, "object", where)
    for key in keys:
        if key not in slot_of:
            raise malformed(where, f"object {key} is not in the list of objects")
    return [slot_of[key] for key in keys]


def _collision(slots: list[int], frame: int, last_frame: int, where: str) -> Event:
    if len(slots) != 2:
        raise malformed(where, f"a collision has two objects, not {len(slots)}")
    if not 0 <= frame <= last_frame:
        raise malformed(where, f"frame {frame} lies outside 0 to {last_frame}")
    return Event(EventKind.COLLISION, tuple(sorted(slots)), frame)


def _by_frame(records: list[Any], key: str, where: str) -> dict[int, Any]:
    frames = [integer_field(record, key, where) for record in records]
    require_distinct(frames, key, where)
    return dict(zip(frames, records, strict=True))


def _annotation_tracks(document: Any, ids: tuple[int, ...], vocabulary: Vocabulary, where: str) -> _Tracks:
    slot_of = {id_: slot for slot, id_ in enumerate(ids)}
    frames = _by_frame(list_field(document, "motion_trajectory", where), "frame_id", where)
    _limit("frames", len(frames), where)
    locations, speeds = np.zeros((len(ids), len(frames), 3)), np.zeros((len(ids), len(frames)))
    visible, flags = np.zeros(speeds.shape, bool), defaultdict[str, np.ndarray](lambda: np.zeros(speeds.shape, bool))
    for t in range(max(len(frames), 1)):
        if t not in frames:
            raise malformed(where, f"'motion_trajectory' lacks frame {t}")
        here = f"{where}, frame {t}"
        states = list_field(frames[t], "objects", here)
        slots = _slots([integer_field(state, "object_id", here) for state in states], slot_of, here)
        if len(slots) != len(ids):
            raise malformed(here, f"{len(slots)} of the {len(ids)} objects are listed")
        for n, state in zip(slots, states, strict=True):
            locations[n, t] = vector_field(state, "location", 3, here)
            speeds[n, t] = math.hypot(*vector_field(state, "velocity", 3, here)[:2])
            visible[n, t] = flag_field(state, "inside_camera_view", here)
            for name in filter(state.__contains__, vocabulary.motion_names):
                flags[name][n, t] = flag_field(state, name, here)

    collisions = []
    for index, record in enumerate(list_field(document, "collision", where)):
        here = f"{where}, collision {index}"
        pair = [integer(id_, "object_ids", here) for id_ in list_field(record, "object_ids", here)]
        frame = integer_field(record, "frame_id", here)
        collisions.append(_collision(_slots(pair, slot_of, here), frame, len(frames) - 1, here))
    camera = Camera()
    centers = camera.project(locations * visible[..., None]) / camera.size  # Hidden ones may lie behind the camera.
    return _Tracks(centers, visible, speeds > ANNOTATION_MOVING_SPEED, collisions, flags)


def _sim_tracks(document: Any, objects: list[Description], vocabulary: Vocabulary, where: str) -> _Tracks:
    def name(description: Description) -> Hashable:
        return " ".join(description.values())

    require_distinct(map(name, objects), "object", where)  # The attributes are an object's only identity.
    slot_of = {name(description): slot for slot, description in enumerate(objects)}

    def slots_in(record: Any, here: str) -> list[int]:
        names = [name(_description(entry, vocabulary, here)) for entry in list_field(record, "objects", here)]
        return _slots(names, slot_of, here)

    runs = [
        run for run in list_field(document, "predictions", where) if integer_field(run, "what_if", where) == _FACTUAL
    ]
    if len(runs) != 1:
        raise malformed(where, f"'predictions' must hold one run whose 'what_if' is {_FACTUAL}, not {len(runs)}")
    samples = _by_frame(list_field(runs[0], "trajectory", where), "frame_index", where)
    if min(samples, default=None) != 0 or max(samples) > SIM_LAST_FRAME:
        raise malformed(where, f"'trajectory' must start at frame 0 and end by frame {SIM_LAST_FRAME}")
    times = sorted(t for t in samples if t < SIM_OBSERVED_FRAMES)
    points = np.full((len(objects), len(times), 2), np.nan)
    for k, t in enumerate(times):
        here = f"{where}, frame {t}"
        for n, entry in zip(slots_in(samples[t], here), samples[t]["objects"], strict=True):
            points[n, k] = [number(field(entry, key, here), key, here) for key in "yx"]  # `x` is the row.

    collisions = []
    for index, record in enumerate(list_field(runs[0], "collisions", where)):
        here = f"{where}, collision {index}"
        frame = integer_field(record, "frame", here)
        collision = _collision(slots_in(record, here), frame, SIM_LAST_FRAME, here)
        if frame < SIM_OBSERVED_FRAMES:  # The video runs a little past the last sample, which marks the scene's end.
            collisions.append(collision._replace(frame=min(frame, times[-1])))
    return _Tracks(*_fill_frames(points, np.array(times)), collisions)


def _fill_frames(points: Float[np.ndarray, "N K 2"], times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centres, visibility and motion for every frame, from samples that are NaN when out of view."""
    steps = np.pad(np.diff(points, axis=1) / np.diff(times)[:, None], ((0, 0), (1, 1), (0, 0)), constant_values=np.nan)
    backward, forward = steps[:, :-1], steps[:, 1:]
    backward, forward = np.where(np.isnan(backward), forward, backward), np.where(np.isnan(forward), backward, forward)
    speeds = np.linalg.norm((backward + forward) / 2, axis=-1)
    # An object that is out of view in both neighbouring samples crosses the border, so it moves.
    moving = np.where(np.isnan(speeds), len(times) > 1, speeds > SIM_MOVING_SPEED)
    frames = np.arange(times[-1] + 1)
    latest = np.searchsorted(times, frames, side="right") - 1
    centers = points[:, latest] + np.nan_to_num(forward)[:, latest] * (frames - times[latest])[:, None]
    return centers / SIM_GRID, ~np.isnan(centers[..., 0]), moving[:, latest]
