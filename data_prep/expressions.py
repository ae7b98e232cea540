"""CLEVRER-Grounding and CLEVRER-Retrieval (appendix G), from real or generated annotations.

Forms are filled at random with a video's objects, and kept where the annotation makes them true.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from pydantic import BaseModel
from tqdm.auto import tqdm

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.layout import numbered
from dcl_jax.data.scenes import Vector, parse_scene
from dcl_jax.facts import Event, Facts
from dcl_jax.parser.templates.expressions import TYPES, Filler, Form, forms
from dcl_jax.parser.templates.wordings import Phrase, pick
from dcl_jax.perception.camera import Camera
from dcl_jax.programs.interpreter import interpret
from dcl_jax.programs.language import Language
from dcl_jax.programs.matching import Summary, match, stacked, summarize
from dcl_jax.search.gallery import Gallery
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.catalog import walk
from dcl_visa.io.problems import gathering
from dcl_visa.io.schema import Integer, validate

from .worlds.clevrer.simulation import RADIUS

PER_VIDEO = {"object": 4, "in": 2, "out": 1, "collision": 3}  # At most. The paper has 10.2 in all.
_QUERY_SIZES = (2, 3, 3)  # The paper's queries name all three attributes, so each has few positives.
_ATTEMPTS = 30
_VOCABULARY = clevrer_vocabulary()
_FORMS, _LANGUAGE = list(forms(_VOCABULARY)), Language(_VOCABULARY)


class _Object(BaseModel):
    object_id: Integer


class _Pose(_Object):
    location: Vector
    orientation: Vector


class _Frame(BaseModel):
    frame_id: Integer
    objects: list[_Pose]


class _Poses(BaseModel):
    """What the boxes need of an annotation."""

    object_property: list[_Object]
    motion_trajectory: list[_Frame]


class _AnnotatedVideo(NamedTuple):
    name: str
    facts: Facts
    summary: Summary


def write_expressions(annotations: Path, out: Path, *, gallery: int, queries: int, seed: int) -> dict[str, int]:
    """Writes labelled expressions for `dcl-jax evaluate --expressions`.

    Args:
        annotations: A folder that holds `annotation_*.json`.
        out: The JSON file to write.
        gallery: How many videos, from the first, to retrieve from.
        queries: How many retrieval queries to draw. They are shared evenly among the four types.
        seed: Of the random draws.

    Returns:
        The counts of videos, expressions and queries.
    """
    if min(gallery, queries, seed) < 0:
        raise InputError("--gallery, --queries and --seed must be at least 0. Change the option.")
    if not (paths := numbered(walk(annotations), "annotation")):
        raise InputError(f"{annotations} holds no annotation_*.json. Give the folder that does.")
    files.check_target(out, paths.values())
    videos, grounding, count = [], [], 0
    with gathering() as problems:
        for index, path in tqdm(paths.items(), "expressions", mininterval=1, delay=2):
            with problems.collect():
                scene = parse_scene(document := files.read_json(path), _VOCABULARY, str(path))
                name = str(document.get("video_filename") or f"video_{index:05d}.mp4")
                videos.append(
                    video := _AnnotatedVideo(name, facts_of(scene, _VOCABULARY), summarize(scene, _VOCABULARY))
                )
                if targets := list(_targets(video, np.random.default_rng([seed, index]))):
                    tracks = projected_boxes(document, video.facts, str(path)).round(4)
                    grounding.append({"video": name, "expressions": targets, "tracks": tracks})
                    count += len(targets)
    shown = videos[:gallery]
    retrieval = list(_queries(shown, queries, np.random.default_rng(seed))) if shown else []
    names = [video.name for video in shown]
    files.write_json(out, {"grounding": grounding, "gallery": names, "retrieval": retrieval}, indent=None)
    return {"videos": len(videos), "expressions": count, "queries": len(retrieval)}


def projected_boxes(document: Any, facts: Facts, where: str) -> Float[np.ndarray, "N T 4"]:
    """Annotations have no boxes, so each solid's outline is projected, hidden parts and all, and cut to the image."""
    poses = validate(_Poses, document, where)
    slots = {record.object_id: slot for slot, record in enumerate(poses.object_property)}
    centers, yaws = np.zeros((*facts.visible.shape, 1, 3)), np.zeros((*facts.visible.shape, 1))
    for frame in poses.motion_trajectory:
        for pose in frame.objects:
            place = slots[pose.object_id], frame.frame_id
            centers[place], yaws[place] = pose.location, pose.orientation[2]
    camera, boxes = Camera(), []
    for attributes, center, yaw, seen in zip(facts.objects, centers, yaws, facts.visible, strict=True):
        angles, radii, heights = _outline(attributes["shape"])
        offsets = np.stack(np.broadcast_arrays(radii * np.cos(angles + yaw), radii * np.sin(angles + yaw), heights), -1)
        pixels = camera.project(center * seen[:, None, None] + RADIUS * offsets) / camera.size
        boxes.append(np.concatenate([pixels.min(1), pixels.max(1)], -1).clip(0, 1))
    whole = np.stack(boxes)
    inside: Bool[np.ndarray, "N T"] = facts.visible & (whole[..., 2:] > whole[..., :2]).all(-1)
    return whole * inside[..., None]


