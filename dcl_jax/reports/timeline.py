"""One run of a video as it is drawn: where each object is in each frame, and what happens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import ImageColor

from dcl_jax.asking import LISTED_PROBABILITY, Reply
from dcl_jax.concepts.vocabulary import NOUN_ATTRIBUTE
from dcl_jax.data.picture import to_file
from dcl_jax.dynamics.forecast import Rollout
from dcl_jax.encoded import EncodedVideo, scored_events
from dcl_jax.facts import Event, EventKind
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.kinematics import CENTER_HEIGHT

# These show on a gray floor and on a white or a dark page, which the web's named colours do not.
_TINTS = {"gray": "#b4b9c2", "red": "#ef5350", "blue": "#5b8cff", "green": "#43b85c"}
_TINTS |= {"brown": "#c08a4a", "purple": "#b56cf0", "cyan": "#2fd0d6", "yellow": "#f0cf3a"}
_GOLDEN_ANGLE = 137  # Hues this many degrees apart are slow to repeat.
_TOUCHING = 1.05  # A pair meets when it first comes this near to its least distance.


class ObjectStyle(NamedTuple):
    """How one object is drawn."""

    label: str  # Its id and its name.
    color: str  # As "#rrggbb".
    shape: str


class Timeline(NamedTuple):
    boxes: Float[np.ndarray, "N T 4"]  # In fractions of the image.
    visible: Bool[np.ndarray, "N T"]
    predicted: Bool[np.ndarray, "N T"]
    events: Sequence[tuple[Event, float]]  # In time order, with their probabilities.


def object_styles(video: EncodedVideo) -> list[ObjectStyle]:
    return [
        ObjectStyle(
            f"{id_} {video.object_name(slot)}", _tint(values.get("color") or "", id_), values.get(NOUN_ATTRIBUTE) or ""
        )
        for slot, (id_, values) in enumerate(zip(video.object_ids, video.objects, strict=True))
    ]


def observed_timeline(video: EncodedVideo, camera: Camera) -> Timeline:
    count, length = len(video.object_ids), len(video.source_frames)
    visible = np.asarray(video.scene.visible)[:count, :length]
    if (boxes := video.boxes) is None:
        # An exit is dated by the first frame out of view, in which a scene file has no centre.
        latest = np.maximum.accumulate(visible * np.arange(length), 1)
        boxes = _boxes_round(np.asarray(video.scene.centers)[np.arange(count)[:, None], latest], camera)
    return Timeline(boxes, visible, np.zeros_like(visible), _in_order(video.events))


def predicted_timeline(reply: Reply, rollout: Rollout, camera: Camera) -> Timeline:
    """The future, or the run without an object. Its events are the collisions that the question is about."""
    centers, followed, predicted = (part[: len(reply.video.object_ids)] for part in rollout)
    camera = [camera, *reply.video.cameras][-1]
    ground, end = camera.lift(centers * camera.size, CENTER_HEIGHT), len(reply.video.source_frames) - 1
    likeliest_first = sorted(scored_events(reply.scene), key=lambda row: -row[1])

    def frame_of(pair: list[int]) -> int:
        """As in the scene, for the future and for what a removal leaves alone. Else where the pair comes closest."""
        for (_, objects, frame), probability in likeliest_first:
            if sorted(objects) == pair and frame is not None:
                is_kept = frame <= end and probability > 0.5 and not predicted[pair, frame].any()
                if frame > end if reply.removed is None else is_kept:
                    return frame
        gaps = np.where(followed[pair].all(0), np.linalg.norm(np.subtract(*ground[pair]), axis=-1), np.inf)
        return int(np.argmax(gaps <= _TOUCHING * gaps.min()))

    events = [
        (Event(EventKind.COLLISION, pair, frame_of(list(pair))), probability)
        for pair, probability in reply.collision_probabilities.items()
        if probability >= LISTED_PROBABILITY
    ]
    boxes = _boxes_round(centers, camera)
    in_image = (boxes[..., 2:] > 0).all(-1) & (boxes[..., :2] < 1).all(-1)
    boxes = to_file(boxes, reply.video.regions)
    return Timeline(boxes, followed & (in_image | ~predicted), predicted, _in_order(events))


def _in_order(events: list[tuple[Event, float]]) -> list[tuple[Event, float]]:
    return sorted(events, key=lambda row: (row[0].frame, row[0].kind))


def _tint(color: str, id_: int) -> str:
    """The colour that the model gives an object, or else a hue of its own."""
    known = _TINTS.get(color, color if color in ImageColor.colormap else f"hsv({id_ * _GOLDEN_ANGLE % 360}, 65%, 90%)")
    return f"#{bytes(ImageColor.getrgb(known)).hex()}"


def _boxes_round(centers: Float[np.ndarray, "N T 2"], camera: Camera) -> Float[np.ndarray, "N T 4"]:
    """For objects of the usual size, of which only the centres are known."""
    depths = camera.depth(camera.lift(centers * camera.size, CENTER_HEIGHT))
    halves = CENTER_HEIGHT * camera.focal_length / depths[..., None] / camera.size
    return np.concatenate([centers - halves, centers + halves], -1)
