"""The concept learner, and the detector and features that feed it."""

import functools

import jax
import numpy as np
import pytest
from learner_samples import IMPACT, VOCABULARY, batch_of, observation_of
from perception_samples import path

from dcl_jax.concepts.events import find_peaks_in_time
from dcl_jax.concepts.learner import ConceptConfig, ConceptLearner
from dcl_jax.facts import EventKind
from dcl_jax.perception import features, kinematics
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.detector import detection_losses, find_peaks
from dcl_jax.perception.observation import pad_observation
from dcl_jax.scene import CERTAIN
from dcl_jax.training.settings import Supervision
from dcl_jax.training.stage1_concepts import ConceptTask

DEFAULT = ConceptConfig(backbone_width=4, object_width=8, concept_width=8, hidden=(8,))
PAPER = ConceptConfig(4, 8, 8, hidden=(), sampled_frames=2, motion_features="boxes", frame_features=True)


def test_the_detector_loss_leads_to_the_labelled_boxes():
    labels = np.array([[10, 12, 50, 49, 1], [40, 30, 85, 78, 1], [0, 0, 0, 0, 0]], np.float32)
    gradient = jax.jit(jax.grad(lambda outputs: sum(detection_losses(*outputs, labels))))
    outputs = np.zeros((12, 12), np.float32), np.zeros((12, 12, 4), np.float32)
    for rate in 10 * 0.9 ** np.arange(80):
        outputs = tuple(value - rate * np.sign(slope) for value, slope in zip(outputs, gradient(outputs), strict=True))
    peaks = np.array(find_peaks(*outputs, 3))
    np.testing.assert_allclose(sorted(peaks[:2, :4].tolist()), labels[:2, :4], atol=0.1)
    assert peaks[1, 4] > 0.9 and peaks[2, 4] < 0.1


def test_peaks_in_time_are_apart():
    scores = np.array([[0, 3, 2, -1, -2, 1, -CERTAIN, -CERTAIN]], np.float32)
    peaks, frames = find_peaks_in_time(scores, np.arange(8)[None], count=3, radius=2)
    assert peaks.tolist() == [[3, 1, -CERTAIN]] and frames[0, :2].tolist() == [1, 5]


def test_the_sharpest_deceleration_is_at_the_impact():
    measured = kinematics.measure(jax.device_put(observation_of(IMPACT)), Camera())
    assert kinematics.approach_deceleration(measured, np.array([[0, 1]])).argmax() == 30
    assert jax.jit(lambda: kinematics.end_of_approach(measured, np.array([[0, 1]]), 60))().argmax() == 30


def test_unsigned_features_know_no_order_of_a_pair_and_see_no_move_at_a_video_s_ends():
    @jax.jit
    def both(observation):
        size, frames = Camera().size, np.array([[30], [30]])
        pair = features.unsigned_location_features(observation, size, np.array([[0, 1], [1, 0]]), frames)
        return pair, features.unsigned_sequence_features(observation, size)[..., -4 * (2 * features.TAU + 1) :]

    (pair, swapped), moves = jax.device_get(both(pad_observation(observation_of(IMPACT), 2, 64, 4)))
    np.testing.assert_allclose(pair, swapped, atol=1e-5)
    assert (moves[:, [0, 59]].max(-1) > 0.1).tolist() == [[True, False], [False, True]]


@pytest.mark.parametrize("config", [DEFAULT, pytest.param(PAPER, marks=pytest.mark.slow)], ids=["default", "paper"])
def test_padding_and_the_order_of_objects_change_nothing(config):
    learner = ConceptLearner(config, VOCABULARY, Camera())
    plain = observation_of(IMPACT, count=2 * config.frame_features)
    flipped = {name: getattr(plain, name)[::-1] for name in ("boxes", "visible", "imputed")}
    padded = pad_observation(plain.replace(**flipped, owners=1 - plain.owners), objects=5, frames=128, crops=9)
    (scene, _), params = jax.jit(learner.init_with_output)(jax.random.key(0), plain)
    other, _ = jax.jit(learner.apply)(params, padded)
    assert other.present.tolist() == [True, True, False, False, False]
    np.testing.assert_allclose(other.attributes[1::-1], scene.attributes, atol=1e-4)
    np.testing.assert_allclose(other.motion[1::-1, :60], scene.motion, atol=1e-3)

    def events(scene):
        real = np.asarray(scene.events.logits > -CERTAIN)
        return sorted(np.column_stack([scene.events.kinds, scene.events.frames, scene.events.logits])[real].tolist())

    assert any(kind == EventKind.COLLISION for kind, *_ in events(scene))
    np.testing.assert_allclose(events(other), events(scene), atol=1e-3)


@functools.cache
def gradient_function():
    task = ConceptTask(ConceptLearner(DEFAULT, VOCABULARY, Camera()), Supervision(answers_per_example=4), 3, 64)
    keys = jax.random.split(jax.random.key(0), 1)
    params = jax.jit(task.init)(keys[0], batch_of(task, IMPACT))
    return task, functools.partial(
        jax.jit(jax.grad(lambda p, batch: task.losses(p, batch, keys)["loss"].sum())), params
    )


@pytest.mark.slow
@pytest.mark.parametrize("paths", [[], IMPACT[:1], [IMPACT[0], path((400, 40), (400, 40), range(60))]])
def test_gradients_are_finite_with_no_object_one_object_and_no_collision(paths):
    task, gradient = gradient_function()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(batch_of(task, paths))))


@pytest.mark.slow
def test_answers_reach_every_concept_and_the_pixels():
    task, gradient = gradient_function()
    gradients = gradient(batch_of(task, IMPACT))
    assert all(abs(gradients[name]["embeddings"]).max() > 0 for name in ("static", "motion", "crossing", "collision"))
    assert abs(gradients["backbone"]["Conv_0"]["kernel"]).max() > 0