def _outline(shape: str) -> tuple[np.ndarray, ...]:
    """Points on a solid of half-size 1: their angles about the vertical, their distances from it, and their heights."""
    angles = np.pi / 4 + np.linspace(0, 2 * np.pi, 4 if shape == "cube" else 24, endpoint=False)
    angles, heights = (grid.ravel() for grid in np.meshgrid(angles, np.sin(np.linspace(-1, 1, 13) * np.pi / 2)))
    radii = np.sqrt(1 - heights**2) if shape == "sphere" else np.full_like(heights, 2**0.5 if shape == "cube" else 1)
    return angles, radii, heights


def _first_true(fill: Filler, word: Callable[[Filler], Phrase], holds: Callable[[Phrase], Any]) -> Phrase | None:
    """The form is chosen first and then tried again and again, or the simplest forms would crowd out the others."""
    return next(filter(holds, (word(fill) for _ in range(_ATTEMPTS))), None)


def _matches(phrase: Phrase, scene: Summary) -> int:
    return int((match(_LANGUAGE.parse(phrase.program.split()), scene) > 0).sum())


def _targets(video: _AnnotatedVideo, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    fill, scene = Filler(rng, _VOCABULARY, video.facts.objects), stacked([video.summary])

    def referent(phrase: Phrase) -> Any:
        """Each of its descriptions must single out one thing."""
        result = interpret(phrase.program.split(), video.facts, _VOCABULARY)
        return not result.problem and _matches(phrase, scene) == 1 and [result.steps[-1].value]

    for kind, count in PER_VIDEO.items():
        candidates = [form for form in _FORMS if form.grounds == kind]
        tries = (_first_true(fill, pick(rng, candidates).for_grounding, referent) for _ in range(count))
        for phrase in dict.fromkeys(filter(None, tries)):
            (thing,) = referent(phrase)
            labels = (
                {"object_ids": thing.objects, "frame_id": thing.frame}
                if isinstance(thing, Event)
                else {"object_ids": [thing]}
            )
            yield {"expression": phrase.text, "type": kind, "program": phrase.program.split(), **labels}


def _queries(videos: Sequence[_AnnotatedVideo], count: int, rng: np.random.Generator) -> Iterator[dict[str, Any]]:
    gallery = Gallery([video.summary for video in videos])

    def draw(candidates: list[Form]) -> Phrase | None:
        video = pick(rng, videos)
        fill, scene = Filler(rng, _VOCABULARY, video.facts.objects, _QUERY_SIZES), stacked([video.summary])
        return _first_true(fill, pick(rng, candidates).for_retrieval, lambda phrase: _matches(phrase, scene))

    for place, kind in enumerate(TYPES):
        per_type = len(range(place, count, len(TYPES)))
        candidates, found = [form for form in _FORMS if form.retrieves == kind], dict[str, str]()
        for _ in range(10 * min(per_type, 5 * len(videos))):
            if len(found) < per_type and (phrase := draw(candidates)):
                found.setdefault(phrase.program, phrase.text)
        for program, text in found.items():
            holds = gallery.logits(_LANGUAGE.parse(program.split())) > 0
            names = [video.name for video in itertools.compress(videos, holds)]
            yield {"expression": text, "type": kind, "program": program.split(), "videos": names}
