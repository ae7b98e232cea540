"""Runs the trained parts of perception in turn: frames, detections, tracks, scene."""

import dataclasses
import functools
import logging
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from dcl_jax.camera import Camera
from dcl_jax.model import CLIP_FRAMES, ConceptConfig, ConceptLearner
from dcl_jax.perception.detections import CROP_SIZE, Detections, Proposer, collect_detections
from dcl_jax.perception.detector import Detector
from dcl_jax.perception.observation import Observation, observe, pad_observation
from dcl_jax.perception.tracking import TrackingConfig, link
from dcl_jax.programs.scenes import LIMITS
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.errors import InputError
from dcl_visa.evaluation import BatchRunner
from dcl_visa.files import PathLike
from dcl_visa.task import Params
from dcl_visa.video import Video, read_video

MAX_FRAMES = 2048
_LOG = logging.getLogger(__name__)
_MIN_SLOTS = 8
_CROPS_AT_ONCE = 64


@dataclasses.dataclass(frozen=True)
class PerceptionConfig:
    fps: float = 25.0
    camera: Camera = dataclasses.field(default_factory=Camera)  # Videos are stretched to its size.
    detector_width: int = 32
    tracking: TrackingConfig = dataclasses.field(default_factory=TrackingConfig)
    concepts: ConceptConfig = dataclasses.field(default_factory=ConceptConfig)


@dataclasses.dataclass(frozen=True)
class Perceiver:
    """`params` has the keys "detector" and "concepts". A step needs only the weights that it uses."""

    config: PerceptionConfig
    vocabulary: Vocabulary
    params: Params

    @property
    def detector(self) -> Detector:
        return Detector(self.config.detector_width)

    @property
    def learner(self) -> ConceptLearner:
        return ConceptLearner(self.config.concepts, self.vocabulary, self.config.camera)

    def read(self, source: PathLike | bytes) -> Video:
        camera = self.config.camera
        video = read_video(source, fps=self.config.fps, size=(camera.width, camera.height), max_frames=MAX_FRAMES)
        width, height = video.source_size
        if not 0.9 < width * camera.height / (height * camera.width) < 1.1:
            _LOG.warning("A %dx%d video is stretched to %dx%d, so shapes may be misread.", width, height, *camera.size)
        return video

    def in_pixels(self, proposals: Float[np.ndarray, "t D 5"], video: Video, name: str) -> Float[np.ndarray, "T D 5"]:
        """Brings a file's proposals to the model's frames and pixels."""
        if len(proposals) <= video.source_frames[-1]:
            raise InputError(f"{name} has no proposals for some or all of its frames. Add its proposal_*.json file.")
        return proposals[video.source_frames] * np.r_[self.config.camera.size, self.config.camera.size, 1]

    def detect(
        self, frames: UInt8[np.ndarray, "T H W 3"], given: Float[np.ndarray, "T D 5"] | None = None
    ) -> Detections:
        concepts = self.config.concepts
        proposals = self._proposer(frames) if given is None else given
        return collect_detections(frames, proposals, concepts.sampled_frames * concepts.frame_features)

    def attributes(self, detections: Detections) -> Bool[np.ndarray, "D C"]:
        """Each detection's likeliest value of every attribute."""
        count = len(detections.crops)
        groups = np.resize(
            detections.crops, (max(1, -(-count // _CROPS_AT_ONCE)), _CROPS_AT_ONCE, *detections.crops.shape[1:])
        )
        return np.concatenate(self._classifier([(crops, detections.thumbnails) for crops in groups]))[:count]

    def track(self, detections: Detections, refined: bool = True) -> Int[np.ndarray, "N T"]:
        attributes = self.attributes(detections) if refined else None
        return link(detections, attributes, self.config.tracking, self.config.camera.size)

    def observe(self, detections: Detections, tracks: Int[np.ndarray, "N T"], name: str) -> Observation:
        if (count := len(tracks)) > LIMITS.objects:
            raise InputError(f"{name} shows {count} objects, over the limit of {LIMITS.objects}. Use a simpler video.")
        return observe(detections, tracks, self.config.camera.size, self.config.concepts.sampled_frames)

    def scene(self, observation: Observation) -> Scene:
        """A padded scene of NumPy arrays. Sizes go in powers of two, which bounds the number of compilations."""
        count, length = observation.visible.shape
        objects, frames = (
            max(least, 1 << (size - 1).bit_length()) for size, least in ((count, _MIN_SLOTS), (length, CLIP_FRAMES))
        )
        crops = objects * self.config.concepts.sampled_frames
        return self._scenes([pad_observation(observation, objects, frames, crops)])[0]

    def parameter_shapes(self) -> Params:
        frames = np.zeros((1, self.config.camera.height, self.config.camera.width, 3), np.uint8)
        detections = self.detect(frames, np.zeros((1, 1, 5)))
        observation = pad_observation(self.observe(detections, np.zeros((0, 1), int), ""), 2, CLIP_FRAMES, 2)
        observation = jax.device_put(observation)

        def read_both(learner: ConceptLearner) -> Any:
            return learner(observation), learner.foresee(observation, observation.visible.astype(int))

        def draw(key: Array) -> Params:
            detector = self.detector.init(key, frames[:, :CROP_SIZE, :CROP_SIZE])
            return {"detector": detector["params"], "concepts": self.learner.init(key, method=read_both)["params"]}

        return jax.eval_shape(draw, jax.random.key(0))

    @functools.cached_property
    def _proposer(self) -> Proposer:
        return Proposer(self.detector, self.params["detector"])

    @functools.cached_property
    def _classifier(self) -> BatchRunner:
        def quantize(params: Params, pixels: Any) -> Bool[Array, "R C"]:
            logits = cast(Array, self.learner.apply({"params": params}, *pixels, method="classify"))
            best = within_attribute(logits[:, None], self.vocabulary.membership).argmax(-1)
            return jax.nn.one_hot(best, logits.shape[-1]).any(1)

        return BatchRunner(jax.vmap(quantize, (None, 0)), self.params["concepts"], batch_size=1)

    @functools.cached_property
    def _scenes(self) -> BatchRunner:
        def perceive(params: Params, observation: Observation) -> Scene:
            return cast(Scene, self.learner.apply({"params": params}, observation)[0])

        return BatchRunner(jax.vmap(perceive, (None, 0)), self.params["concepts"], batch_size=1)
