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


@pytest.mark.parametrize(
    ("setting", "tuned"),
    [
        ("start.tuned=detector,concepts", True),
        ("start.fixed=parser,detector,physics", False),
        ("model.dynamics.route=paper", False),
        ("start.model=packaged:fixed_camera", False),
    ],
)
def test_a_base_model_s_physics_are_tuned_unless_they_are_fixed_unused_or_absent(setting, tuned):
    config = dcl_jax.load_config("dcl_videos", ["--config.start.fixed=parser", f"--config.{setting}"])
    assert ("physics" in Plan.of(config).tuned) == tuned


def test_a_base_model_s_physics_are_kept_under_another_route():
    plan = Plan.of(dcl_jax.load_config("dcl_videos", ["--config.model.dynamics.route=propnet"]))
    assert "physics" in plan.initial_params() and not plan.trains_physics


def test_physics_that_the_base_model_lacks_cannot_be_fixed():
    config = dcl_jax.load_config("dcl_varied", ["--config.start.fixed=parser,physics"])
    with pytest.raises(InputError, match=r"only if start\.model has them"):
        Plan.of(config)
