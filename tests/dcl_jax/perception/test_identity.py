"""Tracks under any camera: fast objects, overlays, and objects that leave and come back."""

import numpy as np
from perception_samples import SIZE, detections_of, path

from dcl_jax.perception.identity import with_returns_joined, without_overlays
from dcl_jax.perception.observation import observe
from dcl_jax.perception.tracking import NO_DETECTION, TrackingConfig, link

LEAVES, RETURNS = path((300, 150), (490, 150), range(30)), path((490, 200), (250, 200), range(60, 100))


def tracked(paths, looks, length=100):
    """`looks` says which of the paths are alike."""
    detections, owners = detections_of(paths, length)
    looks = np.array(looks)[owners]
    detections = detections._replace(
        crops=np.full_like(detections.crops, 70) * looks[:, None, None, None].astype(np.uint8)
    )
    attributes = np.eye(4, dtype=bool)[looks]
    tracks = without_overlays(link(detections, attributes, TrackingConfig(), SIZE, any_camera=True), detections)
    tracks = with_returns_joined(tracks, detections, attributes)
    return detections, tracks, [sorted(set(owners[track[track != NO_DETECTION]].tolist())) for track in tracks]


def test_a_ball_that_moves_twice_its_width_in_a_frame_keeps_its_track_past_its_twin():
    fast = path((20, 100), (460, 100), range(12), side=20)
    assert sorted(tracked([fast, path((240, 125), (240, 125), range(12), side=20)], [1, 1], 12)[2]) == [[0], [1]]


def test_an_object_that_comes_back_is_the_same_and_is_absent_meanwhile():
    detections, tracks, owners = tracked([LEAVES, RETURNS], [1, 1])
    assert owners == [[0, 1]]
    assert np.flatnonzero(~observe(detections, tracks, SIZE, 2, any_camera=True).visible[0]).tolist() == [
        *range(30, 60)
    ]


def test_it_is_not_if_it_looks_different_or_has_a_twin():
    assert tracked([LEAVES, RETURNS], [1, 2])[2] == [[0], [1]]
    assert len(tracked([LEAVES, RETURNS, path((90, 90), (90, 90), range(100))], [1, 1, 1])[1]) == 3


def test_a_ball_that_drops_out_of_sight_has_left_and_one_that_is_covered_at_rest_has_not():
    paths = [path((100, 100), (300, 100), range(40)), path((200, 250), (200, 250), range(40))]
    detections, tracks, owners = tracked(paths, [1, 2])
    visible = observe(detections, tracks, SIZE, 2, any_camera=True).visible
    assert dict(zip(map(min, owners), visible.sum(1).tolist(), strict=True)) == {0: 40, 1: 100}


def test_what_stays_put_on_the_screen_while_the_camera_moves_is_an_overlay():
    detections, _ = detections_of([path((60, 60), (60, 60), range(50)), path((200, 150), (170, 150), range(50))], 50)
    tracks = link(detections, None, TrackingConfig(), SIZE, any_camera=True)
    assert len(without_overlays(tracks, detections)) == 2
    panning = detections._replace(camera_motion=np.outer(np.linspace(0, 30, 50), [0, 0, 1, 0]))
    ((first, *_),) = without_overlays(tracks, panning)
    assert detections.boxes[first, 0] == 180
