"""The concept learner: from a video's tracks and pixels to a `Scene`."""

import dataclasses
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.camera import Camera
from dcl_jax.perception import features, kinematics
from dcl_jax.perception.backbones import Backbone
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.concepts import Allowance, Concepts
from dcl_jax.perception.events import event_slots, find_peaks_in_time
from dcl_jax.perception.observation import Observation
from dcl_jax.programs.scenes import observed_counterfactual
from dcl_jax.programs.tables import pair_slots
from dcl_jax.scene import CERTAIN, Scene
from dcl_jax.vocabulary import Vocabulary

NEAR = 2.0  # Only objects whose centres are within this many box widths can collide.
CLIP_FRAMES = 128  # The counts below are for each stretch of this many frames.
JOLTS, EVEN_SAMPLES, COLLISIONS = 6, 32, 2
JOLT_RADIUS, COLLISION_RADIUS = 3, 15  # Peaks nearer than this, in frames, are one.


@dataclasses.dataclass(frozen=True)
class ConceptConfig:
    backbone_width: int = 24
    object_width: int = 128
    concept_width: int = 64
    hidden: tuple[int, ...] = (64, 64)  # Layers between the temporal or pair features and their concept space.
    sampled_frames: int = 32  # K: the crops of a track that its visual feature averages.
    # "kinematic" reads velocities on the ground plane at each pair's jolts; "boxes" is appendix B's f^s and f^loc.
    motion_features: Literal["kinematic", "boxes"] = "kinematic"
    repeat_penalty: float = 3.0  # Taken from the logits of all but a pair's likeliest collision.
    frame_features: bool = False  # Appendix B's global context and union regions, from whole frames.


