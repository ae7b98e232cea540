import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from compare_world import compare_with_scenes, measure, read_tracks, tracks_of

from dcl_visa.data_prep.worlds.clevrer.records import annotation, hidden_truth
from dcl_visa.data_prep.worlds.clevrer.simulation import Body, in_view, simulate
from dcl_visa.data_prep.worlds.clevrer.world import World, sample_world
from dcl_visa.errors import InputError

# Videos 0, 1000 and 10000 are kept for evaluation.
CALIBRATION_ANNOTATIONS = [f"annotation_0{thousand}000.json" for thousand in range(3, 10)]


@pytest.fixture(scope="module")
def worlds():
    return [sample_world(np.random.default_rng(seed)) for seed in range(40)]


def column(frames, name):
    return np.array([[item[name] for item in frame["objects"]] for frame in frames])


def impact(speed, target_shape="sphere", offset=0.0):
    striker = Body("red", "metal", "sphere", mass=1.2, restitution=0.8, position=(-0.5, offset), velocity=(speed, 0))
    run = simulate([striker, Body("blue", "rubber", target_shape, mass=0.8, restitution=0.6)])
    return run, run.collisions[0].frame


def test_a_seed_fixes_the_world(worlds):
    again = sample_world(np.random.default_rng(3))
    assert (annotation(again, 0), hidden_truth(again)) == (annotation(worlds[3], 0), hidden_truth(worlds[3]))
    assert again.bodies != worlds[4].bodies


@pytest.mark.parametrize(("shape", "friction"), [("sphere", 0.0), ("cube", 0.008), ("cylinder", 0.008)])
def test_free_motion_follows_the_measured_laws(shape, friction):
    run = simulate([Body("red", "metal", shape, velocity=(1.8, 2.4))])
    speeds = run.speeds[:100, 0]
    np.testing.assert_allclose(-np.diff(speeds), 0.00111 * (speeds + speeds**2)[:-1] + friction, rtol=0.02)
    np.testing.assert_allclose(np.diff(run.positions, axis=0), 0.028 * run.velocities[1:], atol=1e-9)


def test_friction_stops_a_cube_for_good():
    run = simulate([Body("red", "metal", "cube", velocity=(0.3, 0))])
    assert run.speeds[30, 0] > 0
    assert not run.speeds[40:].any()


@pytest.mark.parametrize(("speed", "restitution"), [(3.0, 0.48), (0.7, 0.0)])
def test_impacts_keep_momentum_and_slow_ones_do_not_bounce(speed, restitution):
    run, frame = impact(speed)
    (before, _), (striker, target) = run.velocities[frame - 1 : frame + 1, :, 0]
    assert 1.2 * striker + 0.8 * target == pytest.approx(1.2 * before, rel=0.01)
    assert (target - striker) / before == pytest.approx(restitution, abs=0.01)


def test_a_cube_hit_off_centre_spins_and_stops():
    run, frame = impact(3.0, "cube", offset=0.15)
    assert run.spins[frame, 1] < -2
    assert not run.spins[frame + 50 :].any()
    assert not impact(3.0, "cylinder", offset=0.15)[0].spins.round(9).any()


def test_staged_worlds_keep_their_promises(worlds):
    for world in worlds:
        run = world.run
        assert 4 <= len({(body.color, body.material, body.shape) for body in world.bodies}) == len(world.bodies) <= 6
        assert len({collision[1:] for collision in run.collisions}) == len(run.collisions)
        assert run.observed_collisions
        assert all(run.visible[frame, pair].all() for frame, *pair in run.observed_collisions)
        assert run.visible[:128].any(axis=0).all()
        assert np.all((run.speeds[0] == 0) | ((run.speeds[0] >= 2.7) & (run.speeds[0] <= 3.0)))
        assert len({body.mass for body in world.bodies}) == len(world.bodies)
        gaps = np.linalg.norm(run.positions[:, :, None] - run.positions[:, None], axis=-1) + np.eye(len(world.bodies))
        assert gaps.min() > 0.33


def test_staged_impacts_include_slow_and_glancing_ones(worlds):
    closing_speeds, cosines = [], []
    for run in (world.run for world in worlds):
        for frame, first, second in run.observed_collisions:
            normal = run.positions[frame, second] - run.positions[frame, first]
            velocity = run.velocities[frame - 1, first] - run.velocities[frame - 1, second]
            closing_speeds.append(velocity @ normal / np.linalg.norm(normal))
            cosines.append(closing_speeds[-1] / np.linalg.norm(velocity))
    assert np.mean(np.array(closing_speeds) < 1.2) > 0.1
    assert np.mean(np.array(cosines) < 0.7) > 0.1


def test_a_removal_is_the_world_of_the_other_bodies(worlds):
    for world in worlds[:5]:
        for index, removal in enumerate(world.removals):
            kept = [other for other in range(len(world.bodies)) if other != index]
            smaller = simulate([world.bodies[other] for other in kept])
            np.testing.assert_allclose(removal.positions[:, kept], smaller.positions, atol=1e-6)
            assert list(removal.collisions) == [(frame, kept[i], kept[j]) for frame, i, j in smaller.collisions]
            assert not removal.visible[:, index].any()


