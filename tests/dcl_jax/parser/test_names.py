import pytest

import dcl_jax
from dcl_jax.parser.names import read_names


@pytest.fixture(scope="module")
def models(model):
    """One for each parser."""
    return model, dcl_jax.load("packaged:fixed_camera")


def test_names_are_read_as_people_type_them():
    assert read_names(" The White  Ball,a red ball, white-ball,") == ("white-ball", "red ball")
    assert read_names(["Toy Car"]) == ("toy car",)
    for bad in ("", " , ", "!!!", "object", "a very long name that goes on and on", ",".join(map(str, range(40)))):
        with pytest.raises(dcl_jax.InputError, match="Give "):
            read_names(bad)


@pytest.mark.parametrize(
    ("text", "filters"),
    [
        ("How many White Balls are moving?", "white_ball filter_name"),
        ("What color is the first object to collide with the red ball?", "red_ball filter_name"),
        ("How many red cubes are there?", "red filter_color cube_object filter_name"),
        ("How many red cylinders are there?", "red filter_color cylinder filter_shape"),
    ],
)
def test_a_name_becomes_one_filter_even_if_its_words_are_concepts(models, text, filters):
    for model in models:
        (parse,) = model.parser_for(("white ball", "red ball", "cube")).parse([text], ["question"])
        assert parse.problem is None and filters in " ".join(parse.program)
