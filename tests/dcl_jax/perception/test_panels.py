import numpy as np
import pytest
from any_camera.copies import between_panels, captioned
from PIL import Image, ImageDraw

from dcl_jax.perception.panels import find_panels

FLOOR = Image.linear_gradient("L").resize((480, 320)).point(lambda level: 120 + level // 16).convert("RGB")


def found(image):
    motion = np.zeros((64, 96))
    motion[25:35, 40:50] = 5
    return find_panels(np.stack([image] * 2), motion) * np.tile(image.size, 2)


def test_the_picture_is_found_between_panels_above_and_below_or_at_its_sides():
    assert found(between_panels(FLOOR)) == pytest.approx([0, 50, 480, 370], abs=1)
    assert found(between_panels(FLOOR).rotate(90, expand=True)) == pytest.approx([50, 0, 370, 480], abs=1)


def test_a_caption_or_a_courts_other_half_is_no_panel():
    court = FLOOR.copy()
    ImageDraw.Draw(court).rectangle((0, 0, 480, 90), "navy")
    ImageDraw.Draw(court).circle((200, 40), 15, "red")
    for image in (court, captioned(FLOOR)):
        assert found(image).tolist() == [0, 0, 480, 320]
