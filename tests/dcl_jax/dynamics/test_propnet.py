"""PropNet's equations, its coordinates, the clips that it learns from, and pasting."""

import functools

import jax
import numpy as np
import pytest

from dcl_jax.dynamics.propnet import pasting
from dcl_jax.dynamics.propnet.network import PropNet, PropNetConfig, init_propnet, initial_history
from dcl_jax.dynamics.propnet.trajectories import Coordinates, Trajectories, states_at
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import pair_slots
from dcl_jax.training.settings import DynamicsTraining
from dcl_jax.training.stage3_dynamics import DynamicsTask
from dcl_visa.training.parallel import stack

GROUND, IMAGE = PropNetConfig(width=8), PropNetConfig(width=8, coordinates="image", reach=100.0)


def random_weights(config, patches=True):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda key: init_propnet(config, key, patches), jax.random.key(0))
    return jax.tree.map(lambda leaf: rng.normal(0, leaf.shape[0] ** -0.5, leaf.shape).astype(np.float32), shapes)


def crowd(count):
    rng = np.random.default_rng(1)
    boxes = rng.uniform(0.5, 2, (count, 1, 4)) + rng.normal(0, 0.2, (count, 3, 4))
    return boxes.astype(np.float32), rng.integers(0, 255, (count, 3, 24, 24, 3), np.uint8)


@jax.jit
def advance(boxes, patches, linked):
    network = PropNet(GROUND).bind({"params": random_weights(GROUND)})
    return network.step(initial_history(network, boxes, patches), linked)


def test_a_step_is_equations_4_to_6():
    params, boxes = random_weights(IMAGE, patches=False), crowd(3)[0]

    def f(name, *parts):
        values = np.concatenate([np.ravel(part) for part in parts])
        for index, layer in enumerate(params[name].values()):
            values = (np.maximum(values, 0) if index else values) @ layer["kernel"] + layer["bias"]
        return values

    moves, others = np.diff(boxes[..., :2], axis=1), [[j for j in range(3) if j != i] for i in range(3)]
    objects = [
        f("object_encoder", 0.2 * b[-1, :2], 3 * m, 3 * (b[:, 2:].mean(0) - 1.15))
        for b, m in zip(boxes, moves, strict=True)
    ]
    hidden = np.zeros((3, 8))
    for _ in range(2):
        pushes, updated = [], []
        for i in range(3):
            offsets = [boxes[j] - boxes[i] for j in others[i]]
            relations = [f("relation_encoder", d[-1, :2], 3 * np.diff(d[:, :2], axis=0), d[-1, 2:]) for d in offsets]
            incoming = [
                f("relation_propagator", r, hidden[j], hidden[i]) for r, j in zip(relations, others[i], strict=True)
            ]
            pushes.append(sum(f("push", effect) for effect in incoming))
            updated.append(f("object_propagator", objects[i], sum(incoming), 3 * pushes[i], hidden[i]))
        hidden = updated
    changes = 0.1 * np.array([f("box_predictor", *inputs) for inputs in zip(objects, hidden, strict=True)])
    changes[:, :2] += moves[:, -1] + 0.3 * np.array(pushes)
    result, patches = jax.jit(PropNet(IMAGE).apply)({"params": params}, boxes)
    np.testing.assert_allclose(result[:, 0], boxes[:, -1] + changes, atol=1e-4)
    assert patches is None


@pytest.mark.parametrize("count", [1, 3])
def test_with_its_defaults_and_untrained_it_keeps_the_velocity(count):
    boxes = crowd(count)[0]
    (future, _), _ = jax.jit(functools.partial(PropNet().init_with_output, steps=4))(jax.random.key(0), boxes)
    velocities = (boxes[:, -1:] - boxes[:, -2:-1]) * [1, 1, 0, 0]
    np.testing.assert_allclose(future, boxes[:, -1:] + np.arange(1, 5)[:, None] * velocities, atol=1e-5)


def test_a_batch_of_rollouts_equals_single_steps_and_has_gradients():
    (boxes, patches), params = crowd(4), random_weights(GROUND)
    initial = jax.eval_shape(PropNet(GROUND).init, jax.random.key(0), boxes, patches)["params"]
    assert jax.tree.map(np.shape, initial) == jax.tree.map(np.shape, params)

    def loss(params, boxes, present):
        future = PropNet(GROUND).apply({"params": params}, boxes, patches, present, steps=2)
        return future[0][0].sum() + future[1][0].mean(), future

    batched = jax.jit(jax.vmap(jax.grad(loss, (0, 1), has_aux=True), (None, None, 0)))
    (weights, inputs), (future, pixels) = batched(params, boxes, np.arange(4) < np.array([[4], [3]]))
    for row, linked in enumerate([np.ones(6, bool), pair_slots(4)[:, 1] < 3]):
        first = advance(boxes, patches, linked)
        np.testing.assert_array_equal(first.boxes[:, :-1], boxes[:, 1:])
        second = jax.jit(PropNet(GROUND).bind({"params": params}).step)(first, linked)
        np.testing.assert_allclose(future[row], second.boxes[:, -2:], atol=1e-3)
        np.testing.assert_allclose(pixels[row, :, 1], 127.5 * (second.patch + 1), atol=0.05)
    assert all(np.isfinite(leaf).all() and leaf.any() for leaf in jax.tree.leaves(weights))
    assert inputs[0, 3].any() and not inputs[1, 3].any()


