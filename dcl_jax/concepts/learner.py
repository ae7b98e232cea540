"""The concept learner: from a video's tracks and pixels to a `Scene`, with eq. 9 for every kind of concept."""

import dataclasses
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dcl_jax.concepts.embeddings import ConceptEmbeddings, PredictionCorrection
from dcl_jax.concepts.events import (
    event_slots,
    find_peaks_in_time,
    number_contacts,
    one_for_each_contact,
    same_collision,
    timing_loss,
)
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.perception import features, kinematics, regions
from dcl_jax.perception.backbones import Backbone
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.observation import Observation, sampled_frames
from dcl_jax.perception.resnet import BLOCKS, ResNet
from dcl_jax.scene import CERTAIN, LIMITS, Scene, observed_counterfactual, pair_slots
from dcl_visa.errors import InputError

NEAR = 2.0  # Only objects whose centres are within this many box widths can collide.
CLIP_FRAMES = 128  # The counts below are for each pair, in each clip of this many frames.
PEAK_CANDIDATES, EVEN_CANDIDATES = 6, 32  # The frames scored for a collision, with "kinematic" or "boxes" features.
SHARP_CANDIDATES = 20  # Further peaks are scored too, up to this many in all, if they are sharp.
SHARP = 10.0  # A drop in closing speed, in `SPEED_UNIT`s, that occlusion seldom imitates.
CANDIDATE_RADIUS = 3  # Peaks nearer than this, in frames, are one.
# Cached features cannot be augmented. At full scale, f^u memorises which objects collide in the training videos.
FROZEN_UNION_SCALE = 0.02
CORRECTION = "allowance"  # The name under which stored models keep the weights of `PredictionCorrection`.