def test_records_split_the_run_at_the_last_observed_frame(worlds):
    world = next(world for world in worlds if world.run.collisions != world.run.observed_collisions)
    shown, hidden = json.loads(json.dumps([annotation(world, 12), hidden_truth(world)]))
    assert shown["video_filename"] == "video_00012.mp4"
    assert len(shown["motion_trajectory"]) == 128
    frames = shown["motion_trajectory"] + hidden["future_trajectory"]
    assert [frame["frame_id"] for frame in frames] == list(range(186))
    np.testing.assert_allclose(column(frames, "location")[..., :2], world.run.positions, atol=1e-4)
    collisions = shown["collision"] + hidden["future_collision"]
    assert [(item["frame_id"], *item["object_ids"]) for item in collisions] == list(world.run.collisions)
    assert shown["collision"][-1]["frame_id"] < 128 <= hidden["future_collision"][0]["frame_id"]


def test_the_generator_imports_no_jax():
    modules = ", ".join(f"dcl_visa.data_prep.worlds.clevrer.{name}" for name in ("world", "records", "questions"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'jax' not in sys.modules"], check=True)


def test_a_scene_file_of_a_world_measures_like_the_world(worlds, tmp_path):
    world, tracks = worlds[0], tracks_of(worlds[0])
    objects = [{"color": body.color, "material": body.material, "shape": body.shape} for body in world.bodies]
    trajectory = [
        {
            "frame_index": 5 * sample,
            "objects": [item | {"x": v, "y": u} for item, (u, v) in zip(objects, row, strict=True) if not np.isnan(u)],
        }
        for sample, row in enumerate(tracks.pixels / 3.2)
    ]
    collisions = [{"frame": frame, "objects": [objects[j], objects[i]]} for frame, i, j in world.run.collisions]
    scene = {"objects": objects, "predictions": [{"what_if": -1, "trajectory": trajectory, "collisions": collisions}]}
    (tmp_path / "sim_00000.json").write_text(json.dumps(scene))
    assert measure([read_tracks(tmp_path / "sim_00000.json")]) == pytest.approx(measure([tracks]))
    assert compare_with_scenes(tmp_path, 1, seed=0)["measures"]["speed_median"]["ratio"] == pytest.approx(1)


def test_comparison_refuses_bad_input(tmp_path):
    with pytest.raises(InputError, match="holds no sim_"):
        compare_with_scenes(tmp_path, 1, seed=0)
    (tmp_path / "sim_00000.json").write_text('{"objects": []}')
    with pytest.raises(InputError, match=r"sim_00000\.json is not a scene file"):
        compare_with_scenes(tmp_path, 1, seed=0)
    with pytest.raises(InputError, match="at least one"):
        compare_with_scenes(tmp_path, 0, seed=0)


@pytest.fixture(scope="module")
def real_annotations(real_data):
    return [json.loads((real_data / "clevrer/annotations" / name).read_text()) for name in CALIBRATION_ANNOTATIONS]


def test_visibility_matches_real_annotations(real_annotations):
    videos = [scene["motion_trajectory"] for scene in real_annotations]
    agrees = [in_view(column(frames, "location")[..., :2]) == column(frames, "inside_camera_view") for frames in videos]
    assert np.concatenate(agrees, axis=1).mean() > 0.995


def test_real_launches_arrive_where_ours_do(real_annotations):
    for scene in real_annotations:
        locations, velocities = (column(scene["motion_trajectory"], name)[..., :2] for name in ("location", "velocity"))
        for index, item in enumerate(scene["object_property"]):
            frame = min([hit["frame_id"] for hit in scene["collision"] if index in hit["object_ids"]] + [128]) - 1
            body = Body("red", "metal", item["shape"], position=tuple(locations[0, index]))
            run = simulate([dataclasses.replace(body, velocity=tuple(velocities[0, index]))])
            assert np.linalg.norm(run.positions[frame, 0] - locations[frame, index]) < 0.1


def test_annotations_have_the_real_keys(real_annotations, worlds):
    def keys(value):
        if isinstance(value, dict):
            return {name: keys(item) for name, item in value.items()}
        return keys(value[0]) if isinstance(value, list) else None

    assert keys(annotation(World.of(worlds[0].bodies), 0)) == keys(real_annotations[0])


@pytest.mark.slow
def test_the_world_is_no_easier_than_real_scenes(real_data):
    comparison = compare_with_scenes(real_data / "clevrer/calibration_scenes", 300, seed=1)
    for name in ("objects", "collisions", "entries", "speed_median"):
        assert comparison["measures"][name]["ratio"] == pytest.approx(1, abs=0.15), name
    assert comparison["counterfactual_from_observed"] == pytest.approx(55, abs=10)
