"""A config is checked before any work starts."""

import pytest

import dcl_jax
from dcl_jax.training.plan import Plan
from dcl_visa.errors import InputError


@pytest.mark.parametrize(
    "setting",
    [
        "start.extension_boost=0",
        "supervision.imagined_objects=1",
        "supervision.imagined_objects=99",
        "rehearsal.objects=1",
        "model.parser.min_confidence=1.5",
        "model.parser.paraphrase_rate=1.5",
    ],
)
def test_a_setting_out_of_its_range_is_refused_by_name(setting):
    with pytest.raises(InputError, match=f"config.{setting.partition('=')[0]}"):
        Plan.of(dcl_jax.load_config("dcl_small", [f"--config.{setting}"]))