def test_order_and_unlinked_objects_change_nothing_but_neighbours_and_patches_do():
    boxes, patches = crowd(4)
    linked, order = pair_slots(4)[:, 1] < 3, np.array([2, 0, 1, 3])
    expected = advance(boxes, patches, linked)
    moved = boxes[order] + np.float32([0, 0, 0, 0.3])[:, None, None]
    for result, wanted in zip(advance(moved, patches[order], linked), expected, strict=True):
        np.testing.assert_allclose(result[:3], wanted[order[:3]], atol=1e-4)
    for changed in (advance(boxes, patches, linked | True), advance(boxes, 255 - patches, linked)):
        assert abs(changed.boxes - expected.boxes)[:3].max() > 1e-3


def test_turning_the_ground_turns_the_prediction():
    (boxes, patches), linked = crowd(4), np.ones(6, bool)
    turn = np.eye(4, dtype=np.float32)
    turn[:2, :2] = [[0.6, -0.8], [0.8, 0.6]]
    expected = advance(boxes, patches, linked).boxes @ turn
    np.testing.assert_allclose(advance(boxes @ turn, patches, linked).boxes, expected, atol=1e-3)


@pytest.mark.parametrize("ground", [True, False])
def test_a_straight_track_is_recovered_and_extended_out_of_view(ground):
    coordinates, frames = Coordinates(Camera(), ground), np.arange(-10, 50)
    states = np.array([-1, -2, 1, 1.2]) + frames[:, None] * [0.02, 0.08, 0, 0]
    visible = (frames[10:] >= 5) & (frames[10:] < 40)
    boxes = coordinates.boxes(states[10:]) * visible[:, None]
    trajectories = Trajectories(boxes[None], visible[None], np.zeros((1, 50, 4), bool), None)
    np.testing.assert_allclose(states_at(trajectories, coordinates, frames)[0], states, atol=2e-3)


@pytest.mark.parametrize(("objects", "frames"), [(0, 1), (1, 7), (5, 128)])
def test_untrained_propnet_has_no_loss_at_constant_velocity_and_clips_keep_to_the_video(objects, frames):
    rng = np.random.default_rng(0)
    states = rng.normal(0, 3, (objects, 1, 4)) + np.arange(frames)[:, None] * rng.normal(0, 0.05, (objects, 1, 4))
    states[..., 2:] = 1
    record = {
        "states": states.astype(np.float32),
        "visible": np.ones((objects, frames), bool),
        "shots": np.tile([0, frames - 1], (objects, 1)),
        "patches": np.zeros((objects, -(-frames // 5), 24, 24, 3), np.uint8),
    }
    batch = stack([TASK.example(record, rng)])
    assert batch["counted"][..., 3:].any() == (frames == 128)
    assert box_loss(batch) < 1e-7
    batch["boxes"][..., 3:, 0] += 1
    assert (box_loss(batch) > 1e-3) == (frames == 128)


TASK = DynamicsTask(PropNet(GROUND), DynamicsTraining(steps=2), patches=False)


@jax.jit
def box_loss(batch):
    return TASK.losses(TASK.init(jax.random.key(0), batch), batch, None)["boxes"][0]


def test_the_nearer_patch_covers_the_farther_and_a_window_is_part_of_the_frame():
    patches = np.random.default_rng(0).uniform(-1, 1, (3, 24, 24, 3)).astype(np.float32)
    halves = 12 / 1.1 * np.array([-1, -1, 1, 1])  # So that each patch is pasted at its own size.
    boxes = np.array([[32, 30, 32, 30], [22, 20, 22, 20], [50, 30, 50, 30]]) + halves
    scene = patches, boxes, np.array([True, True, False]), np.float32([0.1, 0.2, 0.3])
    frame = pasting.paste(*scene, np.array([0, 0, 72, 48]), (48, 72))
    expected = np.tile(scene[3], (48, 72, 1))
    expected[8:32, 10:34] = patches[1]
    expected[18:42, 20:44] = patches[0]
    np.testing.assert_allclose(frame, expected, atol=1e-4)
    np.testing.assert_allclose(
        pasting.paste(*scene, np.array([15, 5, 45, 25]), (20, 30)), frame[5:25, 15:45], atol=1e-4
    )
