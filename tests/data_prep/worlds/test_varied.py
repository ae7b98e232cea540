import re

import numpy as np
import pytest

from dcl_jax.data.box_files import read_box_file
from dcl_visa.data_prep.worlds.varied.generate import write_scene
from dcl_visa.data_prep.worlds.varied.staging import sample_stage, stage_scene
from dcl_visa.io import files
from dcl_visa.io.video import measure_video


def test_cameras_rates_speeds_and_cushions_vary():
    stages = [sample_stage(np.random.default_rng(seed), 2) for seed in range(200)]
    elevations, speeds = [stage.camera.elevation_degrees for stage in stages], [stage.speed for stage in stages]
    assert 25 <= min(elevations) < 28 and max(elevations) == 90 and max(speeds) > 10 * min(speeds)
    assert len({(stage.camera.width, stage.camera.height) for stage in stages}) >= 5
    assert len({stage.fps for stage in stages}) >= 5 and 30 < sum(stage.table is not None for stage in stages) < 120


@pytest.mark.parametrize("seed", range(8))
def test_bodies_touch_when_they_collide_and_stay_on_their_table(seed):
    stage = sample_stage(rng := np.random.default_rng(seed), 2)
    _, radii, run = stage_scene(rng, stage)
    for frame, *pair in run.collisions:
        gap = np.linalg.norm(np.subtract(*run.positions[frame, pair])) - 2**0.5 * radii[pair].sum()
        assert gap < 2 * stage.speed * 0.7 / stage.fps and run.visible[frame, pair].all()
    if stage.table is not None:
        assert (run.positions > stage.table.min(0)).all() and (run.positions < stage.table.max(0)).all()


def test_a_video_depends_on_its_seed_alone_and_no_question_names_an_unknown_paint(tmp_path):
    for root in (tmp_path / "a", tmp_path / "b"):
        write_scene(root, "train", 1, 0)
    written = [path.relative_to(tmp_path / "a") for path in (tmp_path / "a").rglob("*.*")]
    assert len(written) == 3 and all(
        (tmp_path / "a" / path).read_bytes() == (root / path).read_bytes() for path in written
    )
    _, frames = measure_video(root / "videos/train/video_00001.mp4", 10)
    assert read_box_file(root / "boxes/video_00001.txt").frames == set(range(1, frames + 1))
    questions = files.read_json(root / "questions/by_video/questions_00001.json")["questions"]
    assert len(questions) > 20 and not re.search("white|black|orange|pink|striped|plastic", str(questions))
