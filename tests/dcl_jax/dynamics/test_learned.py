"""The network that reads a video's physics, its walls, and the tracks that it predicts."""

import dataclasses
import json
import operator

import jax
import numpy as np
import pytest

from dcl_jax.concepts.conversion import scene_of
from dcl_jax.dynamics.learned.simulation import read_physics
from dcl_jax.dynamics.learned.walls import Walls, rebound, wall_normals
from dcl_jax.dynamics.rigid.bodies import Physics
from dcl_jax.dynamics.rigid.measuring import measure
from dcl_jax.dynamics.rigid.route import RigidConfig
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.perception.camera import Camera
from dcl_jax.training.physics import PhysicsTask, clips_of
from dcl_jax.training.physics_worlds import generate_worlds, tracked
from dcl_visa.training import parallel

OVERHEAD = Camera(15.0, 88.0, 768.0, 640, 360)
SPHERE = {"color": "red", "material": "metal", "shape": "sphere"}
FUTURE = "What will happen next?"


def routed(model, route, params=None, **settings):
    config = dataclasses.replace(model.dynamics.config, route=route, **settings)
    return dataclasses.replace(model.dynamics, config=config, params=params or model.params)


def errors_of(model, paths, seen, **settings):
    """Each route's error in world units, a second after the first `seen` frames of these paths."""
    points = np.insert(paths, 2, 0.2, -1)
    pixels = OVERHEAD.project(points[:, :seen]) + np.random.default_rng(0).normal(0, 0.5, (len(paths), seen, 2))
    visible = np.ones((len(paths), seen), bool)
    bounds = [Event(EventKind.START, (), 0), Event(EventKind.END, (), seen - 1)]
    facts = Facts([SPHERE] * len(paths), visible, {"moving": visible, "stationary": ~visible}, bounds)
    scene = scene_of(facts, pixels / OVERHEAD.size, model.vocabulary)
    routes = (routed(model, name, **settings) for name in ("learned", "rigid"))
    rollouts = (route.rollout(scene, "", None, None, (), [OVERHEAD]) for route in routes)
    places = (OVERHEAD.lift(rollout.centers[0, seen + 24] * OVERHEAD.size, 0.2) for rollout in rollouts)
    return [np.linalg.norm(place - points[0, seen + 24]) for place in places]


def test_a_rebound_obeys_the_closed_form_and_spares_what_is_outside():
    walls = Walls(np.True_, wall_normals(np.float32(0)), np.array([1, 2, 3, 4.0]), 0.5, 0.25)
    state = np.array([[1.1, 0, 0.2, 0.4], [0, -4.2, 0.4, -0.4], [5, 0, 0.2, 0], [1.1, 0, -0.2, 0]], np.float32).T
    expected = np.array([[0.95, 0, -0.1, 0.3], [0, -3.9, 0.3, 0.2], *state.T[2:]]).T
    np.testing.assert_allclose(rebound(walls, state), expected, atol=1e-6)
    np.testing.assert_array_equal(rebound(walls._replace(stand=np.False_), state), state)


def test_the_untrained_network_predicts_what_the_rigid_bodies_do(model, world):
    heads = "excess", "body", "correction", "wall", "video", "kind"
    blank = {name: jax.tree.map(np.zeros_like, model.params["physics"][name]) for name in heads}
    scene = model.encode(min(world.rglob("annotation_*.json"))).scene
    learned, rigid = routed(model, "learned", {"physics": model.params["physics"] | blank}), routed(model, "rigid")
    np.testing.assert_allclose(learned(scene).counterfactual, rigid(scene).counterfactual, atol=0.02)


def test_the_drag_of_a_lone_ball_is_read_from_its_track(model):
    across = -4.5 + np.cumsum(0.25 * 0.97 ** np.arange(60))
    learned, rigid = errors_of(model, np.stack([0 * across, across], -1)[None], seen=30)
    assert learned < 0.7 * rigid


@pytest.mark.parametrize("drag", [0.0, 1e-5])
def test_a_prior_without_drag_is_followed(model, drag):
    across = -3 + 0.08 * np.arange(70)
    frictionless = RigidConfig(physics=Physics(linear_drag=drag, quadratic_drag=0.0))
    learned, _ = errors_of(model, np.stack([0 * across, across], -1)[None], seen=40, rigid=frictionless)
    assert learned < Physics().radius


