"""The packaged model's generated curves, its recipe, and training that starts from it."""

import dataclasses
import logging

import color_encoder
import numpy as np
import pytest
from color_encoder import color_video

import visa_jax
from dcl_visa.settings import build_settings
from dcl_visa.training.schedule import Schedule
from visa_jax.data.clips import Clip, Clips
from visa_jax.data.query import Query
from visa_jax.frontend.presence import NONSENSE, reference_sentences
from visa_jax.pretraining import recipe
from visa_jax.pretraining.curves import draw
from visa_jax.pretraining.stretches import stretches
from visa_jax.pretraining.tuning import starting_point
from visa_jax.storage import PACKAGED, ModelConfig, read_trained


def test_generated_moments_match_better_and_favour_neither_end_of_the_video():
    rng, centers, contrasts = np.random.default_rng(0), [], []
    for curves, windows in (draw(rng) for _ in range(600)):
        count = (curves.scenes >= 0).sum()
        start, end = (windows[0] * count).round().astype(int)
        assert np.isfinite(curves.similarities).all() and 0 <= start < end <= count
        centers.append(windows[0].mean())
        contrasts.append(curves.similarities[0, start:end].mean() - curves.similarities[0, :count].mean())
    assert np.mean(centers) == pytest.approx(0.5, abs=0.03) and np.mean(np.array(contrasts) > 0) > 0.75


@pytest.mark.slow
def test_the_packaged_model_is_what_the_recipe_makes(tmp_path, monkeypatch):
    packaged = read_trained(PACKAGED)
    color_encoder.install(monkeypatch)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    recipe.pretrain(tmp_path / "run", Schedule(2, 2, 1e-3)).write(tmp_path / "model")
    made = read_trained(tmp_path / "model")
    assert (made.config, made.metadata) == (packaged.config, packaged.metadata)
    assert [*map(len, packaged.references)] == [len(reference_sentences()), len(NONSENSE)]


@pytest.mark.parametrize(
    ("name", "override", "reason"),
    [
        ("visa_videos", "model.network.dropout=0.1", None),
        ("visa_videos", "model.network.width=64", "network.width"),
        ("visa_videos", "model.frontend.pixels.objects=", "pixels"),
        ("visa_videos", "data.options.features=features", "has features"),
        ("visa_videos", "model.frontend.encoder=", ""),
        ("visa_videos:paper", "seed=0", "network.head"),
        ("visa_videos:smoke", "seed=0", ""),
        ("visa_small", "seed=0", ""),
    ],
)
def test_only_a_config_that_fits_starts_from_the_packaged_model(name, override, reason):
    config = visa_jax.load_config(name, [f"--config.{override}"]).to_dict()
    model, why = starting_point(given := build_settings(ModelConfig, config["model"], ""), config["data"])
    assert bool(model.frontend.encoder) == model.network.zero_shot == (reason is None)
    assert (reason in why if reason else not why) and model.frontend.pixels == given.frontend.pixels
    assert model.network == dataclasses.replace(given.network, zero_shot=reason is None)


def test_a_long_clip_is_cut_around_each_moment_at_one_segment_a_second():
    windows = ((151, 154), (250, 260)), ((295, 305),), ((20, 120),), ()
    long = Clip(tuple(Query(n, "a", "A dog.", 300, moments) for n, moments in enumerate(windows)), (300, 1))
    short = Clip((Query(4, "b", "A cat.", 9, ((1, 2),)),), (9, 1))
    clips, origins = stretches(Clips([long, short], lambda index: np.arange([300, 9][index])[:, None]), 64)
    assert origins == [0, 0, 0, 1] and clips[3] == short
    for index, (length, moment) in enumerate([(64, [151, 154]), (64, [295, 300]), (200, [20, 120])]):
        (query,), features = clips[index].queries, clips.features(index)
        assert len(features) == query.duration == length and (features[0, 0] + query.windows).tolist() == [moment]


@pytest.mark.slow
def test_a_few_clips_teach_the_packaged_model_what_it_cannot_know(tmp_path, monkeypatch, caplog):
    """The stand-in for SigLIP does not know that a warning is red."""
    color_encoder.install(monkeypatch)
    rows = []
    for number in range(10):
        color_video(tmp_path / f"{number}.mp4", f"gray {number + 1} red 4 gray 3 blue 5 lime {11 - number}")
        rows.append(f"{number}.mp4,{number + 1},{number + 5},The warning lights up.\n")
    for name, part in (("train", rows[::2] + rows[1:4:2]), ("test", rows[5::2])):
        (tmp_path / f"{name}.csv").write_text("video,start,end,sentence\n" + "".join(part))
    config = visa_jax.load_config("visa_videos")
    config.data.update(root=str(tmp_path), cache=str(tmp_path / ".cache"))
    config.model.frontend.vectors, config.stages.grounding.steps = "hashed", 60
    with caplog.at_level(logging.INFO):
        tuned = visa_jax.train(config, tmp_path / ".run")["test"]["miou"]
    model = visa_jax.load(cache=tmp_path / ".cache")
    assert "from scratch" not in caplog.text
    assert visa_jax.evaluate(model, tmp_path / "test.csv", videos=tmp_path)["miou"] < 50 < 80 < tuned
    result = visa_jax.load(tmp_path / ".run", cache=tmp_path / ".cache").ground(
        tmp_path / "5.mp4", "The warning lights up."
    )
    assert result["found"]
