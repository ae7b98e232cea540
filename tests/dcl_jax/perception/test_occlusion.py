"""How much of its object a detection shows."""

import numpy as np

from dcl_jax.perception.detections import Detections
from dcl_jax.perception.occlusion import visibility


def test_only_a_lower_box_of_the_same_frame_hides_one():
    far, near, apart = [100, 100, 120, 120], [110, 110, 130, 130], [200, 200, 220, 220]
    boxes, frames = np.array([far, apart, near, far, near, far], np.float32), np.array([0, 0, 0, 1, 2, 2])
    detections = Detections(frames, boxes, np.ones(6), np.zeros((6, 0, 0, 3)), 1.0 * frames, np.array(3))
    assert visibility(detections, detections.size).tolist() == [0.5, 1, 1, 1, 1, 0.5]
