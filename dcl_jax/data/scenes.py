"""Given scenes: CLEVRER's `annotation_*.json`, and the `sim_*.json` of NS-DR and its successors.

Object slots follow the order of the file's list of objects.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from pydantic import BaseModel

from dcl_jax.concepts.conversion import scene_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.layout import numbered
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import LIMITS, Scene, observed_counterfactual
from dcl_visa.errors import InputError
from dcl_visa.io.catalog import walk
from dcl_visa.io.files import PathLike, read_json
from dcl_visa.io.problems import malformed, require_distinct
from dcl_visa.io.schema import Flag, Integer, Number, validate

ANNOTATION_MOVING_SPEED = 0.02  # World units a unit of time.
SIM_MOVING_SPEED = 0.04  # Grid units a frame.
SIM_GRID = (150, 100)  # Columns and rows.
SIM_OBSERVED_FRAMES = 128  # What a file says of later frames is its own model's prediction, and is not read.
SIM_LAST_FRAME = 185
_FACTUAL = -1

Description = Mapping[str, str]
Vector = tuple[Number, Number, Number]


class _State(BaseModel, extra="allow"):  # The other keys may be the vocabulary's motions.
    object_id: Integer
    location: Vector
    velocity: Vector
    inside_camera_view: Flag


class _Frame(BaseModel):
    frame_id: Integer
    objects: list[_State]


class _Collision(BaseModel):
    object_ids: list[Integer]
    frame_id: Integer


class _Annotation(BaseModel):
    motion_trajectory: list[_Frame]
    collision: list[_Collision]


class _SimPoint(BaseModel):
    x: Number  # The row.
    y: Number


class _SimSample(BaseModel):
    frame_index: Integer
    objects: list[dict[str, Any]]


class _SimCollision(BaseModel):
    frame: Integer
    objects: list[dict[str, Any]]


class _SimRun(BaseModel):
    trajectory: list[_SimSample]
    collisions: list[_SimCollision]


class _SimRunId(BaseModel):
    what_if: Integer


class _Sim(BaseModel):
    predictions: list[_SimRunId]  # Only the factual run is read further.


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
    """Reads an annotation or a sim file.

    Args:
        path: The JSON file.
        vocabulary: The concepts that describe its objects.

    Returns:
        An unpadded scene of NumPy arrays, in which everything is certain.
    """
    return parse_scene(read_json(path), vocabulary, str(path))


def read_object_ids(path: PathLike) -> tuple[int, ...]:
    """The id that the file gives each object slot."""
    return tuple(_objects_by_id(read_json(path), str(path)))


def parse_scene(document: Any, vocabulary: Vocabulary, where: str) -> Scene:
    """As `read_scene`, from the file's JSON value. `where` names the file in messages."""
    records = _objects_by_id(document, where)
    objects = [_description(record, vocabulary, f"{where}, object {id_}") for id_, record in records.items()]
    if "object_property" in document:
        tracks = _annotation_tracks(validate(_Annotation, document, where), list(records), vocabulary, where)
    else:
        tracks = _sim_tracks(_factual_run(document, where), objects, vocabulary, where)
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


def _limit(name: str, size: int, where: str) -> None:
    if size > (limit := getattr(LIMITS, name)):
        raise InputError(f"{where} has {size} {name}, over the limit of {limit}. Use a shorter or simpler scene.")


def _objects_by_id(document: Any, where: str) -> dict[int, dict[str, Any]]:
    if not isinstance(document, dict) or document.keys().isdisjoint(("object_property", "predictions")):
        raise InputError(f"{where} has neither 'object_property' nor 'predictions'. Give an annotation or a sim file.")
    list_key, id_key = ("object_property", "object_id") if "object_property" in document else ("objects", "id")
    records = validate(list[dict[str, Any]], document.get(list_key), f"{where}, '{list_key}'")
    _limit("objects", len(records), where)
    ids = [validate(Integer, record.get(id_key), f"{where}, an object's '{id_key}'") for record in records]
    require_distinct(ids, id_key, where)
    return dict(zip(ids, records, strict=True))


def _description(record: Mapping[str, Any], vocabulary: Vocabulary, where: str) -> Description:
    description = {}
    for attribute, values in vocabulary.attributes:
        if (word := str(record.get(attribute, "")).strip().lower()) not in values:
            word = next((concept for concept, synonyms in vocabulary.synonyms if word in synonyms), word)
        if word not in values:
            raise malformed(where, f"'{attribute}' must be one of {', '.join(values)}, not {word!r:.40}")
        description[attribute] = word
    return description


