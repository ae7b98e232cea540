"""Runs the trained networks from a video file to its `Scene`.

    open -> detect -> attributes -> track -> observe -> scene

It stands above both `perception` and `concepts`, since the two take turns: eq. 3 links detections by the attributes
that the concept learner gives them. Training calls the steps one at a time, and caches what each makes.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from dcl_jax.concepts.learner import CLIP_FRAMES, ConceptConfig, ConceptLearner
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.given_boxes import GivenBoxes
from dcl_jax.data.picture import Picture, open_picture, to_picture
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.detections import CROP_SIZE, Detections, collect_detections, concatenate_detections, shrink
from dcl_jax.perception.detector import SHRINK, Detector, find_peaks
from dcl_jax.perception.domain import appearance
from dcl_jax.perception.observation import NO_FRAMES, Observation, observe, pad_observation, sampled_frames
from dcl_jax.perception.tracking import NO_DETECTION, TrackingConfig, link
from dcl_jax.scene import LIMITS, Scene
from dcl_visa.errors import InputError
from dcl_visa.io.cache import Computed
from dcl_visa.io.files import PathLike
from dcl_visa.io.video import FOLDER_FPS, Video
from dcl_visa.training.inference import BatchRunner
from dcl_visa.training.task import Params

MAX_FRAMES = 2048
_MIN_SLOTS = 8
_MAX_PROPOSALS = 40  # In one frame.
_CROP_BATCH, _CROP_BATCH_IN_FRAME = 64, 8
_CHUNK_FRAMES = 32  # A video is decoded in chunks, so that it is never in memory whole.
_SAMPLE_STRIDE = 16  # Frames between those that give a video's appearance.
_MIN_SAMPLES = 4


@dataclasses.dataclass(frozen=True)
class PerceptionConfig:
    """All the settings between a video and its scene."""

    fps: float = 25.0  # Videos are resampled to it.
    camera: Camera = dataclasses.field(default_factory=Camera)  # Videos are stretched to its size.
    detector_width: int = 32
    tracking: TrackingConfig = dataclasses.field(default_factory=TrackingConfig)
    concepts: ConceptConfig = dataclasses.field(default_factory=ConceptConfig)

    @property
    def max_seconds(self) -> float:
        return MAX_FRAMES / self.fps


class DetectedVideo(NamedTuple):
    detections: Detections
    source_frames: Int[np.ndarray, " T"]  # The file's number for each of the model's frames.
    frames: UInt8[np.ndarray, "T H W 3"]  # Kept only for a model with frame features.


@dataclasses.dataclass(frozen=True)
class VideoEncoder:
    """A model's detector, tracker and concept learner, on the host's devices.

    Attributes:
        config: Their settings.
        vocabulary: The concepts that the weights were trained on.
        params: The weights, under "detector" and "concepts". A step needs only those that it uses.
    """

    config: PerceptionConfig
    vocabulary: Vocabulary
    params: Params

    @property
    def detector(self) -> Detector:
        return Detector(self.config.detector_width)

    @property
    def learner(self) -> ConceptLearner:
        return ConceptLearner(self.config.concepts, self.vocabulary, self.config.camera)

    def open(self, source: PathLike | Picture, folder_fps: float = FOLDER_FPS) -> Picture:
        """Finds a video's bars, fades and cuts. Every later step sees the picture alone, from its first frame."""
        if isinstance(source, Picture):
            return source
        config, size = self.config, (self.config.camera.width, self.config.camera.height)
        return open_picture(source, fps=config.fps, size=size, max_seconds=config.max_seconds, folder_fps=folder_fps)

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
        picture = self.open(source, folder_fps)
        edits, span = picture.edits, picture.edits.span
        given = None if proposals is None else self.in_pixels(proposals, picture)
        found, kept = [], []
        for numbers, video in picture.chunks(_CHUNK_FRAMES):
            boxes = self._propose(video.frames) if given is None else given[numbers - span.start]
            found.append(collect_detections(video.frames, boxes * edits.shown[numbers, None, None]))
            kept += [video.frames] * self.config.concepts.frame_features
        detections = concatenate_detections(found)
        detections = detections._replace(
            times=edits.times[span][detections.frames] - span.start,
            transitions=edits.shots.ravel()[1:-1].reshape(-1, 2) - span.start,
        )
        return DetectedVideo(detections, picture.source_frames[span], np.concatenate(kept or [NO_FRAMES]))

    def appearance(self, source: PathLike | Picture, folder_fps: float = FOLDER_FPS) -> Float[np.ndarray, " F"]:
        """What a `Domain` judges. It runs the detector on few frames, and reads only a long video's start."""
        picture = self.open(source, folder_fps)
        frames = picture.samples(min(_SAMPLE_STRIDE, -(-len(picture.edits.span) // _MIN_SAMPLES)))
        return appearance(frames, collect_detections(frames, self._propose(frames)), picture.aspect)

    def in_pixels(self, proposals: Float[np.ndarray, "t D 5"], picture: Picture) -> Float[np.ndarray, "T D 5"]:
        """Brings a file's proposals to the picture's frames and the model's pixels. Hidden frames get none."""
        span = picture.edits.span
        if len(proposals) <= picture.source_frames[span[-1]]:
            raise InputError(f"{picture.name} has more frames than its {len(proposals)} of proposals. Complete them.")
        rows = proposals[picture.source_frames[span]]
        boxes = to_picture(rows[..., :4], picture.regions[span]) * np.tile(self.config.camera.size, 2)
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

    def track(self, detections: Detections, attributes: Bool[np.ndarray, "D C"] | None) -> Int[np.ndarray, "N T"]:
        """Each track's detection in each frame: by eq. 2 with `attributes`, and else by eq. 1."""
        return link(detections, attributes, self.config.tracking, self.config.camera.size)

    def given_tracks(
        self, detections: Detections, given: GivenBoxes, picture: Picture
    ) -> tuple[Int[np.ndarray, "N T"], list[int]]:
        """In place of `track`, for detections that came from boxes with ids. Gives those of the tracks that show."""
        boxes = self.in_pixels(given.proposals, picture)[detections.frames]
        tracks = np.full((len(given.ids), detections.length), NO_DETECTION)
        corners = boxes[..., :4].clip(0, np.tile(self.config.camera.size, 2))
        for row, matches in enumerate((abs(corners - detections.boxes[:, None]).max(-1) < 1e-2) & (boxes[..., 4] > 0)):
            tracks[matches, detections.frames[row]] = row
        shots = np.array([(tracks[:, start:stop] != NO_DETECTION).any(1) for start, stop in detections.shots]).sum(0)
        if shots.max() > 1:
            raise InputError(
                f"The track {given.ids[shots.argmax()]} spans a cut in {picture.name}. Give each shot its own ids."
            )
        return tracks[shots > 0], [given.ids[track] for track in np.flatnonzero(shots)]

    def check_count(self, tracks: Int[np.ndarray, "N T"], name: str) -> None:
        """Raises if the video has more objects than a scene may hold."""
        if (count := len(tracks)) > LIMITS.objects:
            raise InputError(
                f"{name} shows {count} objects, over the limit of {LIMITS.objects}. Use a simpler video, or if it "
                "has cuts, its shots one by one."
            )

    def observe(
        self, detections: Detections, tracks: Int[np.ndarray, "N T"], frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES
    ) -> Observation:
        """The concept learner's input. Only frame features read `frames`."""
        observation = observe(detections, tracks, self.config.camera.size, self.config.concepts.sampled_frames)
        return observation.replace(pictures=self.pictures(frames)) if len(frames) else observation

    def scene(self, observation: Observation) -> Scene:
        """A padded scene of NumPy arrays. Sizes go in powers of two, which bounds the number of compilations."""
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
        observation = pad_observation(self.observe(detections, np.zeros((0, 1), int), frames), 2, CLIP_FRAMES, 2)
        observation = jax.device_put(observation)

        def call_every_layer(learner: ConceptLearner) -> None:
            learner(observation)
            if self.vocabulary.events:
                learner.predicted_collisions(observation, observation.visible * 1)

        def init(key: Array) -> Params:
            detector = self.detector.init(key, frames[:, :CROP_SIZE, :CROP_SIZE])
            return {
                "detector": detector["params"],
                "concepts": self.learner.init(key, method=call_every_layer)["params"],
            }

        return jax.eval_shape(init, jax.random.key(0))

    def _propose(self, frames: UInt8[np.ndarray, "T H W 3"]) -> Float[np.ndarray, "T D 5"]:
        return np.stack(self._proposer([shrink(frame, SHRINK) for frame in frames]))

    @functools.cached_property
    def _proposer(self) -> BatchRunner:
        def propose(params: Params, images: UInt8[Array, "B H W 3"]) -> Float[Array, "B D 5"]:
            logits, boxes = cast(tuple[Array, Array], self.detector.apply({"params": params}, images))
            return jax.vmap(find_peaks, (0, 0, None))(logits, boxes, _MAX_PROPOSALS)

        return BatchRunner(propose, self.params["detector"], batch_size=8)

    @functools.cached_property
    def _classifier(self) -> BatchRunner:
        def quantize(params: Params, pixels: Any) -> Bool[Array, "R C"]:
            logits = cast(Array, self.learner.apply({"params": params}, *pixels, method="classify"))
            best = jnp.where(self.vocabulary.visual.membership, logits[:, None], -jnp.inf).argmax(-1)
            return jax.nn.one_hot(best, logits.shape[-1]).any(1)

        return BatchRunner(jax.vmap(quantize, (None, 0)), self.params["concepts"], batch_size=1)

    @functools.cached_property
    def _scenes(self) -> BatchRunner:
        def perceive(params: Params, observation: Observation) -> Scene:
            return cast(Scene, self.learner.apply({"params": params}, observation)[0])

        return BatchRunner(jax.vmap(perceive, (None, 0)), self.params["concepts"], batch_size=1)
