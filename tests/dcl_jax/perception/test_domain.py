"""The distance from a training set, on drawn frames with given detections."""

import numpy as np
import pytest

from dcl_jax.perception.detections import collect_detections
from dcl_jax.perception.domain import Domain, appearance, domain_shift, fit_domains

PLAIN = np.full((160, 240, 3), 130, np.uint8)
TILED = np.where((np.arange(240) % 40 < 4)[:, None], 40, PLAIN).astype(np.uint8)
GREEN = np.full_like(PLAIN, (30, 120, 50))


def seen(floor=PLAIN, score=0.9, color=(200, 30, 30), box_top=60, width=30, aspect=1.5):
    """The appearance of a square that crosses a floor. The detector puts its box at `box_top`."""
    frames, proposals = np.repeat(floor[None], 4, 0), np.zeros((4, 1, 5))
    for frame, left in enumerate(range(20, 200, 50)):
        frames[frame, 60:90, left : left + width] = color
        proposals[frame] = left, box_top, left + width, box_top + 30, score
    return appearance(frames, collect_detections(frames, proposals), aspect)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"floor": GREEN}, "its background has other colours"),
        ({"floor": PLAIN + 70}, "its background is brighter or darker"),
        ({"floor": TILED}, "it has edges that belong to no detected object"),
        ({"score": 0.6}, "the detector does not recognise its objects"),
        ({"box_top": 115}, "things move in it that are not detected"),
        ({"color": 30}, "it is in black and white"),
        ({"width": 45, "aspect": 1}, "its picture is so narrow"),
    ],
)
def test_each_change_is_named_and_a_model_trained_on_it_accepts_it(change, cause):
    assert domain_shift(fit_domains(seen()[None]), seen(**change)).startswith(cause)
    assert domain_shift(fit_domains(seen(**change)[None]), seen(**change)) is None


def test_exposure_a_surer_detector_a_squeeze_and_an_empty_floor_count_for_little():
    (domain,) = fit_domains(seen()[None])
    empty = appearance(PLAIN[None], collect_detections(PLAIN[None], np.zeros((1, 1, 5))), 1.5)
    assert max(map(domain.distance, [seen(PLAIN + 25), seen(PLAIN - 25), seen(score=1), seen(aspect=1), empty])) < 0.6


def test_a_rare_training_video_is_accepted_and_lets_no_other_in():
    domains = fit_domains(np.stack([seen()] * 50 + [seen(GREEN)]))
    assert domain_shift(domains, seen()) is domain_shift(domains, seen(GREEN)) is None
    assert domain_shift(domains, seen(GREEN[..., [1, 0, 2]]))


def test_a_domain_of_release_0_1_judges_its_background_and_motion():
    (fitted,) = fit_domains(seen(TILED)[None])
    stored = [Domain(fitted.mean[:64], fitted.spread[:64])]
    assert domain_shift(stored, seen(TILED, score=0.4)) is None
    assert domain_shift(stored, seen(GREEN)) and domain_shift(stored, seen(TILED, box_top=115))
