"""The packaged model with the real SigLIP, on real video with model-labelled sentences."""

import itertools
import shutil

import pytest
from any_video import clips
from any_video.__main__ import measures
from any_video.calibrate import presence_weights
from ten_clips import cut_clips

import visa_jax
from dcl_visa.io import files

pytestmark = pytest.mark.slow


def test_the_held_out_clips_are_grounded_found_and_retrieved(real_data, tmp_path):
    """Without the spliced videos, which would take twice as long again."""
    model, folder = visa_jax.load(cache=tmp_path), clips.make(real_data / "videos", "held_out", tmp_path)
    shutil.rmtree(folder / "whole/spliced")
    rows = [row for _, row in files.read_json_lines(folder / "moments.jsonl") if row["vid"] in clips.CLIPS["held_out"]]
    files.write_json_lines(folder / "moments.jsonl", rows)
    values = {name: value for name, value, _ in itertools.islice(measures(model, folder, "held_out"), 6)}
    assert values["mIoU"] > values["mIoU of the whole video as the answer"] + 5, values
    assert values["True sentences found"] >= 85 and values["The right video first"] >= 90
    assert values["Unrelated sentences not found"] >= 90


@pytest.mark.long
def test_the_weights_of_found_are_those_of_the_tuning_half(real_data, tmp_path):
    model, folder = visa_jax.load(cache=tmp_path), clips.make(real_data / "videos", "tuning", tmp_path)
    assert presence_weights(model, folder) == pytest.approx(model.metadata.presence, rel=0.05)


@pytest.mark.long
def test_ten_clips_improve_on_the_packaged_model(real_data, tmp_path):
    cut_clips(real_data / "videos", root := tmp_path / "data")
    config = visa_jax.load_config("visa_videos")
    config.data.update(root=str(root), cache=str(tmp_path))
    packaged = visa_jax.evaluate(visa_jax.load(cache=tmp_path), root / "test.csv", videos=root)
    assert visa_jax.train(config, tmp_path / "run")["test"]["miou"] > packaged["miou"] + 5