def _slots(keys: Sequence[Any], listed: Sequence[Any], where: str) -> list[int]:
    """Where each object stands in the file's list."""
    require_distinct(keys, "object", where)
    if unknown := [key for key in keys if key not in listed]:
        raise malformed(where, f"object {unknown[0]} is not in the list of objects")
    return list(map(listed.index, keys))


def _collision(slots: list[int], frame: int, last_frame: int, where: str) -> Event:
    if len(slots) != 2:
        raise malformed(where, f"a collision has two objects, not {len(slots)}")
    if not 0 <= frame <= last_frame:
        raise malformed(where, f"frame {frame} lies outside 0 to {last_frame}")
    return Event(EventKind.COLLISION, tuple(sorted(slots)), frame)


def _annotation_tracks(annotation: _Annotation, ids: list[int], vocabulary: Vocabulary, where: str) -> _Tracks:
    require_distinct((frame.frame_id for frame in annotation.motion_trajectory), "frame_id", where)
    frames = {frame.frame_id: frame.objects for frame in annotation.motion_trajectory}
    _limit("frames", len(frames), where)
    locations, speeds = np.zeros((len(ids), len(frames), 3)), np.zeros((len(ids), len(frames)))
    visible, flags = np.zeros(speeds.shape, bool), defaultdict[str, np.ndarray](lambda: np.zeros(speeds.shape, bool))
    motions = set(vocabulary.motion_names)
    for t in range(max(len(frames), 1)):
        if t not in frames:
            raise malformed(where, f"'motion_trajectory' lacks frame {t}")
        here = f"{where}, frame {t}"
        slots = _slots([state.object_id for state in frames[t]], ids, here)
        if len(slots) != len(ids):
            raise malformed(here, f"{len(slots)} of the {len(ids)} objects are listed")
        for n, state in zip(slots, frames[t], strict=True):
            locations[n, t], visible[n, t] = state.location, state.inside_camera_view
            speeds[n, t] = math.hypot(*state.velocity[:2])
            for name in motions.intersection(others := state.model_extra or {}):
                flags[name][n, t] = validate(Flag, others[name], f"{here}, '{name}'")

    collisions = []
    for index, record in enumerate(annotation.collision):
        here = f"{where}, collision {index}"
        collisions.append(_collision(_slots(record.object_ids, ids, here), record.frame_id, len(frames) - 1, here))
    camera = Camera()
    centers = camera.project(locations * visible[..., None]) / camera.size  # Hidden ones may lie behind the camera.
    return _Tracks(centers, visible, speeds > ANNOTATION_MOVING_SPEED, collisions, flags)


def _factual_run(document: dict[str, Any], where: str) -> _SimRun:
    removed = [run.what_if for run in validate(_Sim, document, where).predictions]
    if (count := removed.count(_FACTUAL)) != 1:
        raise malformed(where, f"'predictions' must hold one run whose 'what_if' is {_FACTUAL}, not {count}")
    return validate(_SimRun, document["predictions"][removed.index(_FACTUAL)], where)


def _sim_tracks(run: _SimRun, objects: list[Description], vocabulary: Vocabulary, where: str) -> _Tracks:
    names = [" ".join(description.values()) for description in objects]
    require_distinct(names, "object", where)  # The attributes are an object's only identity.

    def slots_of(records: list[dict[str, Any]], here: str) -> list[int]:
        return _slots([" ".join(_description(record, vocabulary, here).values()) for record in records], names, here)

    require_distinct((sample.frame_index for sample in run.trajectory), "frame_index", where)
    samples = {sample.frame_index: sample.objects for sample in run.trajectory}
    if min(samples, default=None) != 0 or max(samples) > SIM_LAST_FRAME:
        raise malformed(where, f"'trajectory' must start at frame 0 and end by frame {SIM_LAST_FRAME}")
    times = sorted(t for t in samples if t < SIM_OBSERVED_FRAMES)
    points = np.full((len(objects), len(times), 2), np.nan)
    for k, t in enumerate(times):
        here = f"{where}, frame {t}"
        for n, point in zip(slots_of(samples[t], here), validate(list[_SimPoint], samples[t], here), strict=True):
            points[n, k] = point.y, point.x

    collisions = []
    for index, record in enumerate(run.collisions):
        here, frame = f"{where}, collision {index}", record.frame
        collision = _collision(slots_of(record.objects, here), frame, SIM_LAST_FRAME, here)
        if frame < SIM_OBSERVED_FRAMES:  # The video runs a little past the last sample, which marks the scene's end.
            collisions.append(collision._replace(frame=min(frame, times[-1])))
    return _Tracks(*_fill_frames(points, np.array(times)), collisions)


def _fill_frames(
    points: Float[np.ndarray, "N K 2"], times: Int[np.ndarray, " K"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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
