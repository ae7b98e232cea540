import numpy as np
from perception_samples import SIZE, detections_of, path
from PIL import Image

from dcl_jax.perception.camera_motion import background_motion, corrected, steadied
from dcl_jax.perception.following import follow

TICKS = np.arange(96)
SWAY = np.column_stack([9 * np.sin(TICKS / 8), 6 * np.sin(TICKS / 11)])
FLOOR = Image.fromarray(np.random.default_rng(0).integers(60, 200, (20, 30, 3), np.uint8)).resize((600, 400), 3)


def thumbnails(shifts):
    crops = ((60 + x, 40 + y, 540 + x, 360 + y) for x, y in shifts)
    return np.stack([FLOOR.resize((96, 64), Image.Resampling.BOX, crop) for crop in crops])


def test_the_background_gives_the_cameras_motion_and_a_still_camera_has_none():
    detections, _ = detections_of([path((60, 60), (400, 250), TICKS)], len(TICKS))
    np.testing.assert_allclose(background_motion(thumbnails(SWAY), 0, detections)[:, 2:], SWAY, atol=0.7)
    assert not background_motion(thumbnails(0 * SWAY), 0, detections).any()


def test_on_a_plain_floor_the_resting_objects_give_it():
    ends = [(100, 100), (100, 100)], [(300, 200), (300, 200)], [(60, 250), (420, 60)]
    true = np.array([list(path(*pair, TICKS).values()) for pair in ends])
    clear, still = np.ones(true.shape[:2], bool), np.zeros((len(TICKS), 4))
    seen = true - np.tile(SWAY, 2)
    motion = corrected(still, seen, clear, SIZE)
    steady = steadied(seen, motion, SIZE)
    assert abs(np.diff(steady - true, axis=1)).max() < 0.1 < abs(np.diff(seen - true, axis=1)).mean()
    np.testing.assert_allclose(steadied(steady, motion, SIZE, inverse=True), seen, atol=1e-3)
    assert not corrected(still, true, clear, SIZE).any()


def test_an_object_is_followed_by_its_pixels_until_it_is_gone():
    toy = Image.fromarray(np.random.default_rng(1).integers(0, 256, (4, 3, 3), np.uint8)).resize((30, 40), 0)
    corners = [(50 + 14 * min(tick, 9) - 6 * max(tick - 9, 0), 60 + 5 * tick) for tick in range(20)]
    images = [FLOOR.copy() for _ in range(24)]
    for image, corner in zip(images, corners, strict=False):
        image.paste(toy, corner)
    boxes = follow(images, np.array([50.0, 60, 80, 100]))
    np.testing.assert_allclose(boxes[:20, :2], corners, atol=1.5)
    assert np.isnan(boxes[20:]).all()
