import dataclasses

import numpy as np
import pytest

from dcl_jax.perception.camera import Camera
from dcl_jax.perception.ground_plane import estimate_view
from dcl_jax.perception.scales import fitted_size, size_for_boxes


def balls_seen_by(camera, seed=0):
    """Five balls that each roll between two places in view, and their places on the floor."""
    rng = np.random.default_rng(seed)
    starts, ends = camera.lift(rng.uniform(0.15, 0.85, (2, 5, 2)) * camera.size, 0.2)
    points = np.linspace(starts, ends, 60, axis=1)
    centers, halves = camera.project(points), 0.2 * camera.focal_length / camera.depth(points)[..., None]
    halves = halves * np.hypot(1, (centers - camera.size / 2) / camera.focal_length)
    return np.dstack([centers - halves, centers + halves]) + rng.normal(0, 0.4, (5, 60, 4)), points


def view_of(boxes, size, known=None):
    return estimate_view(boxes, np.ones(boxes.shape[:2], bool), size, known or Camera())


@pytest.mark.parametrize("elevation", [25, 40, 60, 90])
@pytest.mark.parametrize(("width", "height", "distance"), [(512, 288, 9), (288, 512, 6), (480, 320, 12)])
def test_distances_on_the_floor_come_out_in_object_widths(elevation, width, height, distance):
    camera = Camera(distance, elevation, 1.2 * max(width, height), width, height)
    boxes, points = balls_seen_by(camera)
    view = view_of(boxes, camera.size)
    found = view.camera.lift((boxes[..., :2] + boxes[..., 2:]) / 2, 0.2)
    lengths = [np.linalg.norm(path[:, -1] - path[:, 0], axis=-1) for path in (found, points)]
    np.testing.assert_allclose(*lengths, rtol=0.12)
    assert view.upside_down < 2


def test_clevrers_camera_is_taken_where_it_fits_and_a_given_one_always():
    boxes, _ = balls_seen_by(Camera())
    assert view_of(boxes, Camera().size).camera == Camera()
    assert view_of(2 * boxes, 2 * Camera().size).camera == Camera(5, 30, 1050, 960, 640)
    given = dataclasses.replace(Camera(), distance=40, elevation_degrees=70)
    assert view_of(boxes, given.size, given).camera == given


def test_an_upside_down_picture_shows_in_the_widths():
    boxes, _ = balls_seen_by(Camera())
    assert view_of(np.tile(Camera().size, 2) - boxes[..., [2, 3, 0, 1]], Camera().size).upside_down > 10


@pytest.mark.parametrize("picture", [(1920, 1080), (1080, 1920), (500, 500), (160, 120), (480, 320)])
def test_a_picture_is_scaled_to_suit_its_objects_and_never_stretched(picture):
    base = fitted_size(picture, 480 * 320)
    for width in (10, 16, 30, 58, 130):
        size = size_for_boxes(base, np.array([width]))
        assert size[0] / size[1] == pytest.approx(picture[0] / picture[1], rel=0.04)
        assert 23 < width * size[0] / base[0] < 62
