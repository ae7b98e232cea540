import re
from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from dcl_visa.errors import InputError
from dcl_visa.io.schema import Flag, Id, Integer, Lowercase, Number, Text, one_of, validate


class Box(BaseModel):
    score: Annotated[Number, Field(ge=0)]
    kind: Annotated[Lowercase, one_of(("cube", "sphere"))] = "cube"


class Frame(BaseModel):
    frame_id: Integer
    boxes: list[Box]


@pytest.mark.parametrize(
    ("schema", "spellings", "expected"),
    [
        (Number, [2, 2.0, " 2.0", "2e0"], 2.0),
        (Integer, [2, 2.0, " 2 ", "2.0"], 2),
        (Id, [2, 2.0, " 2"], "2"),
        (Flag, [True, 1, "TRUE ", "1"], True),
    ],
)
def test_each_spelling_gives_one_value_of_one_type(schema, spellings, expected):
    assert {repr(validate(schema, value, "a.json")) for value in spellings} == {repr(expected)}


@pytest.mark.parametrize("schema", [Number, Integer, Id, Text])
@pytest.mark.parametrize("value", [True, None, " ", float("nan"), [1], "\ud800"])
def test_what_is_no_number_and_no_text_is_refused(schema, value):
    with pytest.raises(InputError, match=r"^a\.json: it "):
        validate(schema, value, "a.json")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (3, "a.json: '[0]' must be a JSON object, not 3"),
        ({"boxes": []}, "a.json: '[0].frame_id' is missing"),
        ({"frame_id": 7, "boxes": [{"score": 1}, {}]}, "a.json, frame 7: 'boxes[1].score' is missing"),
        ({"frame_id": 7, "boxes": [{"score": -1}]}, "frame 7: 'boxes[0].score' must be at least 0, not -1"),
        ({"frame_id": 7, "boxes": [{"score": 1, "kind": "Cone"}]}, "must be one of cube, sphere, not 'Cone'"),
    ],
)
def test_a_message_names_the_file_the_record_the_field_and_the_cause(frame, message):
    with pytest.raises(InputError, match=re.escape(message)):
        validate(list[Frame], [frame], "a.json")
