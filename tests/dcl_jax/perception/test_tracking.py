"""Linking detections into tracks, and restoring their boxes."""

import numpy as np
import pytest
from perception_samples import SIZE, detections_of, path

from dcl_jax.evaluation.perception import match_tracks, track_accuracies
from dcl_jax.perception.boxes import box_centers, box_iou
from dcl_jax.perception.observation import observe
from dcl_jax.perception.tracking import NO_DETECTION, TrackingConfig, link

CONFIGS = [TrackingConfig(), TrackingConfig(linking="greedy"), TrackingConfig(kalman=True)]


def owners_by_track(paths, length, config=CONFIGS[0], refined=False):
    detections, owners = detections_of(paths, length)
    attributes = np.eye(len(paths), dtype=bool)[owners] if refined else None
    tracks = link(detections, attributes, config, SIZE)
    return sorted(sorted(set(owners[track[track != NO_DETECTION]])) for track in tracks)


def test_iou():
    assert box_iou(np.array([0.0, 0, 4, 4]), np.array([2.0, 2, 6, 6])) == pytest.approx(4 / 28)
    assert box_iou(np.array([0.0, 0, 4, 4]), np.array([5.0, 5, 6, 6])) == 0


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("refined", [False, True])
def test_objects_that_pass_each_other_keep_their_tracks(config, refined):
    paths = [path((50, 100), (400, 100), range(60)), path((400, 125), (50, 125), range(60))]
    assert owners_by_track(paths, 60, config, refined) == [[0], [1]]


def test_attributes_or_a_kalman_filter_undo_a_swap_that_overlap_makes():
    # Between two frames each box jumps almost exactly to where the other was.
    paths = [path((100, 100), (290, 100), range(20)), path((290, 101), (100, 101), range(20))]
    assert owners_by_track(paths, 20) == [[0, 1], [0, 1]]
    assert owners_by_track(paths, 20, refined=True) == [[0], [1]]
    assert owners_by_track(paths, 20, TrackingConfig(kalman=True)) == [[0], [1]]


def test_assignment_beats_greedy_linking():
    # The older track's best match is the only one that the other can reach.
    first = path((200, 100), (200, 100), range(20)) | path((187, 100), (187, 100), range(20, 40))
    second = path((226, 100), (226, 100), range(1, 20)) | path((211, 100), (211, 100), range(20, 40))
    assert owners_by_track([first, second], 40) == [[0], [1]]
    assert [0, 1] in owners_by_track([first, second], 40, TrackingConfig(linking="greedy"))


def test_a_hidden_object_keeps_its_track_but_one_that_left_does_not():
    hidden = path((100, 100), (130, 100), range(20)) | path((180, 100), (200, 100), range(80, 100))
    assert owners_by_track([hidden], 100, refined=True) == [[0]]
    leaves, enters = path((60, 100), (0, 100), range(20)), path((0, 100), (60, 100), range(50, 70))
    assert owners_by_track([leaves, enters], 100) == [[0], [1]]


def test_a_flicker_is_no_object_but_a_last_moment_entry_is():
    assert owners_by_track([path((200, 200), (200, 200), range(30, 34))], 60) == []
    assert owners_by_track([path((0, 200), (15, 200), range(56, 60))], 60) == [[0]]
    assert owners_by_track([], 60) == []


def test_an_object_that_vanishes_in_mid_image_is_still_in_view():
    detections, _ = detections_of(
        [path((200, 100), (200, 100), range(30)), path((60, 200), (0, 200), range(1, 30))], 50
    )
    observation = observe(detections, link(detections, None, TrackingConfig(), SIZE), SIZE, 4)
    assert observation.visible.sum(1).tolist() == [50, 30]


def test_a_resting_object_does_not_move_when_another_covers_its_side():
    passer = path((100, 108), (180, 108), range(40), side=44)
    resting = {frame: np.array([max(180, box[2]), 80, 220, 120]) for frame, box in passer.items()}
    detections, _ = detections_of([resting, passer], 40)
    tracks = link(detections, None, TrackingConfig(), SIZE)
    assert np.ptp([box_centers(box)[0] for box in resting.values()]) > 10
    spreads = np.ptp(box_centers(observe(detections, tracks, SIZE, 4).boxes)[..., 0], axis=1)
    assert sorted(spreads) == pytest.approx([0, 80], abs=1e-3)


def test_table_10_by_hand():
    true = np.tile([0.0, 0, 10, 10], (2, 4, 1)) + np.array([0, 50])[:, None, None]
    found = np.concatenate([true[:1], true[:1], true[1:] * np.array([1, 1, 1, 0])[:, None]])
    table = track_accuracies([match_tracks(found, true)])  # An exact track, its duplicate, and one with IoU 0.75.
    assert table["0.7"] == pytest.approx({"precision": 200 / 3, "recall": 100})
    assert table["0.8"] == pytest.approx({"precision": 100 / 3, "recall": 50})


def test_an_object_that_passes_through_counts_and_a_fast_one_leaves():
    passing = path((0, 200), (20, 200), range(10, 14)) | path((20, 200), (0, 200), range(14, 18))
    assert owners_by_track([passing], 60) == [[0]]
    detections, _ = detections_of([path((218, 100), (442, 100), range(15))], 45)
    assert observe(detections, link(detections, None, TrackingConfig(), SIZE), SIZE, 4).visible.sum() == 15


def test_a_second_box_on_an_entering_object_is_no_object():
    entering, duplicate = path((0, 200), (150, 200), range(10, 60)), path((2, 186), (14, 186), range(11, 16))
    assert owners_by_track([entering, duplicate], 60) == [[0]]
    assert owners_by_track([entering, path((2, 150), (14, 150), range(11, 16))], 60) == [[0], [1]]


def test_an_object_that_reappears_out_of_reach_joins_its_track():
    paths = [path((100, 100), (100, 100), range(20)) | path((300, 100), (300, 100), range(22, 40))]
    assert owners_by_track(paths, 40) == [[0], [0]]
    assert owners_by_track(paths, 40, refined=True) == [[0]]


def test_an_entering_object_whose_second_box_takes_over_counts_once():
    sliver, whole = path((0, 200), (0, 200), range(10, 23)), path((8, 186), (70, 186), range(16, 60))
    assert owners_by_track([sliver, whole], 60) == [[0], [1]]
    detections, _ = detections_of([sliver, whole], 60)
    (track,) = link(detections, np.ones((len(detections.frames), 1), bool), TrackingConfig(), SIZE)
    assert np.flatnonzero(track != NO_DETECTION).tolist() == list(range(10, 60))


@pytest.mark.parametrize(("height", "frames"), [(100, range(16, 60)), (200, range(30, 60))])
def test_a_like_object_that_enters_elsewhere_or_later_is_another(height, frames):
    paths = [path((0, 200), (0, 200), range(10, 17)), path((0, height), (150, height), frames)]
    detections, _ = detections_of(paths, 60)
    assert len(link(detections, np.ones((len(detections.frames), 1), bool), TrackingConfig(), SIZE)) == 2
