"""The losses on events hold for a pair that collides more than once, in slots of any order."""

import types

import jax
import numpy as np
import pytest
from learner_samples import IMPACT, VOCABULARY, observation_of

from dcl_jax.concepts.arrays import make_scene
from dcl_jax.facts import EventKind
from dcl_jax.perception.boxes import box_centers
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import Events
from dcl_jax.training.new_concepts import Teacher
from dcl_jax.training.oracle import label_loss, padded_labels, track_labels

OBSERVATION = observation_of(IMPACT)


def scene_with(logits_by_frame):
    frames, logits = map(np.array, zip(*logits_by_frame.items(), strict=True))
    events = Events(np.full(2, EventKind.COLLISION), np.array([[0, 1]] * 2), frames, logits)
    centers, motion = box_centers(OBSERVATION.boxes) / Camera().size, np.zeros((2, 60, len(VOCABULARY.motions)))
    attributes = np.zeros((2, len(VOCABULARY.concepts)))
    return jax.device_get(make_scene(VOCABULARY, attributes, centers=centers, motion=motion, events=events))


def test_the_oracle_labels_each_of_a_pair_s_collisions():
    labels = padded_labels(track_labels(OBSERVATION, scene_with({10: 9.0, 40: 9.0}), Camera().size), 2, 64)
    both, wrong = (label_loss(scene_with({11: 9.0, frame: 9.0}), labels, VOCABULARY) for frame in (42, 25))
    assert both < 0.01 and wrong > 4


def test_the_teacher_s_events_are_matched_whatever_their_slots():
    learner = types.SimpleNamespace(vocabulary=VOCABULARY, apply=lambda *_: [scene_with({10: 3.0, 40: -3.0})])
    same, other = (
        Teacher(learner, {}).loss(scene_with(logits), OBSERVATION, VOCABULARY)
        for logits in ({40: -3.0, 10: 3.0}, {40: 3.0, 10: -3.0})
    )
    assert same == pytest.approx(0, abs=1e-6) and other > 1