def collision_slots(objects: int, frames: int) -> int:
    """How many collisions a scene has room for. All pairs share the slots, so one pair may fill them."""
    pairs = len(pair_slots(objects))
    others = 2 + 2 * objects + pairs  # The start, the end, the entries and exits, and the predicted collisions.
    return min(max(2 * pairs, 32) * -(-frames // CLIP_FRAMES), LIMITS.events - others)


@dataclasses.dataclass(frozen=True)
class ConceptConfig:
    """The concept learner's sizes, and which features it reads."""

    backbone_width: int = 24  # The small CNN's first layer.
    object_width: int = 128  # The visual feature f^v.
    concept_width: int = 64  # Each concept space of eq. 9.
    hidden: tuple[int, ...] = (64, 64)  # Layers between the temporal or pair features and their concept space.
    sampled_frames: int = 32  # K: the crops of a track that its visual feature averages.
    # "kinematic" reads velocities on the ground plane. The others are appendix B's f^s and f^loc, from the boxes.
    # "boxes" keeps the sign of each difference, which tells up from down, but needs hidden layers to see a collision.
    motion_features: Literal["kinematic", "boxes", "unsigned_boxes"] = "kinematic"
    repeat_penalty: float = 0.0  # Taken from the logits of all but a pair's likeliest collision, if repeats are rare.
    frame_features: bool = False  # Appendix B's global context and union regions, from whole frames.
    # The "small" CNN reads each object's crops. A ResNet reads whole frames, from which the objects are pooled.
    # The frozen one is not trained: it is the model's part "backbone", and the learner reads only its features.
    backbone: Literal["small", "resnet18", "resnet34", "frozen_resnet18"] = "small"

    def __post_init__(self) -> None:
        if self.backbone != "small" and not self.frame_features:
            raise InputError(f"The backbone {self.backbone} reads whole frames. Set frame_features to True.")

    @property
    def trains_resnet(self) -> bool:
        return self.backbone in BLOCKS

    @property
    def is_frozen(self) -> bool:
        return self.backbone == "frozen_resnet18"

    @property
    def reads_pictures(self) -> bool:
        return self.frame_features and not self.is_frozen

    @property
    def picture_count(self) -> int:
        return self.sampled_frames * self.frame_features

    @property
    def picture_shrink(self) -> int:
        return 1 if self.trains_resnet else 4


class ConceptLearner(nn.Module):
    """Extracts appendix B's features from one video, and scores the vocabulary's concepts on them."""

    config: ConceptConfig
    vocabulary: Vocabulary
    camera: Camera

    def setup(self) -> None:
        config = self.config
        self.backbone = Backbone(config.backbone_width)
        self.region = nn.Dense(config.object_width)
        small = config.backbone_width // 3 + 1
        self.frame_backbone = ResNet(BLOCKS[config.backbone][:3]) if config.trains_resnet else Backbone(small)
        self.union = nn.Dense(config.object_width)
        self.static = ConceptEmbeddings.for_vocabulary(self.vocabulary.visual, config.concept_width)
        self.place = ConceptEmbeddings.for_vocabulary(
            Vocabulary(self.vocabulary.positions), config.concept_width, config.hidden
        )
        self.motion = ConceptEmbeddings((0,) * len(self.vocabulary.motions), config.concept_width, config.hidden)
        self.crossing = ConceptEmbeddings((0, 1), config.concept_width, config.hidden)
        self.collision = ConceptEmbeddings((0,), config.concept_width, config.hidden)
        self.correction = PredictionCorrection(config.concept_width, name=CORRECTION)

    def __call__(self, observation: Observation) -> tuple[Scene, Float[Array, "R C"]]:
        """Scores every concept on one video.

        Args:
            observation: The video's tracks and crops, padded or not.

        Returns:
            The scene as observed, with no prediction, and the visual attributes' logits on each crop alone.
        """
        maps = self._frame_maps(observation.pictures)
        present, count = observation.visible.any(1), len(observation.visible)
        crops_of = observation.owners == jnp.arange(count)[:, None]
        visual = self._sampled_visual(observation, maps)
        average = crops_of / jnp.maximum(crops_of.sum(1, keepdims=True), 1) @ visual
        measured, size = kinematics.measure(observation, self.camera), self._size(observation)
        if self.config.motion_features == "kinematic":
            temporal = kinematics.motion_features(observation, measured)
        elif self.config.motion_features == "boxes":
            temporal = features.sequence_features(observation, size)
        else:
            temporal = features.unsigned_sequence_features(observation, size)
        pairs, attributes = pair_slots(count), [self.static(average)]
        if self.vocabulary.positional:
            attributes.append(self.place(features.place_features(observation, size)))
        crossings = jnp.full((2, count), -CERTAIN), jnp.zeros((2, count), int)
        collisions = jnp.zeros((len(pairs), 0)), jnp.zeros((len(pairs), 0), int)
        if self.vocabulary.events:
            crossings, collisions = (
                self._crossings(observation, temporal),
                self._collisions(observation, measured, maps),
            )
        events = event_slots(
            observation.length, *crossings, pairs, *collisions, collision_slots(*observation.visible.shape)
        )
        scene = Scene(
            present=present,
            attributes=jnp.concatenate(attributes, -1),
            centers=box_centers(observation.boxes) / size,
            visible=observation.visible,
            motion=self.motion(temporal),
            events=events,
            counterfactual=observed_counterfactual(events, count),
        )
        return scene, self.static(visual)

    def predicted_collisions(
        self, observation: Observation, horizons: Int[Array, "N T"]
    ) -> tuple[Float[Array, "P K"], Int[Array, "P K"]]:
        """Finds the collisions of a predicted scene, which has one crop for each object: their logits and frames."""
        maps = self._frame_maps(observation.pictures)
        if self.config.trains_resnet:  # Its activations on all the rollouts' frames would fill 25 GB for one video.
            maps = jax.lax.stop_gradient(maps)
        # Pasted pixels are too coarse to teach what the attributes look like.
        attributes = jax.lax.stop_gradient(jnp.tanh(self.static(self._sampled_visual(observation, maps)) / 2))
        return self._collisions(observation, kinematics.measure(observation, self.camera), maps, (attributes, horizons))

    def classify(
        self, crops: Float[Array, "R H W 3"], boxes: Float[Array, "R 4"], picture: Float[Array, "1 h w 3"]
    ) -> Float[Array, "R C"]:
        """Scores the static concepts on single detections, for eq. 3. With frame features, all are in one picture."""
        return self.static(self._visual(crops, self._frame_maps(picture), jnp.zeros(len(crops), int), boxes))

    def classify_features(self, crop_features: Float[Array, "R F"]) -> Float[Array, "R C"]:
        """As `classify`, for a frozen backbone."""
        return self.static(self._frozen_visual(crop_features))

    def _size(self, observation: Observation) -> Any:
        """The width and height of the video's frames."""
        return observation.camera_fields(self.camera)[0, -2:]

    def _frame_maps(self, pictures: Float[Array, "K H W 3"]) -> Float[Array, "K h w F"] | None:
        return self.frame_backbone(pictures) if self.config.reads_pictures else None

    def _sampled_visual(self, observation: Observation, maps: Float[Array, "K h w F"] | None) -> Float[Array, "R F"]:
        if self.config.is_frozen:
            return self._frozen_visual(observation.crop_features)
        if maps is None:
            return self._visual(observation.crops, None, None, None)
        which = features.nearest_picture(observation.crop_frames, len(maps), observation.length)
        frames = jnp.asarray(sampled_frames(len(maps), observation.length))[which]
        return self._visual(observation.crops, maps, which, observation.boxes[observation.owners, frames])

    def _visual(self, crops: Float[Array, "R H W 3"], maps: Any, which: Any, boxes: Any) -> Float[Array, "R F"]:
        """Appendix B's f_k^n. With `maps`, each crop also has its box on the map `which`."""
        if self.config.trains_resnet:
            pooled = features.pool_regions(maps, which, boxes / np.tile(self.camera.size, 2))
        else:
            pooled = self.backbone(crops).reshape(len(crops), -1)
        visual = nn.standardize(self.region(pooled))
        return visual if maps is None else jnp.concatenate([visual, maps.mean((1, 2))[which]], -1)

    def _frozen_visual(self, crop_features: Float[Array, "R F"]) -> Float[Array, "R f"]:
        pooled, context = jnp.split(crop_features.astype(jnp.float32), [regions.CELLS * regions.WIDTH], -1)
        return jnp.concatenate([nn.standardize(self.region(pooled)), context], -1)

    def _union(
        self,
        observation: Observation,
        maps: Float[Array, "K h w F"] | None,
        pairs: Int[np.ndarray, "P 2"],
        frames: Int[Array, "P K"],
    ) -> Float[Array, "P K f"]:
        """Appendix B's f^u, in the sampled frame that is nearest to each of the `frames`."""
        count = self.config.sampled_frames if maps is None else len(maps)
        which = features.nearest_picture(frames, count, observation.length)
        if maps is None:
            low, high = pairs.T[..., None]
            pooled = jnp.asarray(observation.union_features)[high * (high - 1) // 2 + low, which].astype(jnp.float32)
            return FROZEN_UNION_SCALE * nn.standardize(self.union(pooled))
        if self.config.motion_features == "unsigned_boxes":  # Models of the other kinds have learned on boxes that lag.
            frames = jnp.asarray(sampled_frames(count, observation.length))[which]
        boxes = features.union_boxes(*observation.boxes[pairs.T[..., None], frames]) / np.tile(self.camera.size, 2)
        return nn.standardize(self.union(features.pool_regions(maps, which, boxes)))

    def _crossings(
        self, observation: Observation, temporal: Float[Array, "N T F"]
    ) -> tuple[Float[Array, "2 N"], Int[Array, "2 N"]]:
        """Scores whether each track's beginning is an entry, and whether its end is an exit."""
        first, last = kinematics.lifespans(observation)
        objects, ends = jnp.arange(len(first)), jnp.stack([first, last])
        shot_first, shot_last = observation.shots.T
        frames_beyond = jnp.stack([first - shot_first, shot_last - last])
        inputs = jnp.concatenate([temporal[objects, ends], 2 * (frames_beyond[..., None] > np.array([0, 1, 3, 6]))], -1)
        logits = jnp.einsum("ene->en", self.crossing(inputs))
        frames = jnp.stack([first, jnp.minimum(last + 1, shot_last)])
        return jnp.where(observation.visible.any(1), logits, -CERTAIN), frames

    def _collisions(
        self,
        observation: Observation,
        measured: kinematics.Kinematics,
        maps: Float[Array, "K h w F"] | None,
        predicted: tuple[Float[Array, "N C"], Int[Array, "N T"]] | None = None,
    ) -> tuple[Float[Array, "P K"], Int[Array, "P K"]]:
        """Scores candidate frames on f^c, in both orders of each pair, and keeps one for each collision."""
        count, length = observation.visible.shape
        pairs, clips = pair_slots(count), -(-length // CLIP_FRAMES)
        near = observation.visible[pairs.T].all(0) & (kinematics.gaps(measured, pairs) < NEAR)
        every_frame = jnp.broadcast_to(jnp.arange(length), near.shape)
        orders, braking = (pairs, pairs[:, ::-1]), kinematics.approach_deceleration(measured, pairs)
        if self.config.motion_features == "kinematic":
            strengths = jnp.where(near, jnp.arcsinh(braking), -CERTAIN)
            strengths, frames = find_peaks_in_time(strengths, every_frame, SHARP_CANDIDATES * clips, CANDIDATE_RADIUS)
            is_further = np.arange(SHARP_CANDIDATES * clips) >= PEAK_CANDIDATES * clips
            possible = strengths > np.where(is_further, np.arcsinh(SHARP), -CERTAIN)
            inputs = [kinematics.pair_features(observation, measured, order, frames) for order in orders]
        else:
            is_signed, step = self.config.motion_features == "boxes", CLIP_FRAMES // EVEN_CANDIDATES
            start = 0 if is_signed else min(step // 2, length - 1)  # The frames that a clip's pictures show.
            frames, possible = (array[:, start::step] for array in (every_frame, near))
            if not is_signed:  # Where the video's end cuts a window short, every approach looks like an impact.
                possible &= frames + features.TAU < observation.length
            locate = features.location_features if is_signed else features.unsigned_location_features
            inputs = [locate(observation, self._size(observation), order, frames) for order in orders]
        if self.config.frame_features:
            union = self._union(observation, maps, pairs, frames)
            inputs = [jnp.concatenate([union, part], -1) for part in inputs]
        # Only stage 4 trains the correction, so a model may have none.
        if predicted is not None and (self.is_initializing() or self.has_variable("params", CORRECTION)):
            attributes, horizons = predicted
            inputs = [
                self.correction(part, attributes[order], horizons[order[:, None], frames[..., None]])
                for part, order in zip(inputs, orders, strict=True)
            ]
        scores = jnp.where(possible, self.collision(jnp.stack(inputs))[..., 0].mean(0), -CERTAIN)
        one, other = measured.positions[pairs.T]
        contacts = number_contacts(jnp.linalg.norm(one - other, axis=-1))
        same = same_collision(frames, *(jnp.take_along_axis(part, frames, 1) for part in (contacts, braking > SHARP)))
        if self.is_mutable_collection("intermediates"):  # Only training asks for it.
            cue = jnp.take_along_axis(kinematics.end_of_approach(measured, pairs, observation.length), frames, 1)
            self.sow("intermediates", "timing_loss", timing_loss(scores, same, cue))
        logits = one_for_each_contact(scores, same)
        is_repeat = jnp.arange(logits.shape[1]) != logits.argmax(1, keepdims=True)
        return jnp.maximum(logits - self.config.repeat_penalty * is_repeat, -CERTAIN), frames
