"""One run of a video as it is shown: who is where in each frame, and what happens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import ImageColor
from scipy.special import expit

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import NOUN_ATTRIBUTE, Vocabulary
from dcl_jax.dynamics.forecast import Replay
from dcl_jax.dynamics.outlook import LISTED_PROBABILITY, Outlook
from dcl_jax.encoded import EncodedVideo
from dcl_jax.facts import Event, EventKind
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.kinematics import CENTER_HEIGHT
from dcl_jax.scene import CERTAIN, Scene, event_in_slot

# These show on a gray floor and on a white or a dark page, which the web's own do not.
_TINTS = {"gray": "#b4b9c2", "red": "#ef5350", "blue": "#5b8cff", "green": "#43b85c"}
_TINTS |= {"brown": "#c08a4a", "purple": "#b56cf0", "cyan": "#2fd0d6", "yellow": "#f0cf3a"}
_GOLDEN_ANGLE = 137  # Hues this many degrees apart are slow to repeat.
_TOUCHING = 1.05  # A pair meets when it first comes this near to its least distance.


class Actor(NamedTuple):
    id: int
    name: str
    color: str  # As "#rrggbb".
    shape: str

    @property
    def label(self) -> str:
        return f"{self.id} {self.name}"


class Happening(NamedTuple):
    event: Event
    probability: float


class Sketch(NamedTuple):
    boxes: Float[np.ndarray, "N T 4"]  # In fractions of the image.
    visible: Bool[np.ndarray, "N T"]
    predicted: Bool[np.ndarray, "N T"]
    happenings: Sequence[Happening]  # In time order.


def actors_of(video: EncodedVideo, vocabulary: Vocabulary) -> list[Actor]:
    pairs = zip(video.object_ids, facts_of(video.scene, vocabulary).objects, strict=True)
    return [
        Actor(id_, vocabulary.name(looks), _tint(looks.get("color", ""), id_), looks.get(NOUN_ATTRIBUTE, ""))
        for id_, looks in pairs
    ]


def _tint(color: str, id_: int) -> str:
    """The colour that the model gives an object, or else a hue of its own."""
    known = _TINTS.get(color, color if color in ImageColor.colormap else f"hsv({id_ * _GOLDEN_ANGLE % 360}, 65%, 90%)")
    return f"#{bytes(ImageColor.getrgb(known)).hex()}"


def observed_sketch(video: EncodedVideo, camera: Camera) -> Sketch:
    scene, count, length = video.scene, len(video.object_ids), len(video.source_frames)
    visible = np.asarray(scene.visible)[:count, :length]
    if (
        video.trajectories is None
    ):  # An exit is dated by the first frame out of view, in which a scene file has no centre.
        latest = np.maximum.accumulate(visible * np.arange(length), 1)
        boxes = _boxes_round(np.asarray(scene.centers)[np.arange(count)[:, None], latest], camera)
    else:
        boxes = video.trajectories.boxes / np.tile(camera.size, 2)
    seen = [own for own in _happenings(scene) if own.probability > 0.5]
    return Sketch(boxes, visible, np.zeros_like(visible), _in_order(seen))


def unseen_sketch(video: EncodedVideo, scene: Scene, replay: Replay, view: Outlook, camera: Camera) -> Sketch:
    """Its happenings are the collisions that the question is about. `scene` is the predicted one."""
    centers, followed, predicted = (own[: len(video.object_ids)] for own in replay)
    ground, end = camera.lift(centers * camera.size, CENTER_HEIGHT), len(video.source_frames) - 1
    likeliest_first = sorted(_happenings(scene), key=lambda own: -own.probability)

    def frame_of(pair: list[int]) -> int:
        """The scene's own, for the future and for what a removal leaves alone. Else where the pair comes closest."""
        for (_, objects, frame), probability in likeliest_first:
            if sorted(objects) == pair and frame is not None:
                is_kept = frame <= end and probability > 0.5 and not predicted[pair, frame].any()
                if frame > end if view.removed is None else is_kept:
                    return frame
        gaps = np.where(followed[pair].all(0), np.linalg.norm(np.subtract(*ground[pair]), axis=-1), np.inf)
        return int(np.argmax(gaps <= _TOUCHING * gaps.min()))

    chances = {pair: 1 - own if view.negated else own for pair, own in view.probabilities.items()}
    happenings = [
        Happening(Event(EventKind.COLLISION, pair, frame_of(list(pair))), chance)
        for pair, chance in chances.items()
        if chance >= LISTED_PROBABILITY
    ]
    boxes = _boxes_round(centers, camera)
    in_image = (boxes[..., 2:] > 0).all(-1) & (boxes[..., :2] < 1).all(-1)
    return Sketch(boxes, followed & (in_image | ~predicted), predicted, _in_order(happenings))


def _happenings(scene: Scene) -> list[Happening]:
    logits = np.asarray(scene.events.logits, float)
    slots = np.flatnonzero(logits > -CERTAIN).tolist()
    every = (Happening(event_in_slot(scene.events, slot), expit(logits[slot])) for slot in slots)
    return [own for own in every if own.event.objects]


def _in_order(happenings: list[Happening]) -> list[Happening]:
    return sorted(happenings, key=lambda own: (own.event.frame, own.event.kind))


def _boxes_round(centers: Float[np.ndarray, "N T 2"], camera: Camera) -> Float[np.ndarray, "N T 4"]:
    """For objects of the usual size, of which only the centres are known."""
    depths = camera.depth(camera.lift(centers * camera.size, CENTER_HEIGHT))
    halves = CENTER_HEIGHT * camera.focal_length / depths[..., None] / camera.size
    return np.concatenate([centers - halves, centers + halves], -1)
