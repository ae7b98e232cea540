"""A video once it has been perceived, and its scene in the video's own ids, frames and pixels."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import expit, softmax

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.picture import WHOLE, Picture, Regions, to_file
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.facts import Event, EventKind, Geometry
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.camera_motion import Motion
from dcl_jax.perception.ground_plane import View
from dcl_jax.perception.kinematics import CENTER_HEIGHT
from dcl_jax.programs.phrases import EVENT_NOUNS
from dcl_jax.scene import CERTAIN, Scene, event_in_slot
from dcl_visa.io.decoding import Size
from dcl_visa.io.video import FOLDER_FPS

_COMPARING = "filter_same_", "all_same_", "count_distinct_", "most_common_"
_EVENT_LISTS: dict[int, str] = {EventKind.COLLISION: "collisions", EventKind.IN: "entries", EventKind.OUT: "exits"}


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """What `Model.encode` saw in a video, or read in a scene file. Only the attributes listed here are public.

    Attributes:
        scene: The objects, tracks and events, as NumPy arrays at the model's frame rate. It may be padded. It is of
            the picture alone: its frames leave out any leader and trailer, and its centres are fractions of `regions`.
        object_ids: The id that results give to each of the scene's real objects.
        source_frames: The input's own number for each of the scene's real frames.
        boxes: Left, top, right and bottom, as fractions of the image. None where there were no pixels.
        regions: The part of each frame inside its bars, in the form of `boxes`. If the camera moves, it is where the
            first frame's part has gone. One row stands for all frames.
    """

    name: str
    vocabulary: Vocabulary
    scene: Scene
    object_ids: Sequence[int]
    source_frames: Int[np.ndarray, " T"]
    boxes: Float[np.ndarray, "N T 4"] | None = None
    cut_patches: Callable[[], Trajectories] | None = None
    source_size: Size = (480, 320)  # A scene file's is CLEVRER's.
    folder_fps: float = FOLDER_FPS
    regions: Regions = dataclasses.field(default_factory=WHOLE.copy)
    shots: Sequence[range] = ()  # The scene's frames in each. Without cuts there may be none.
    leader: int = 0  # The frames before the scene's first, at the model's rate.
    trailer: int = 0  # And after its last.
    forced: str | None = None  # Why it would have been refused.
    left_out: Sequence[list[int]] = ()  # See `Picture`.
    views: Sequence[View] = ()  # Each shot's. Without pixels there are none.
    camera_motion: Motion = dataclasses.field(default_factory=lambda: np.zeros((1, 4)))  # In fractions of the picture.
    unknown: Bool[np.ndarray, "N A"] | np.bool = np.False_  # The attributes that the model cannot tell.
    names: Sequence[str] = ()  # Those that the user gave. They are the values of the vocabulary's last attribute.
    camera: Camera = dataclasses.field(
        default_factory=Camera
    )  # For a video without `views`. A scene file's is CLEVRER's.
    fps: float = FOLDER_FPS  # The model's rate.

    @property
    def cameras(self) -> list[Camera]:
        return [view.camera for view in self.views]

    def with_geometry(self, scene: Scene) -> Scene:
        """This video's scene, perhaps with predictions, as the video's own cameras and clock measure it."""
        if scene.geometry:
            return scene
        centers, frames = np.asarray(scene.centers), np.arange(scene.centers.shape[1])
        ground, cameras = np.zeros_like(centers), self.cameras or [self.camera]
        cuts = [0, *(shot.start for shot in self.shots[1:]), len(frames)]
        for (start, stop), camera in zip(itertools.pairwise(cuts), itertools.cycle(cameras)):
            ground[:, start:stop] = camera.lift(centers[:, start:stop] * camera.size, CENTER_HEIGHT)[..., :2]
        frame_ids = np.take(self.source_frames, frames, mode="clip")
        clock = (
            np.float32(part)
            for part in (cameras[0].width / cameras[0].height, frame_ids, (self.leader + frames) / self.fps)
        )
        return scene.replace(geometry=Geometry(ground, *clock))

    def without(self, unknown: Bool[np.ndarray, "N A"]) -> "EncodedVideo":
        """The video with these attributes marked as unknown."""
        return dataclasses.replace(self, unknown=unknown)

    def alternatives(self, tokens: Collection[str]) -> Iterator[tuple[str, Float[np.ndarray, "N C"]]]:
        """Other values that `scene.attributes` may have, of the unknown ones that a program with these tokens reads.

        Each comes with what to say if it changes the result. One object takes other values, or all do at once.
        """
        vocabulary, logits = self.vocabulary, np.asarray(self.scene.attributes)
        is_read = [any(token.endswith(f"_{name}") for token in tokens) for name in vocabulary.attribute_names]
        unknown = self._unknown & is_read
        slots = np.flatnonzero(unknown.any(1)).tolist()
        compares = any(token.startswith(_COMPARING) for token in tokens)
        for group in [[slot] for slot in slots] + [slots] * (len(slots) > 1):
            columns = np.flatnonzero(unknown[group].any(0))
            attributes = [vocabulary.attributes[column] for column in columns]
            # Values that the program does not name are all alike to it, so two of them will do, unless it compares.
            options = [
                values if compares else sorted(values, key=lambda v: v not in tokens)[: len({*values} & {*tokens}) + 2]
                for _, values in attributes
            ]
            doubt = self.doubt([name for name, _ in attributes], group)
            for values in itertools.product(*options):
                changed, certain = logits.copy(), np.where(np.isin(vocabulary.concepts, values), CERTAIN, -CERTAIN)
                changed[group] = np.where(unknown[group] @ vocabulary.membership, certain, logits[group])
                yield doubt, changed

    def doubt(self, attributes: Iterable[str], slots: Sequence[int]) -> str:
        what, whose = " or ".join(attributes), ", ".join(f"object {n}" for n in self.ids(slots))
        return f"{self.name}: the answer depends on the {what} of {whose}, which the model cannot tell."

    @property
    def _unknown(self) -> Bool[np.ndarray, "N A"]:
        return np.broadcast_to(self.unknown, (len(self.object_ids), len(self.vocabulary.attributes)))

    @property
    def caveat(self) -> dict[str, Any]:
        """What every result about this video adds to its document."""
        return {key: value for key, value in (("forced", self.forced), ("left_out", self.left_out)) if value}

    def in_file(self, picture: Picture) -> "EncodedVideo":
        """A video that was perceived in a file's picture, with its place in that file."""
        span = picture.edits.span
        # Where the steady view lies in each frame's picture, but for the camera's roll.
        zoom, shift = 1 + self.camera_motion[:, :1], np.tile(self.camera_motion[:, 2:], 2)
        steady = np.broadcast_to(0.5 + (WHOLE - 0.5 - shift) / zoom, (len(span), 4))
        return dataclasses.replace(
            self,
            boxes=to_file(np.asarray(self.boxes), picture.regions[span]),
            source_size=picture.source_size,
            regions=to_file(steady, picture.regions[span]),
            leader=span.start,
            left_out=picture.left_out,
            trailer=len(picture.source_frames) - span.stop,
        )

    @functools.cached_property
    def trajectories(self) -> Trajectories | None:
        """PropNet's input. Its patches are cut on first use, since the other routes never read them."""
        return self.cut_patches() if self.cut_patches else None

    @functools.cached_property
    def concepts(self) -> list[dict[str, str]]:
        """Each object's likeliest value for each attribute that the model can tell."""
        return [
            {name: value for (name, value), unknown in zip(item.items(), row, strict=True) if not unknown}
            for item, row in zip(facts_of(self.scene, self.vocabulary).objects, self._unknown, strict=True)
        ]

    @functools.cached_property
    def objects(self) -> Sequence[Any]:
        """The same as results give them, with None for the other attributes."""
        names = self.vocabulary.attribute_names
        return [{name: self.spelled(item[name]) if name in item else None for name in names} for item in self.concepts]

    def spelled(self, word: str) -> str:
        """A name's concept as the user typed it. Any other word stays."""
        return dict(zip(self.vocabulary.attributes[-1][1], self.names, strict=False)).get(word, word)

    @property
    def events(self) -> list[tuple[Event, float]]:
        """The observed entries, exits and collisions in time order, each with its probability."""
        last = len(self.source_frames) - 1
        found = [(event, chance) for event, chance in scored_events(self.scene) if chance > 0.5]
        return sorted((row for row in found if (row[0].frame or 0) <= last), key=lambda row: row[0][::-1])

    def frame_id(self, frame: int) -> int:
        """The input's own number for one of the scene's frames. Predicted frames count on at the same rate."""
        end = len(self.source_frames) - 1
        rate = (int(self.source_frames[-1] - self.source_frames[0]) + 1) / (end + 1)
        return int(self.source_frames[min(frame, end)]) + round(max(frame - end, 0) * rate)

    def seconds(self, frame: int) -> float:
        return round((self.leader + frame) / self.fps, 2)

    def ids(self, slots: Sequence[int]) -> list[int]:
        return sorted(self.object_ids[slot] for slot in slots)

    def object_name(self, slot: int) -> str:
        told = {attribute: value for attribute, value in self.objects[slot].items() if value is not None}
        return told[self.vocabulary.attribute_names[-1]] if self.names else self.vocabulary.name(told)

    def event_name(self, event: Event) -> str:
        """Such as "the exit of the red metal cube at frame 17"."""
        if not event.objects:
            return f"the {event.kind.name.lower()} of the video"
        names = " and ".join(f"the {self.object_name(slot)}" for slot in event.objects)
        when = "" if event.frame is None else f" at frame {self.frame_id(event.frame)}"
        return f"the {EVENT_NOUNS[event.kind]} of {names}{when}"

    def pixel_boxes(self, slots: Any) -> Float[np.ndarray, "... T 4"] | None:
        low, high = (
            np.tile(corner, 2) for corner in np.split(WHOLE if self.camera_motion.any() else self.regions, 2, 1)
        )
        return None if self.boxes is None else self.boxes[slots].clip(low, high) * np.tile(self.source_size, 2)

    def track(self, slot: int) -> list[dict[str, Any]]:
        """Where an object is in each frame that shows it. Resampling may skip or repeat frames: each is listed once."""
        length = len(self.source_frames)
        centers = to_file(np.asarray(self.scene.centers[slot, :length], float), self.regions)
        columns = {"center": centers * self.source_size}
        if (boxes := self.pixel_boxes(slot)) is not None:
            whole = np.asarray(self.boxes)[slot] * np.tile(self.source_size, 2)
            columns = {"center": box_centers(whole.astype(float)), "box": boxes}
        shown, starts, counts = np.unique(self.source_frames, return_index=True, return_counts=True)
        frame_ids = range(shown[0], shown[-1] + 1)
        frames = np.interp(frame_ids, shown, starts + (counts - 1) / 2).round().astype(int)
        return [
            {"frame_id": frame_id} | {name: values[frame].round(1).tolist() for name, values in columns.items()}
            for frame_id, frame in zip(frame_ids, frames, strict=True)
            if self.scene.visible[slot, frame]
        ]

    def describe(self, tracks: bool) -> dict[str, list[Any]]:
        """The result of `Model.describe`."""
        objects = [{"id": id_, **values} for id_, values in zip(self.object_ids, self.objects, strict=True)]
        for slot, item in enumerate(objects if tracks else ()):
            item |= {"probabilities": self._probabilities(slot), "track": self.track(slot)}
        description: dict[str, list[Any]] = {"objects": objects} | {key: [] for key in _EVENT_LISTS.values()}
        for event, probability in self.events:
            ids = self.ids(event.objects)
            item = {"object_ids": ids} if event.kind == EventKind.COLLISION else {"object_id": ids[0]}
            item |= {"frame_id": self.frame_id(event.frame or 0)} | ({"probability": probability} if tracks else {})
            description[_EVENT_LISTS[event.kind]].append(item)
        return description | {"cuts": [self.frame_id(shot.start) for shot in self.shots[1:]]} | self.caveat

    def _probabilities(self, slot: int) -> dict[str, dict[str, float]]:
        logits = np.asarray(self.scene.attributes[slot], float)
        return {
            attribute: dict(zip(values, softmax(logits[members]).tolist(), strict=True))
            for (attribute, values), members in zip(self.vocabulary.attributes, self.vocabulary.membership, strict=True)
        }


def scored_events(scene: Scene) -> list[tuple[Event, float]]:
    """Every candidate entry, exit and collision, with its probability."""
    logits = np.asarray(scene.events.logits, float)
    slots = np.flatnonzero((logits > -CERTAIN) & (scene.events.kinds >= EventKind.IN)).tolist()
    return [(event_in_slot(scene.events, slot), float(expit(logits[slot]))) for slot in slots]
