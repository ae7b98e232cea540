"""From a user's file to an `EncodedVideo`, or to the reason for refusing it."""

import dataclasses
import functools
import logging
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from dcl_jax.concepts.events import check_room, plausible_collisions
from dcl_jax.data.box_files import read_box_file
from dcl_jax.data.given_boxes import fit_boxes
from dcl_jax.data.layout import JSON_SUFFIXES
from dcl_jax.data.picture import Picture
from dcl_jax.data.proposals import read_proposals
from dcl_jax.data.scenes import read_object_ids, read_scene
from dcl_jax.dynamics.propnet.trajectories import trajectories_of
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoding.encoder import DetectedVideo, VideoEncoder
from dcl_jax.parser.names import named_vocabulary
from dcl_jax.perception import evidence
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.camera_motion import steadied
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.domain import Domain, domain_shift
from dcl_jax.perception.kinematics import CENTER_HEIGHT
from dcl_jax.perception.observation import NO_FRAMES
from dcl_jax.perception.tracking import NO_DETECTION
from dcl_jax.scene import CERTAIN, LIMITS, observed_counterfactual
from dcl_visa.errors import InputError
from dcl_visa.io.files import PathLike
from dcl_visa.io.video import measure_video

_FORCE = "For a result that may be wrong, give --force to describe, ask or ground (in Python, force=True to encode)."
_COLOR = "color"
_GLANCE = 256  # Frames that are enough to tell a title.
_CROPS = 256  # At most so many tell whether a video has any colour.
_log = logging.getLogger(__name__)


