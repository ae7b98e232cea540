"""VISA on real visual features: a quarter of Charades-CG."""

import pytest

import visa_jax

pytestmark = pytest.mark.slow


def test_the_default_trains_from_the_folder_and_its_model_needs_only_the_features(real_data, tmp_path):
    """With a third of the steps. The constant interval gets 31.3 and 15.6."""
    root = real_data / "charades"
    settings = {"data.root": root, "data.cache": tmp_path / "cache", "stages.grounding.steps": 150}
    config = visa_jax.load_config("visa_charades_clip", [f"--config.{key}={value}" for key, value in settings.items()])
    ((split, results),) = visa_jax.train(config, tmp_path / "run").items()
    assert split == "test_trivial" and results["count"] == 847
    assert results["r1@0.5"] > 46 and results["r1@0.7"] > 25
    model = visa_jax.load(tmp_path / "run" / "model", cache=tmp_path / "cache")
    assert visa_jax.evaluate(model, root / "test_trivial.json", features=root / "features") == results
