"""The frozen backbone's features, from a video's frames and from pasted ones."""

import jax
import numpy as np
import pytest
from learner_samples import IMPACT, VOCABULARY, observation_of
from perception_samples import SIZE, path

from dcl_jax.concepts.learner import ConceptConfig, ConceptLearner
from dcl_jax.dynamics.propnet.rollouts import PredictedScenes
from dcl_jax.perception import regions
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.observation import pad_observation, sampled_frames

COUNT = 5  # The middle one of the sampled frames shows the impact.
PATHS = [path((30, 40), (30, 40), range(60)), *IMPACT]


class MeanColor(regions.FrozenBackbone):
    """In the ResNet's place, each region's map holds its mean brightness."""

    def _maps(self, pixels):
        return np.ones((regions.CELLS, regions.WIDTH)) * np.reshape([part.mean() for part in pixels], (-1, 1, 1))


def filmed(observation):
    """Each frame's floor is as bright as its number, and objects are 100 brighter."""
    frames = np.arange(60, dtype=np.uint8)[:, None, None, None] + np.zeros((320, 480, 3), np.uint8)
    for track in observation.boxes.round().astype(int):
        for frame, (left, top, right, bottom) in zip(frames, track, strict=True):
            frame[top:bottom, left:right] += 100
    return regions.cut_from(frames, COUNT)


def test_a_close_pair_s_union_is_read_in_the_frame_of_its_boxes_and_a_crop_gets_its_context():
    observation = observation_of(PATHS)
    read = MeanColor({}, COUNT, SIZE).with_features(observation, filmed(observation))
    assert np.argwhere(read.union_features[..., 0]).tolist() == [[2, 2]]
    assert read.union_features[2, 2, 0] == pytest.approx(130, abs=4)
    shown = sampled_frames(COUNT, 60)[observation.crop_frames // 12]
    np.testing.assert_allclose(read.crop_features[:, -1] - shown, 3, atol=1)


@pytest.mark.parametrize("paths", [[], PATHS[:1]])
def test_a_video_without_a_pair_has_features_of_the_same_widths(paths):
    observation = observation_of(paths)
    read = MeanColor({}, COUNT, SIZE).with_features(observation, filmed(observation))
    blank = regions.with_blank_features(observation, COUNT)
    assert jax.tree.map(np.shape, read) == jax.tree.map(np.shape, blank)


def test_a_rollout_s_unions_show_its_pasted_patches():
    runs = jax.tree.map(lambda part: np.stack([part] * 2), observation_of(PATHS))
    runs.visible[0, 1] = False
    patches, floor = np.full((2, COUNT, 3, 24, 24, 3), 200, np.uint8), np.zeros((2, 3), np.uint8)
    read = PredictedScenes(runs, 0 * runs.visible, patches, floor).with_features(MeanColor({}, COUNT, SIZE))
    unions = read.observations.union_features[..., 0]
    assert np.argwhere(unions).tolist() == [[1, 2, 2]] and unions.max() == 200 and not read.patches.size


@pytest.mark.slow
def test_the_learner_reads_each_pair_s_own_union_whatever_the_padding():
    config = ConceptConfig(4, 8, 8, (), COUNT, "unsigned_boxes", frame_features=True, backbone="frozen_resnet18")
    learner, key, observation = ConceptLearner(config, VOCABULARY, Camera()), jax.random.key(0), observation_of(PATHS)
    rng = np.random.default_rng(0)
    weights = jax.tree.map(
        lambda leaf: rng.normal(0, 0.1, leaf.shape).astype(np.float32), jax.eval_shape(regions.init_backbone, key)
    )
    read = regions.FrozenBackbone(weights, COUNT, SIZE).with_features(observation, filmed(observation))
    padded, run = pad_observation(read, objects=5, frames=64, crops=9), jax.jit(learner.init_with_output)

    def logits(unions):
        (scene, _), variables = run(key, padded.replace(union_features=unions))
        assert not {"backbone", "frame_backbone"} & set(variables["params"])
        return np.asarray(scene.events.logits)

    others = np.where(np.arange(10)[:, None, None] == 2, padded.union_features, np.float16(1))
    assert np.array_equal(logits(others), logits(padded.union_features))
    assert not np.array_equal(logits(0 * others), logits(others))