class Sources(NamedTuple):
    """What may take the detector's place. See `Model.encode`."""

    proposals: PathLike | None = None
    boxes: PathLike | None = None
    objects: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class VideoReader:
    """Encodes videos with one model's perception.

    Attributes:
        encoder: Its networks.
        domains: The looks that its detector knows. With none, a video is judged by its `Evidence`.
        stride: The frames in one of PropNet's steps.
    """

    encoder: VideoEncoder
    domains: Sequence[Domain]
    stride: int

    def read(self, video: PathLike, sources: Sources, fps: float, force: bool) -> EncodedVideo:
        """See `Model.encode`."""
        name, vocabulary = os.fspath(video), self.encoder.vocabulary
        given = [field for field, source in sources._asdict().items() if source not in (None, ())]
        if name.lower().endswith(JSON_SUFFIXES):
            if given:
                raise InputError(f"{name} is a scene file, which has no pixels for {given[0]}. Leave them out.")
            scene = read_scene(video, vocabulary)
            return EncodedVideo(name, vocabulary, scene, read_object_ids(video), np.arange(scene.visible.shape[1]))
        if len(given) > 1:
            raise InputError(
                f"{given[0].title()} and {given[1]} both take the detector's place. Give only one of them."
            )
        table = None if sources.proposals is None else read_proposals(sources.proposals, name)
        box_file, boxes = None if sources.boxes is None else read_box_file(sources.boxes), None
        picture = self.picture(video, fps, judged=not sources.objects)
        forced = None if sources.objects else self.screen(picture, force)
        if box_file:
            length = measure_video(video, self.encoder.config.max_seconds, fps)
            table = (boxes := fit_boxes(box_file, str(sources.boxes), picture.source_size, *length)).proposals

        if sources.objects:
            encoded = self._named(picture, sources.objects)
        elif boxes and boxes.ids:
            detected = self.encoder.detect(picture, table)
            tracks, ids = self.encoder.given_tracks(detected.detections, boxes, detected.picture)
            encoded = dataclasses.replace(self._encoded(detected, tracks)[0], object_ids=ids)
        else:
            encoded, cause, count = self._tracked(picture, table)
            forced = forced or self._refuse(name, None if given else cause, force)
            if not forced:
                self.encoder.check_count(count, name)
            elif count > LIMITS.objects:
                forced += f" Of the {count} objects that it seems to show, the {LIMITS.objects} likeliest were kept."
        for first, last in picture.left_out:
            _log.warning("Frames %d to %d of %s are taken for a title, and left out.", first, last, name)
        if forced:
            _log.warning("%s The result is forced, and may be wrong.", forced)
        else:
            check_room(encoded.scene.events, name)
        return dataclasses.replace(encoded, folder_fps=fps, forced=forced)

    def picture(self, video: PathLike, fps: float, judged: bool = True) -> Picture:
        """Leaves out an animated title: the lesser part of a video, if only that would be refused."""
        picture = self.encoder.open(video, fps)
        if judged and len(parts := picture.by_background()) > 1:
            main, title = sorted(parts, key=lambda part: -part.edits.shown.sum())
            if self.cause(title.longest_shot(_GLANCE)) and not self.cause(main.longest_shot(_GLANCE)):
                return dataclasses.replace(main, left_out=picture.source_frames[title.edits.shots - [0, 1]].tolist())
        return picture

    def cause(self, picture: Picture) -> str | None:
        """Why the picture would be refused, if it would."""
        if picture.edits.is_blank:
            return None
        return (
            domain_shift(self.domains, self.encoder.appearance(picture)) if self.domains else self._tracked(picture)[1]
        )

    def screen(self, picture: Picture, force: bool = False) -> str | None:
        """Refuses what a few frames show to be outside the `domains`. With `force`, it says why."""
        return self._refuse(picture.name, self.cause(picture) if self.domains else None, force)

    def problem(self, name: object, cause: str) -> str:
        """A refusal's first sentence."""
        verdict = "is unlike the videos that the model was trained on" if self.domains else "cannot be read"
        return f"{name} {verdict}: {cause}."

    def perceived(
        self,
        detections: Detections,
        tracks: Int[np.ndarray, "N T"],
        name: str,
        source_frames: Int[np.ndarray, " T"],
        frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES,
    ) -> EncodedVideo:
        """The second half of `read`, for tracks that are at hand. Its boxes are in fractions of the picture."""
        self.encoder.check_count(len(tracks), name)
        observation, views, motion = self.encoder.observe_with_views(detections, tracks, frames)
        scene, size = self.encoder.scene(observation, name), detections.size
        if self.encoder.config.any_camera and len(tracks):
            pairs = zip(observation.cameras.tolist(), box_centers(np.asarray(observation.boxes)), strict=True)
            events = plausible_collisions(
                scene.events, np.array([Camera(*row).lift(path, CENTER_HEIGHT)[:, :2] for row, path in pairs])
            )
            scene = scene.replace(events=events, counterfactual=observed_counterfactual(events, len(scene.present)))
        return EncodedVideo(
            name,
            self.encoder.vocabulary,
            scene,
            range(len(tracks)),
            source_frames,
            steadied(np.asarray(observation.boxes), motion, size, inverse=True) / np.tile(size, 2),
            functools.partial(
                trajectories_of, detections, tracks, observation, self.stride, self.encoder.config.camera
            ),
            shots=[range(*shot) for shot in detections.shots.tolist()],
            views=views,
            camera_motion=motion / np.r_[1, 1, size],
        )

    def _refuse(self, name: str, cause: str | None, force: bool) -> str | None:
        if cause and not force:
            remedy = "Train the detector on videos like it." if self.domains else "Name its objects with --objects."
            raise InputError(f"{self.problem(name, cause)} {remedy} {_FORCE}")
        return cause and self.problem(name, cause)

    def _tracked(
        self, picture: Picture, proposals: Float[np.ndarray, "t D 5"] | None = None
    ) -> tuple[EncodedVideo, str | None, int]:
        """The video with as many tracks as a scene may hold, the `Evidence` against it, and the count of all."""
        detected = self.encoder.detect(picture, proposals)
        detections = detected.detections
        found = self.encoder.track(
            detections, self.encoder.attributes(detections, detected.frames), given=proposals is not None
        )
        totals = np.sum(detections.scores[found], axis=1, where=found != NO_DETECTION)
        encoded, judged = self._encoded(detected, found[np.sort(np.argsort(-totals, kind="stable")[: LIMITS.objects])])
        return encoded, judged and judged.cause, len(found)

    def _encoded(
        self, detected: DetectedVideo, tracks: Int[np.ndarray, "N T"]
    ) -> tuple[EncodedVideo, evidence.Evidence | None]:
        detections, picture, frames = detected
        encoded = self.perceived(detections, tracks, picture.name, detected.source_frames, frames)
        if self.domains or picture.edits.is_blank:
            return encoded.in_file(picture), None
        unknown = _unsure(encoded)
        visible = np.asarray(encoded.scene.visible)[: len(tracks), : tracks.shape[1]]
        boxes = np.asarray(encoded.boxes) * np.tile(detections.size, 2)
        judged = evidence.Evidence(
            evidence.unexplained_motion(picture.thumbnails, picture.edits.span.start, detections, boxes, visible),
            evidence.unstable_detections(tracks, detections, visible),
            evidence.unsure_objects(tracks, detections, unknown),
            max(view.upside_down for view in encoded.views),
        )
        rows, names = tracks[tracks != NO_DETECTION], encoded.vocabulary.attribute_names
        if _COLOR in names and len(rows) and evidence.is_colorless(detections.crops[rows[:: len(rows) // _CROPS + 1]]):
            unknown[:, names.index(_COLOR)] = True
        return encoded.without(unknown).in_file(picture), judged

    def _named(self, picture: Picture, names: Sequence[str]) -> EncodedVideo:
        """The learned attributes count only for what the model's own detector recognises."""
        from dcl_jax.encoding.named_objects import find_named_objects  # It adds half a second to every start.

        detected, tracks, chosen, recognised, colors = find_named_objects(self.encoder, picture, names)
        encoded, _ = self._encoded(detected, tracks)
        unknown = np.pad(_unsure(encoded) | ~recognised[:, None] | encoded.unknown, ((0, 0), (0, 1)))
        if _COLOR in (attributes := encoded.vocabulary.attribute_names):  # Real things have many colours that it lacks.
            told = np.array([item[_COLOR] for item in encoded.objects], object)
            unknown[:, attributes.index(_COLOR)] |= told != np.array(colors, object)
        logits = np.full((len(encoded.scene.present), len(names)), -CERTAIN, np.float32)
        logits[np.arange(len(tracks)), chosen] = CERTAIN
        scene = encoded.scene.replace(attributes=np.hstack([encoded.scene.attributes, logits]))
        vocabulary = named_vocabulary(encoded.vocabulary, names)
        return dataclasses.replace(encoded, scene=scene, vocabulary=vocabulary, names=names).without(unknown)


def _unsure(video: EncodedVideo) -> Bool[np.ndarray, "N A"]:
    """An attribute is told if its likeliest value is nearer to certainty than to chance."""
    logits, members = np.asarray(video.scene.attributes)[: len(video.object_ids), None], video.vocabulary.membership
    scores = np.where(members, logits, -np.inf)
    return 1 / np.exp(scores - scores.max(-1, keepdims=True)).sum(-1) < (1 + 1 / members.sum(1)) / 2