class ConceptLearner(nn.Module):
    config: ConceptConfig
    vocabulary: Vocabulary
    camera: Camera

    def setup(self) -> None:
        config = self.config
        self.backbone = Backbone(config.backbone_width)
        self.region = nn.Dense(config.object_width)
        self.frame_backbone = Backbone(config.backbone_width // 3 + 1)
        self.static = Concepts(tuple(self.vocabulary.membership.argmax(0).tolist()), config.concept_width)
        self.motion = Concepts((0,) * len(self.vocabulary.motions), config.concept_width, config.hidden)
        self.crossing = Concepts((0, 1), config.concept_width, config.hidden)
        self.collision = Concepts((0,), config.concept_width, config.hidden)
        self.allowance = Allowance(config.concept_width)

    def __call__(self, observation: Observation) -> tuple[Scene, Float[Array, "R C"]]:
        """Gives the scene, and the static concepts' scores on each crop alone."""
        maps = self._frame_maps(observation.thumbnails)
        present, count = observation.visible.any(1), len(observation.visible)
        owned = observation.owners == jnp.arange(count)[:, None]
        visual = self._visual(observation.crops, maps)
        average = owned / jnp.maximum(owned.sum(1, keepdims=True), 1) @ visual
        measured = kinematics.measure(observation, self.camera)
        if self.config.motion_features == "kinematic":
            temporal = kinematics.motion_features(observation, measured)
        else:
            temporal = features.sequence_features(observation, self.camera.size)
        events = event_slots(
            observation.length,
            *self._crossings(observation, temporal),
            pair_slots(count),
            *self._collisions(observation, measured, maps),
        )
        scene = Scene(
            present=present,
            attributes=self.static(average),
            centers=box_centers(observation.boxes) / self.camera.size,
            visible=observation.visible,
            motion=self.motion(temporal),
            events=events,
            counterfactual=observed_counterfactual(events, count),
        )
        return scene, self.static(visual)

    def foresee(
        self, observation: Observation, ages: Int[Array, "N T"]
    ) -> tuple[Float[Array, "P K"], Int[Array, "P K"]]:
        """Finds the collisions of a predicted scene, which has one crop for each object: their logits and frames."""
        maps = self._frame_maps(observation.thumbnails)
        # Pasted pixels are too coarse to teach what the attributes look like.
        looks = jax.lax.stop_gradient(jnp.tanh(self.static(self._visual(observation.crops, maps)) / 2))
        return self._collisions(observation, kinematics.measure(observation, self.camera), maps, (looks, ages))

    def classify(self, crops: Float[Array, "R H W 3"], thumbnails: Float[Array, "K h w 3"]) -> Float[Array, "R C"]:
        """Scores the static concepts on single detections, for eq. 3."""
        return self.static(self._visual(crops, self._frame_maps(thumbnails)))

    def _frame_maps(self, thumbnails: Float[Array, "K H W 3"]) -> Float[Array, "K h w F"] | None:
        return self.frame_backbone(thumbnails) if self.config.frame_features else None

    def _visual(self, crops: Float[Array, "R H W 3"], maps: Float[Array, "K h w F"] | None) -> Float[Array, "R F"]:
        regions = nn.standardize(self.region(self.backbone(crops).reshape(len(crops), -1)))
        if maps is None:
            return regions
        return jnp.concatenate([regions, jnp.tile(maps.mean((0, 1, 2)), (len(crops), 1))], -1)

    def _crossings(
        self, observation: Observation, temporal: Float[Array, "N T F"]
    ) -> tuple[Float[Array, "2 N"], Int[Array, "2 N"]]:
        """Scores whether each track's beginning is an entry, and whether its end is an exit."""
        first, last = kinematics.lifespans(observation)
        objects, ends = jnp.arange(len(first)), jnp.stack([first, last])
        frames_beyond = jnp.stack([first, observation.length - 1 - last])
        cues = jnp.concatenate([temporal[objects, ends], 2 * (frames_beyond[..., None] > np.array([0, 1, 3, 6]))], -1)
        logits = jnp.einsum("ene->en", self.crossing(cues))
        frames = jnp.stack([first, jnp.minimum(last + 1, observation.length - 1)])
        return jnp.where(observation.visible.any(1), logits, -CERTAIN), frames

    def _collisions(
        self,
        observation: Observation,
        measured: kinematics.Kinematics,
        maps: Float[Array, "K h w F"] | None,
        predicted: tuple[Float[Array, "N C"], Int[Array, "N T"]] | None = None,
    ) -> tuple[Float[Array, "P K"], Int[Array, "P K"]]:
        count, length = observation.visible.shape
        pairs, clips = pair_slots(count), -(-length // CLIP_FRAMES)
        near = observation.visible[pairs.T].all(0) & (kinematics.gaps(measured, pairs) < NEAR)
        every_frame = jnp.broadcast_to(jnp.arange(length), near.shape)
        orders = pairs, pairs[:, ::-1]
        if self.config.motion_features == "kinematic":
            jolts = jnp.where(near, jnp.arcsinh(kinematics.jolts(measured, pairs)), -CERTAIN)
            strengths, frames = find_peaks_in_time(jolts, every_frame, JOLTS * clips, JOLT_RADIUS)
            possible = strengths > -CERTAIN
            cues = [kinematics.pair_features(observation, measured, order, frames) for order in orders]
        else:
            frames, possible = (array[:, :: CLIP_FRAMES // EVEN_SAMPLES] for array in (every_frame, near))
            cues = [features.location_features(observation, self.camera.size, order, frames) for order in orders]
        if maps is not None:
            union = features.union_features(maps, observation, self.camera.size, pairs, frames)
            cues = [jnp.concatenate([union, own], -1) for own in cues]
        if predicted is not None:
            looks, ages = predicted
            cues = [
                self.allowance(own, looks[order], ages[order[:, None], frames[..., None]])
                for own, order in zip(cues, orders, strict=True)
            ]
        scores = jnp.where(possible, self.collision(jnp.stack(cues))[..., 0].mean(0), -CERTAIN)
        logits, frames = find_peaks_in_time(scores, frames, COLLISIONS * clips, COLLISION_RADIUS)
        return jnp.maximum(logits.at[:, 1:].add(-self.config.repeat_penalty), -CERTAIN), frames
