"""The settings between a video and its scene."""

import dataclasses
from typing import Annotated

from pydantic import Field

from dcl_jax.concepts.learner import ConceptConfig
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.tracking import TrackingConfig
from dcl_visa.errors import InputError

MAX_FRAMES = 15_000
MAX_WHOLE_FRAMES = 2048  # Of a video that is held in memory whole: in training, and for frame features.


@dataclasses.dataclass(frozen=True)
class PerceptionConfig:
    """All the settings between a video and its scene."""

    fps: float = 25.0  # Videos are resampled to it.
    camera: Camera = dataclasses.field(default_factory=Camera)
    # Scales each video to suit its objects, and estimates its camera. Without it, all videos are taken for `camera`'s.
    any_camera: bool = False
    detector_width: int = 32
    detector_levels: Annotated[int, Field(ge=2, le=3)] = 2  # Each is half as fine as the one before.
    tracking: TrackingConfig = dataclasses.field(default_factory=TrackingConfig)
    concepts: ConceptConfig = dataclasses.field(default_factory=ConceptConfig)

    def __post_init__(self) -> None:
        if self.any_camera and self.concepts.frame_features:
            raise InputError("Frame features need frames of one size. Set any_camera or frame_features to False.")

    @property
    def max_seconds(self) -> float:
        return self.max_training_seconds if self.concepts.frame_features else MAX_FRAMES / self.fps

    @property
    def max_training_seconds(self) -> float:
        return MAX_WHOLE_FRAMES / self.fps

    @property
    def sizing(self) -> tuple[float, Camera, bool]:
        """All that decides which frames a video gives, and at what size."""
        return self.fps, self.camera, self.any_camera

    def with_detector_of(self, base: "PerceptionConfig") -> "PerceptionConfig":
        """For a model that takes over another's detector, and with it each of its settings that was not changed."""
        names = ["detector_width", "detector_levels", *["any_camera"] * (not self.concepts.frame_features)]
        default = PerceptionConfig()
        return dataclasses.replace(
            self, **{name: getattr(base, name) for name in names if getattr(self, name) == getattr(default, name)}
        )