def test_a_ball_rebounds_from_the_cushion_that_another_has_shown(model):
    travel = np.cumsum(0.17 * 0.995 ** np.arange(70))
    paths = [np.stack([np.full(70, x), 4.5 - abs(4.5 - start - travel)], -1) for x, start in ((-1, -2.8), (1, 1.5))]
    learned, rigid = errors_of(model, np.array(paths), seen=40)
    assert learned < 0.4 * rigid and rigid > 2


def test_ask_gives_the_predicted_tracks(model, world, run):
    path = min(world.rglob("video_*.mp4"))
    video = model.encode(path)
    objects = model.describe(video, tracks=True)["objects"]
    reply = json.loads(run("ask", path, FUTURE, "--tracks", "--json")[1])
    assert reply == model.ask(video, FUTURE, tracks=True) and "predicted" not in model.ask(video, FUTURE)
    assert [item["object_id"] for item in reply["predicted"]] == [item["id"] for item in objects]
    for seen, predicted in zip(objects, reply["predicted"], strict=True):
        if (last := seen["track"][-1])["frame_id"] == 127:
            assert predicted["track"][0]["frame_id"] == 128
            assert predicted["track"][0]["center"] == pytest.approx(last["center"], abs=12)
            box = np.clip(predicted["track"][0]["box"], 0, np.tile(video.source_size, 2))  # As a seen one is.
            assert box == pytest.approx(last["box"], abs=16)
    assert max(row["frame_id"] for item in reply["predicted"] for row in item["track"]) == 185

    question = "What will happen if the {color} {material} {shape} is removed?".format(**objects[0])
    without = model.ask(video, question, tracks=True)["predicted"]
    assert [item["object_id"] for item in without] == [item["id"] for item in objects[1:]]
    assert [item["track"][0]["frame_id"] for item in without] == [item["track"][0]["frame_id"] for item in objects[1:]]
    assert "predicted from frame 128" in run("ask", min(world.rglob("annotation_*.json")), FUTURE, "--tracks")[1]


def test_predicted_frames_are_the_input_s_own(model, world):
    video = model.encode(min(world.rglob("annotation_*.json")))
    faster = dataclasses.replace(video, source_frames=2 * video.source_frames)
    plain, doubled = (model.ask(each, FUTURE, tracks=True)["predicted"] for each in (video, faster))
    plain, doubled = (max((item["track"] for item in each), key=len) for each in (plain, doubled))
    assert [row["frame_id"] for row in doubled] == list(range(255, 371))
    assert doubled[-1]["center"] == plain[-1]["center"]


@pytest.mark.slow
def test_order_and_padding_change_no_belief(model):
    clips = (tracked(world, np.random.default_rng(0)) for world in generate_worlds(64, 0))
    sightings = next(
        seen for seen, *_ in clips if seen.collisions[:60].any() and seen.visible[:, :60].any(1).tolist() == [True] * 4
    )
    plain, other = (
        jax.jit(read_physics)(
            model.params["physics"], measure(sightings.part(order, slice(60)), 0.2, 0.7, *sizes), Physics()
        ).belief
        for order, sizes in ((np.arange(4), (4, 64)), (np.arange(4)[::-1], (7, 96)))
    )
    for name in ("laws.linear_drag", "laws.friction", "laws.sizes", "correction", "velocity_doubt"):
        field = operator.attrgetter(name)
        np.testing.assert_allclose(field(other)[..., 3::-1], field(plain), rtol=0.02, atol=1e-4)
    np.testing.assert_allclose(other.wall_gaps, plain.wall_gaps, atol=0.02)


@pytest.mark.slow
def test_training_has_lowered_the_loss_on_new_worlds_and_a_video_s_tracks_are_examples_too(model, world):
    task, rng = PhysicsTask(RigidConfig()), np.random.default_rng(0)
    (clip,) = clips_of(model.encode(min(world.rglob("video_*.mp4"))), task.config)
    batch = parallel.stack([task.example(record, rng) for record in [clip, *generate_worlds(64, seed=1)]])
    trained, keys = model.params["physics"], jax.random.split(jax.random.key(0), len(batch["counted"]))
    losses = jax.jit(task.losses)
    before, after = (losses(params, batch, keys)["loss"] for params in (jax.tree.map(np.zeros_like, trained), trained))
    assert batch["counted"][0].any() and after.mean() < 0.6 * before.mean()
