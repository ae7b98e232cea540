"""A pair's collisions are all found, and each of them once."""

import jax
import numpy as np
import pytest
from perception_samples import detections_of

import dcl_jax
from dcl_jax.concepts.events import check_room, number_contacts, one_for_each_contact, same_collision, timing_loss
from dcl_jax.concepts.learner import collision_slots
from dcl_jax.dynamics.routes import MAX_CROWDED_FRAMES
from dcl_jax.evaluation.priors import with_clevrer_priors
from dcl_jax.facts import EventKind
from dcl_jax.programs.answer import padded_scene
from dcl_jax.scene import CERTAIN, LIMITS, Events, pair_slots, sizes_of
from dcl_visa.data_prep.worlds.clevrer import simulation
from dcl_visa.data_prep.worlds.clevrer.simulation import Body


def test_a_new_contact_needs_the_pair_to_part_and_return():
    rebounds = np.interp(np.arange(60), [0, 10, 14, 18, 38, 59], [1, 0.4, 0.7, 0.4, 0.4, 1.5])
    jitters = 0.4 + 0.05 * (-1) ** np.arange(60)
    glitch = 0.3 + 0.4 * (np.arange(60) == 30)
    contacts = number_contacts(np.stack([rebounds, jitters, glitch]))
    assert contacts[0, [0, 10, 13, 17, 38, 59]].tolist() == [0, 0, 0, 1, 1, 1] and not contacts[1:].any()


def test_a_contact_is_one_collision_unless_it_is_struck_hard_again():
    scores, frames = np.tile([3.0, 4.0, 1.0, 2.0, 2.0], (2, 1)), np.tile([10, 14, 40, 60, 64], (2, 1))
    contacts, sharp = np.tile([0, 0, 0, 1, 1], (2, 1)), np.array([[False] * 5, [True] * 5])
    kept = one_for_each_contact(scores, same_collision(frames, contacts, sharp)) > -CERTAIN
    assert [row[chosen].tolist() for row, chosen in zip(frames, kept, strict=True)] == [[14, 60], [14, 40, 60]]


def test_the_timing_loss_moves_each_collision_to_its_cue_and_leaves_other_pairs_alone():
    scores = np.array([[0, 3, 4, -CERTAIN], [-9, -8, -CERTAIN, -CERTAIN], [-CERTAIN] * 4], np.float32)
    contacts, cue = np.array([[0, 0, 1, 0]] * 3), np.array([[9, 0, 0, 99]] * 3, np.float32)
    slopes = jax.jit(jax.grad(timing_loss))(scores, contacts[:, None] == contacts[..., None], cue)
    np.testing.assert_allclose(slopes, [[-0.9, 0.9, 0, 0], [0] * 4, [0] * 4], atol=0.01)


def rattle(model, gap, mass, length, monkeypatch):
    """A ball between two heavy posts, as tracks with a detector's jitter. Gives them perceived, and the true hits."""
    monkeypatch.setattr(simulation, "CONTACT_FRAMES", 4)
    posts = [Body("red", "rubber", "cylinder", mass, 1.0, (0.3, side * gap)) for side in (-1, 1)]
    run = simulation.simulate([*posts, Body("blue", "metal", "sphere", 1.0, 1.0, (0.3, -0.2), (0.0, 4.0))])
    camera, points = model.config.perception.camera, simulation.centers(run.positions[:length])
    pixels = camera.project(points) + np.random.default_rng(0).normal(0, 0.3, (length, 3, 2))
    halves = simulation.RADIUS * camera.focal_length / camera.depth(points)[..., None]
    boxes = np.concatenate([pixels - halves, pixels + halves], -1)
    detections, owners = detections_of([dict(enumerate(track)) for track in boxes.swapaxes(0, 1)], length)
    tracks = np.stack([np.flatnonzero(owners == index) for index in range(3)])
    video = model.reader.perceived(detections, tracks, "rattle", np.arange(length))
    return video, [hit for hit in run.collisions if hit.frame < length]


@pytest.mark.parametrize(("gap", "mass", "length", "count"), [(1.1, 30, 75, 4), (0.75, 200, 67, 8)])
def test_every_hit_of_a_rattling_ball_is_found_once(model, monkeypatch, gap, mass, length, count):
    video, hits = rattle(model, gap, mass, length, monkeypatch)
    found = model.describe(video)["collisions"]
    assert [hit["object_ids"] for hit in found] == [[first, second] for _, first, second in hits]
    assert [hit["frame_id"] for hit in found] == pytest.approx([hit.frame for hit in hits], abs=2)
    assert model.ask(video, "How many collisions happen?")["answer"] == str(len(hits)) == str(count)
    assert sizes_of(padded_scene(video.scene, extended=False)).events == 80  # The executor's first size.


def test_clevrer_s_priors_hold_a_repeat_back(model, monkeypatch):
    video, hits = rattle(with_clevrer_priors(model)[0], 1.1, 30, 75, monkeypatch)
    assert 2 <= len(model.describe(video)["collisions"]) < len(hits)


def test_the_largest_scene_leaves_room_for_its_future():
    count = LIMITS.objects
    assert 2 + 2 * count + collision_slots(count, MAX_CROWDED_FRAMES) + len(pair_slots(count)) == LIMITS.events


def test_more_collisions_than_slots_are_refused():
    def events(*logits):
        return Events(np.full(2, EventKind.COLLISION), np.array([[0, 1]] * 2), np.array([5, 20]), np.array(logits))

    check_room(events(3.0, -1.0), "clip.mp4")
    with pytest.raises(dcl_jax.InputError, match=r"clip\.mp4 shows 2 collisions or more"):
        check_room(events(3.0, 1.0), "clip.mp4")
