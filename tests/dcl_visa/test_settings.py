"""From a section of a config to a checked dataclass."""

import dataclasses
import math
from typing import Annotated, Literal

import pydantic
import pytest

from dcl_visa.errors import InputError
from dcl_visa.settings import build_settings, require_rules


@dataclasses.dataclass(frozen=True)
class Layers:
    widths: tuple[int, ...] = (8,)
    kind: Literal["dense", "sparse"] = "dense"


@dataclasses.dataclass(frozen=True)
class Network:
    depth: int
    rate: float = 0.1
    share: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.5
    skipped: Annotated[int, pydantic.Field(ge=0)] = 1
    shift: Annotated[float, pydantic.Field(ge=-1)] = 0.0
    limit: Annotated[float, pydantic.Field(gt=0, allow_inf_nan=True)] = 1.0
    bias: bool = True
    layers: Layers = dataclasses.field(default_factory=Layers)


def test_values_arrive_as_given_with_tuples_for_lists():
    values = {"depth": 2, "rate": 25, "skipped": 0, "shift": -1.0, "limit": math.inf}
    network = build_settings(Network, values | {"layers": {"widths": [1, 2]}}, "config")
    assert network == Network(**values, layers=Layers((1, 2))) and type(network.rate) is int


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"depth": 0}, "depth cannot be 0. Make it above 0."),
        ({"depth": 1.5}, "depth cannot be 1.5. Make it a whole number."),
        ({"rate": -1.0}, "rate cannot be -1.0. Make it at least 0."),
        ({"rate": math.inf}, "rate cannot be inf. Make it a finite number."),
        ({"rate": "1"}, "rate cannot be '1'. Make it a valid number."),
        ({"share": 1.5}, "share cannot be 1.5. Make it at most 1."),
        ({"share": -0.5}, "share cannot be -0.5. Make it at least 0."),
        ({"shift": math.inf}, "shift cannot be inf. Make it a finite number."),
        ({"limit": math.nan}, "limit cannot be nan."),
        ({"bias": 1}, "bias cannot be 1. Make it a valid boolean."),
        ({"layers": 3}, "layers cannot be 3."),
        ({"layers": {"widths": [4, 0]}}, "layers.widths cannot be 0."),
        ({"layers": {"kind": "deep"}}, "layers.kind cannot be 'deep'. Make it one of dense, sparse."),
        ({"layers": {"width": 1}}, "layers.width is not a setting. Choose from: widths, kind."),
    ],
)
def test_a_bad_value_is_refused_by_name(values, message):
    with pytest.raises(InputError) as refusal:
        build_settings(Network, {"depth": 1} | values, "config")
    assert str(refusal.value).startswith(f"config.{message}")


def test_a_missing_value_is_refused_by_name():
    with pytest.raises(InputError, match=r"config\.depth is missing"):
        build_settings(Network, {}, "config")


def test_the_first_broken_rule_is_refused():
    with pytest.raises(InputError, match=r"^config\.b must hold\."):
        require_rules({"a must hold": True, "b must hold": False, "c must hold": False})
