import numpy as np
import pytest
from PIL import ImageColor

from dcl_jax.perception.color_names import color_name

PAINTS = {"white": "#bcc486", "black": "#181a20", "red": "#c82028", "orange": "#f08020", "green": "#208040"}


@pytest.mark.parametrize(("name", "paint"), [*PAINTS.items(), ("white", "#f4f4f0"), ("gray", "#808080")])
def test_an_object_is_named_by_most_of_its_middle_whatever_its_floor_and_highlight(name, paint):
    crops = np.full((2, 32, 32, 3), (40, 140, 200), np.uint8)
    crops[:, 5:27, 5:27], crops[:, 10:14, 10:14] = ImageColor.getrgb(paint), 255
    assert color_name(crops) == name
