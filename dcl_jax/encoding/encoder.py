"""Runs the trained networks from a video file to its `Scene`.

    open -> scaled -> detect -> attributes -> track -> observe -> scene

Training calls the steps one at a time, and caches what each makes.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from dcl_jax.concepts.learner import CLIP_FRAMES, ConceptLearner
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.given_boxes import GivenBoxes
from dcl_jax.data.picture import Picture, open_picture, to_picture
from dcl_jax.encoding.settings import PerceptionConfig
from dcl_jax.encoding.stitching import needs_stitching, stitched_scene
from dcl_jax.perception import scales
from dcl_jax.perception.boxes import box_sizes
from dcl_jax.perception.camera_motion import Motion, background_motion, corrected, steadied
from dcl_jax.perception.detections import (
    CROP_SIZE,
    MIN_SCORE,
    Detections,
    collect_detections,
    concatenate_detections,
    shrink,
)
from dcl_jax.perception.detector import SHRINK, Detector, find_peaks
from dcl_jax.perception.domain import appearance
from dcl_jax.perception.ground_plane import View, estimate_view
from dcl_jax.perception.identity import with_returns_joined, without_overlays
from dcl_jax.perception.observation import NO_FRAMES, Observation, observe, pad_observation, sampled_frames
from dcl_jax.perception.regions import FrozenBackbone, cut_from, init_backbone, with_blank_features
from dcl_jax.perception.tracking import NO_DETECTION, link
from dcl_jax.scene import LIMITS, Scene
from dcl_visa.errors import InputError
from dcl_visa.io.cache import Computed, ahead
from dcl_visa.io.files import PathLike
from dcl_visa.io.spool import Spool
from dcl_visa.io.video import FOLDER_FPS, Video
from dcl_visa.training.inference import BatchRunner
from dcl_visa.training.task import Params

Proposer = Callable[[Int[np.ndarray, " t"], UInt8[np.ndarray, "t H W 3"]], Float[np.ndarray, "t D 5"]]
_MIN_SLOTS = 8
_MAX_PROPOSALS = 40  # In one frame.
_CROP_BATCH, _CROP_BATCH_IN_FRAME = 64, 8
_CHUNK_FRAMES = 32  # A video is decoded in chunks, so that it is never in memory whole.
_SAMPLE_STRIDE = 16  # Frames between those that give a video's appearance.
_MIN_SAMPLES, _MAX_SAMPLES = 4, 128
_FRAME_BATCH = 4
_DETAIL = 1.2  # A file that is this many times wider than its picture is read has more to show.


class DetectedVideo(NamedTuple):
    detections: Detections
    picture: Picture  # At the size at which it was read.
    frames: UInt8[np.ndarray, "T H W 3"]  # Kept only for a model with frame features.

    @property
    def source_frames(self) -> Int[np.ndarray, " T"]:
        """The file's number for each of the model's frames."""
        return self.picture.source_frames[self.picture.edits.span]


@dataclasses.dataclass(frozen=True)
class VideoEncoder:
    """A model's detector, tracker and concept learner, on the host's devices.

    Attributes:
        config: Their settings.
        vocabulary: The concepts that the weights were trained on.
        params: The weights, under "detector", "concepts" and any frozen "backbone". A step needs only those it uses.
    """

    config: PerceptionConfig
    vocabulary: Vocabulary
    params: Params

    @property
    def detector(self) -> Detector:
        return Detector(self.config.detector_width, self.config.detector_levels)

    @property
    def learner(self) -> ConceptLearner:
        return ConceptLearner(self.config.concepts, self.vocabulary, self.config.camera)

    @functools.cached_property
    def backbone(self) -> FrozenBackbone:
        return FrozenBackbone(self.params["backbone"], self.config.concepts.sampled_frames, self.config.camera.size)

    def open(self, source: PathLike | Picture, folder_fps: float = FOLDER_FPS) -> Picture:
        """Finds a video's bars, fades and cuts. Every later step sees the picture alone, from its first frame."""
        if isinstance(source, Picture):
            return source
        config, size = self.config, (self.config.camera.width, self.config.camera.height)
        return open_picture(
            source,
            fps=config.fps,
            size=size,
            max_seconds=config.max_seconds,
            folder_fps=folder_fps,
            keeps_shape=config.any_camera,
        )

    def scaled(self, picture: Picture, proposals: Float[np.ndarray, "t D 5"] | None = None) -> Picture:
        """The picture at the size that suits its objects: those of the proposals, or else the detector's."""
        if not self.config.any_camera:
            return picture
        if proposals is not None:
            boxes = self.in_pixels(proposals, picture)
            size = scales.size_for_boxes(picture.size, box_sizes(boxes[boxes[..., 4] >= MIN_SCORE, :4])[:, 0])
        else:
            has_detail = picture.extent[0] > _DETAIL * picture.size[0]
            size = scales.search_size(
                picture.size, lambda size: self.propose(picture.clear_stills(_FRAME_BATCH, size)), has_detail
            )
        return dataclasses.replace(picture, size=size)

    def read(self, source: PathLike, folder_fps: float = FOLDER_FPS) -> Video:
        """Decodes a video's whole picture at the model's rate and size."""
        return self.open(source, folder_fps).read()

    def detect(
        self,
        source: PathLike | Picture,
        proposals: Float[np.ndarray, "t D 5"] | None = None,
        folder_fps: float = FOLDER_FPS,
    ) -> DetectedVideo:
        """Decodes a video and finds its detections.

        Args:
            source: A video file, a folder of frames, or what `open` made of either.
            proposals: Boxes to use in the detector's place, for each of the file's frames. Their corners are fractions
                of the image, and the fifth number is a score.
            folder_fps: The frame rate, if `source` is a folder.

        Returns:
            The detections, and what later steps need to know of the video.
        """
        picture = self.scaled(self.open(source, folder_fps), proposals)
        if proposals is None:
            return self.detect_with(picture, lambda _, frames: self.propose(frames))
        given = self.in_pixels(proposals, picture)
        return self.detect_with(picture, lambda numbers, _: given[numbers])

    def detect_with(self, picture: Picture, propose: Proposer) -> DetectedVideo:
        """As `detect`. `propose` takes each chunk's frame numbers, counted from the picture's first, and its frames."""
        edits, span = picture.edits, picture.edits.span
        found, kept, crops = [], [], Spool(CROP_SIZE, CROP_SIZE, 3)
        chunks = ahead(picture.chunks(_CHUNK_FRAMES))
        for numbers, video, proposals in ahead(
            (at, part, propose(at - span.start, part.frames)) for at, part in chunks
        ):
            boxes = proposals * edits.shown[numbers, None, None]
            crops.extend((chunk := collect_detections(video.frames, boxes)).crops)
            found.append(chunk._replace(crops=NO_FRAMES))
            kept += [video.frames] * self.config.concepts.frame_features
        detections = concatenate_detections(found, crops.finished())
        detections = detections._replace(
            times=edits.times[span][detections.frames] - span.start,
            transitions=edits.shots.ravel()[1:-1].reshape(-1, 2) - span.start,
        )
        if self.config.any_camera:
            detections = detections._replace(
                camera_motion=background_motion(picture.thumbnails, span.start, detections)
            )
        return DetectedVideo(detections, picture, np.concatenate(kept or [NO_FRAMES]))

    def appearance(self, source: PathLike | Picture, folder_fps: float = FOLDER_FPS) -> Float[np.ndarray, " F"]:
        """What a `Domain` judges. It runs the detector on few frames."""
        picture = self.open(source, folder_fps)
        length = len(picture.edits.span)
        frames = picture.samples(max(min(_SAMPLE_STRIDE, -(-length // _MIN_SAMPLES)), length // _MAX_SAMPLES))
        return appearance(frames, collect_detections(frames, self.propose(frames)), picture.aspect)

    def in_pixels(self, proposals: Float[np.ndarray, "t D 5"], picture: Picture) -> Float[np.ndarray, "T D 5"]:
        """Brings a file's proposals to the picture's frames and the model's pixels. Hidden frames get none."""
        span = picture.edits.span
        if len(proposals) <= picture.source_frames[span[-1]]:
            raise InputError(f"{picture.name} has more frames than its {len(proposals)} of proposals. Complete them.")
        shown, labelled = picture.source_frames[span], np.flatnonzero(proposals[..., 4].any(1))
        # Where only some frames are labelled, those that resampling skips stand in for the nearest that it keeps.
        numbers, skipped = shown.copy(), np.setdiff1d(labelled[(shown[0] < labelled) & (labelled < shown[-1])], shown)
        nearest = np.searchsorted((shown[1:] + shown[:-1]) / 2, skipped)
        numbers[nearest] = np.where(np.isin(shown[nearest], labelled), shown[nearest], skipped)
        rows = proposals[numbers]
        boxes = to_picture(rows[..., :4], picture.regions[span]) * np.tile(picture.size, 2)
        return np.dstack([boxes, rows[..., 4]]) * picture.edits.shown[span, None, None]

    def pictures(self, frames: UInt8[np.ndarray, "T H W 3"]) -> UInt8[np.ndarray, "K h w 3"]:
        """The sampled frames that a model with frame features reads."""
        concepts = self.config.concepts
        sampled = frames[sampled_frames(concepts.picture_count, len(frames))]
        return np.stack([shrink(frame, concepts.picture_shrink) for frame in sampled]) if len(sampled) else NO_FRAMES

    def attributes(
        self, detections: Detections, frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES
    ) -> Bool[np.ndarray, "D C"]:
        """Each detection's best value of each visual attribute, for eq. 3. Only frame features read `frames`."""
        concepts, rows = self.config.concepts, np.arange(len(detections.frames))
        if not len(rows):
            return np.zeros((0, len(self.vocabulary.visual.concepts)), bool)
        if concepts.is_frozen:
            draw = cut_from(frames, concepts.sampled_frames)
            features = self.backbone.crop_features(detections.crops, detections.frames, len(frames), draw)
            batches = features[np.resize(rows, (-(-len(rows) // _CROP_BATCH), _CROP_BATCH))]
            return np.concatenate(self._classifier([(batch,) for batch in batches]))[: len(rows)]
        size = _CROP_BATCH_IN_FRAME if concepts.frame_features else _CROP_BATCH
        runs = np.split(rows, np.flatnonzero(np.diff(detections.frames * concepts.frame_features)) + 1)
        groups = [run[start : start + size] for run in runs for start in range(0, len(run), size)]

        def pixels(index: int) -> tuple[np.ndarray, ...]:
            picks, picture = np.resize(groups[index], size), NO_FRAMES
            if concepts.frame_features:
                picture = shrink(frames[detections.frames[picks[0]]], concepts.picture_shrink)[None]
            return detections.crops[picks], detections.boxes[picks], picture

        found = self._classifier(Computed(pixels, len(groups)))
        return np.concatenate([batch[: len(group)] for batch, group in zip(found, groups, strict=True)])

    def track(
        self,
        detections: Detections,
        attributes: Bool[np.ndarray, "D C"] | None,
        returns: bool = True,
        given: bool = False,
    ) -> Int[np.ndarray, "N T"]:
        """Each track's detection in each frame: by eq. 2 with `attributes`, and else by eq. 1.

        With `returns` and any camera, an object that leaves and comes back has one track. Boxes that were `given`
        are not doubted.
        """
        any_camera = self.config.any_camera
        tracks = link(detections, attributes, self.config.tracking, detections.size, any_camera)
        if any_camera and not given:
            tracks = without_overlays(tracks, detections)
        return (
            with_returns_joined(tracks, detections, attributes)
            if any_camera and returns and attributes is not None
            else tracks
        )

    def given_tracks(
        self, detections: Detections, given: GivenBoxes, picture: Picture
    ) -> tuple[Int[np.ndarray, "N T"], list[int]]:
        """In place of `track`, for detections that came from boxes with ids. Gives those of the tracks that show."""
        boxes = self.in_pixels(given.proposals, picture)[detections.frames]
        tracks = np.full((len(given.ids), detections.length), NO_DETECTION)
        corners = boxes[..., :4].clip(0, np.tile(picture.size, 2))
        for row, matches in enumerate((abs(corners - detections.boxes[:, None]).max(-1) < 1e-2) & (boxes[..., 4] > 0)):
            tracks[matches, detections.frames[row]] = row
        shots = np.array([(tracks[:, start:stop] != NO_DETECTION).any(1) for start, stop in detections.shots]).sum(0)
        if shots.max() > 1:
            raise InputError(
                f"The track {given.ids[shots.argmax()]} spans a cut in {picture.name}. Give each shot its own ids."
            )
        return tracks[shots > 0], [given.ids[track] for track in np.flatnonzero(shots)]

    def check_count(self, count: int, name: str) -> None:
        """Raises if the video has more objects than a scene may hold."""
        if count > LIMITS.objects:
            raise InputError(
                f"{name} shows {count} objects, over the limit of {LIMITS.objects}. Use a simpler video, or if it "
                "has cuts, its shots one by one."
            )

    def observe(
        self, detections: Detections, tracks: Int[np.ndarray, "N T"], frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES
    ) -> Observation:
        """The concept learner's input. Only frame features read `frames`."""
        return self.observe_with_views(detections, tracks, frames)[0]

    def observe_with_views(
        self, detections: Detections, tracks: Int[np.ndarray, "N T"], frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES
    ) -> tuple[Observation, list[View], Motion]:
        """Also gives each shot's camera, and the camera's motion, which has been taken out of the boxes."""
        config, size, shots = self.config, detections.size, detections.shots
        observation: Any = observe(detections, tracks, size, config.concepts.sampled_frames, config.any_camera)
        if not config.any_camera:
            if len(frames) and config.concepts.is_frozen:
                observation = self.backbone.with_features(observation, cut_from(frames, config.concepts.sampled_frames))
            elif len(frames):
                observation = observation.replace(pictures=self.pictures(frames))
            return observation, [View(config.camera, -np.inf)] * len(shots), detections.camera_motion
        clear = observation.visible & ~observation.imputed.any(-1)
        motion = corrected(detections.camera_motion, observation.boxes, clear, size)
        boxes, wide = (
            steadied(observation.boxes, motion, size),
            observation.visible & ~observation.imputed[..., ::2].any(-1),
        )
        views = [estimate_view(boxes[:, start:stop], wide[:, start:stop], size, config.camera) for start, stop in shots]
        cameras = np.array([dataclasses.astuple(view.camera) for view in views], np.float32)
        cameras = cameras[np.searchsorted(shots[:, 0], observation.shots[:, 0])]
        return observation.replace(boxes=boxes, cameras=cameras), views, motion

    def scene(self, observation: Observation, name: str = "The video") -> Scene:
        """A scene of NumPy arrays, which may be padded."""
        return (
            stitched_scene(observation, self._scene, name) if needs_stitching(observation) else self._scene(observation)
        )

    def _scene(self, observation: Observation) -> Scene:
        """Sizes go in powers of two, which bounds the number of compilations."""
        count, length = observation.visible.shape
        objects, frames = (
            max(least, 1 << (size - 1).bit_length()) for size, least in ((count, _MIN_SLOTS), (length, CLIP_FRAMES))
        )
        crops = objects * self.config.concepts.sampled_frames
        return self._scenes([pad_observation(observation, objects, frames, crops)])[0]

    def parameter_shapes(self) -> Params:
        """What `params` must look like, found without computing any weight."""
        frames = np.zeros((1, self.config.camera.height, self.config.camera.width, 3), np.uint8)
        detections = collect_detections(frames, np.zeros((1, 1, 5)))
        observation = pad_observation(self.observe(detections, np.zeros((0, 1), int)), 2, CLIP_FRAMES, 2)
        observation = with_blank_features(observation, self.config.concepts.sampled_frames)
        observation = jax.device_put(observation.replace(pictures=self.pictures(frames)))

        def call_every_layer(learner: ConceptLearner) -> None:
            learner(observation)
            if self.vocabulary.events:
                learner.predicted_collisions(observation, observation.visible * 1)

        def init(key: Array) -> Params:
            detector = self.detector.init(key, frames[:, :CROP_SIZE, :CROP_SIZE])
            return {
                "detector": detector["params"],
                "concepts": self.learner.init(key, method=call_every_layer)["params"],
                **({"backbone": init_backbone(key)} if self.config.concepts.is_frozen else {}),
            }

        return jax.eval_shape(init, jax.random.key(0))

    def propose(self, frames: UInt8[np.ndarray, "T H W 3"]) -> Float[np.ndarray, "T D 5"]:
        """The detector's boxes and scores."""
        return np.stack(self._proposer([shrink(frame, SHRINK) for frame in frames]))

    @functools.cached_property
    def _proposer(self) -> BatchRunner:
        def propose(params: Params, images: UInt8[Array, "B H W 3"]) -> Float[Array, "B D 5"]:
            logits, boxes = cast(tuple[Array, Array], self.detector.apply({"params": params}, images))
            return jax.vmap(find_peaks, (0, 0, None))(logits, boxes, min(_MAX_PROPOSALS, logits[0].size))

        return BatchRunner(propose, self.params["detector"], batch_size=_FRAME_BATCH)

    @functools.cached_property
    def _classifier(self) -> BatchRunner:
        method = "classify_features" if self.config.concepts.is_frozen else "classify"

        def quantize(params: Params, pixels: Any) -> Bool[Array, "R C"]:
            logits = cast(Array, self.learner.apply({"params": params}, *pixels, method=method))
            best = jnp.where(self.vocabulary.visual.membership, logits[:, None], -jnp.inf).argmax(-1)
            return jax.nn.one_hot(best, logits.shape[-1]).any(1)

        return BatchRunner(jax.vmap(quantize, (None, 0)), self.params["concepts"], batch_size=1)

    @functools.cached_property
    def _scenes(self) -> BatchRunner:
        def perceive(params: Params, observation: Observation) -> Scene:
            return cast(Scene, self.learner.apply({"params": params}, observation)[0])

        return BatchRunner(jax.vmap(perceive, (None, 0)), self.params["concepts"], batch_size=1)
