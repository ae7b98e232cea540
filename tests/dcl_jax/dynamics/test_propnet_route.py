"""The paper's route with the packaged weights, on hand-made tracks, and what stage 4 learns through it."""

import dataclasses

import jax
import numpy as np
import pytest
from perception_samples import detections_of, pictures

import dcl_jax
from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.learner import CORRECTION, ConceptConfig
from dcl_jax.data.questions import Choice, Question, VideoQuestions
from dcl_jax.dynamics.propnet.route import score_rollouts
from dcl_jax.dynamics.propnet.trajectories import Coordinates, Trajectories
from dcl_jax.perception.camera import Camera
from dcl_jax.perception.detections import concatenate_detections
from dcl_jax.scene import CERTAIN, pair_slots
from dcl_jax.training.settings import Supervision
from dcl_jax.training.stage1_concepts import ConceptTask, answered_programs
from dcl_jax.training.stage4_all_questions import AllQuestionsTask, rollout_record
from dcl_visa.training.parallel import stack

# The striker hits the blocker at frame 40, and would else have hit the target. The late one hits after the video.
STRIKER, BLOCKER, TARGET, BYSTANDER, LATE, WAITING = range(6)
KNOTS = {  # Frames, and x and y on the ground in object widths.
    STRIKER: ([12, 40, 127], [0, 0, -2.3], [-4.9, -1.4, 1.7]),
    BLOCKER: ([0, 40, 127], [0.8, 0.8, 3.8], [-0.8, -0.8, 1.45]),
    TARGET: ([0], [0], [4.2]),
    BYSTANDER: ([0], [-4], [-6]),
    LATE: ([80, 127], [-8, -8], [-8.5, -2.5]),
    WAITING: ([0], [-8], [1]),
}


def ball():
    y, x = np.mgrid[-1.1:1.1:32j, -1.1:1.1:32j][..., None]
    return np.where(x**2 + y**2 < 1, np.array([140, 40, 40]) * (1 - 0.3 * y), 115).astype(np.uint8)


def staged():
    """Gives detections and their tracks, in the order of the names above."""
    paths = []
    for times, *axes in KNOTS.values():
        frames = np.arange(times[0], 128)
        states = np.stack([*(np.interp(frames, times, axis) for axis in axes), 1 + 0 * frames, 1 + 0 * frames], -1)
        paths.append(dict(zip(frames.tolist(), Coordinates(Camera(), True).boxes(states), strict=True)))
    detections, owners = detections_of(paths, 128)
    tracks = np.full((6, 128), -1)
    tracks[owners, detections.frames] = np.arange(len(owners))
    return detections._replace(crops=np.tile(ball(), (len(owners), 1, 1, 1))), tracks


@pytest.fixture(scope="module")
def video(model):
    return model.reader.perceived(*staged(), "staged", np.arange(128))


def routed(model, route):
    return dataclasses.replace(model.dynamics, config=dataclasses.replace(model.dynamics.config, route=route))


def removals(model, video, route):
    scene = routed(model, route)(video.scene, video.name, video.trajectories)
    return scene, facts_of(scene, model.encoder.vocabulary)


@pytest.mark.parametrize("route", ["paper", "propnet"])
def test_the_future_and_a_removal_are_predicted_and_the_removed_never_collide(model, video, route):
    scene, facts = removals(model, video, route)
    future = {event.objects: event.frame for event in facts.events if event.frame > 127}
    assert future == pytest.approx({(LATE, WAITING): 148}, abs=8)
    assert (STRIKER, TARGET) in facts.counterfactual[BLOCKER]
    assert facts.counterfactual[STRIKER] == {(LATE, WAITING)}
    for removed, logits in enumerate(scene.counterfactual):
        assert (logits[removed] == -CERTAIN).all() and (logits == logits.T).all()


@pytest.mark.parametrize("length", [38, 39, 40, 41, 42, 44])
@pytest.mark.parametrize("route", ["paper", "propnet"])
@pytest.mark.slow
def test_a_collision_at_the_end_of_the_video_is_seen_or_predicted_once(model, route, length):
    detections, tracks = staged()
    video = model.reader.perceived(detections._replace(length=np.array(length)), tracks[:LATE, :length], "", None)
    assert [event.objects for event in removals(model, video, route)[1].events].count((STRIKER, BLOCKER)) == 1


@pytest.mark.slow
def test_a_model_that_had_no_stage_4_still_predicts(model, video):
    concepts = {name: layer for name, layer in model.params["concepts"].items() if name != CORRECTION}
    dynamics = dataclasses.replace(routed(model, "paper"), params=model.params | {"concepts": concepts})
    facts = facts_of(dynamics(video.scene, video.name, video.trajectories), model.encoder.vocabulary)
    assert (LATE, WAITING) in {event.objects for event in facts.events if event.frame > 127}


def test_with_the_splice_removing_a_bystander_changes_nothing(model, video):
    _, facts = removals(model, video, "propnet")
    assert facts.counterfactual[BYSTANDER] == {(STRIKER, BLOCKER), (LATE, WAITING)}
    assert facts.counterfactual[BYSTANDER] == {event.objects for event in facts.events if len(event.objects) == 2}


def test_the_splice_follows_a_track_until_the_removal_reaches_it(model, video):
    collisions = np.zeros((128, 6, 6), bool)
    collisions[40, STRIKER, BLOCKER] = True

    def releases(collisions):
        predicted = model.dynamics.scene_predictor(
            model.dynamics.params["propnet"], video.trajectories, 6, 185, collisions
        )
        assert not predicted.observations.visible[BLOCKER, BLOCKER].any()
        return np.argmax(predicted.horizons[BLOCKER] > 0, -1)

    spliced, unspliced = releases(collisions), releases(None)
    assert 30 <= spliced[STRIKER] <= 40 < spliced[TARGET] < 128 == spliced[BYSTANDER] == spliced[LATE]
    assert unspliced[np.array([STRIKER, BYSTANDER, LATE])].tolist() == [23, 13, 93]


@pytest.mark.slow
def test_order_and_padding_change_nothing(model, video):
    def ever(order, count):
        trajectories, dynamics = Trajectories(*(part[order] for part in video.trajectories)), model.dynamics
        predicted = dynamics.scene_predictor(dynamics.params["propnet"], trajectories, count, 185, None)
        logits = np.zeros((count + 1, count, count))
        logits[:, *pair_slots(count).T] = score_rollouts(
            dynamics.learner, dynamics.params["concepts"], predicted, 127, 5
        ).ever
        back = order.argsort()
        return (logits + logits.mT)[np.ix_([*back, count], back, back)]

    np.testing.assert_allclose(ever(np.array([4, 2, 0, 5, 1, 3]), 8), ever(np.arange(6), 6), atol=0.05)


def test_a_scene_file_and_a_video_past_the_limits_are_refused(model, video):
    with pytest.raises(dcl_jax.InputError, match=r"sim_0\.json has no pixels, and PropNet needs them"):
        routed(model, "paper")(video.scene, "sim_0.json")
    events = video.scene.events
    long = video.scene.replace(events=events.replace(frames=np.where(events.frames == 127, 512, events.frames)))
    with pytest.raises(dcl_jax.InputError, match="513 frames, over PropNet's limit"):
        routed(model, "propnet")(long, "long.mp4", video.trajectories)


@pytest.mark.slow
@pytest.mark.parametrize("paper", [False, True], ids=["default", "paper"])
def test_answers_about_the_unseen_reach_the_concepts_through_the_pasted_scenes(model, paper):
    config = ConceptConfig(4, 8, 8, (), 2, "boxes", frame_features=True) if paper else model.encoder.config.concepts
    dynamics = dataclasses.replace(model.dynamics, learner=model.encoder.learner.clone(config=config))
    detections, tracks = staged()
    trajectories = model.reader.perceived(*staged(), "", None).trajectories
    predicted = jax.device_get(dynamics.scene_predictor(dynamics.params["propnet"], trajectories, 6, 185, None))
    pair = "all_events objects red filter_color unique filter_collision objects unique filter_collision unique"
    choice = Choice(0, "", tuple(pair.split()), "correct")
    question = Question(0, "", "predictive", ("unseen_events", "belong_to"), None, (choice,))
    record = vars(model.encoder.observe(detections, tracks).replace(pictures=pictures(2 * paper))) | rollout_record(
        predicted
    )
    record |= answered_programs(VideoQuestions(0, "", (question,)), model.encoder.vocabulary)
    observed = ConceptTask(dynamics.learner, Supervision(answers_per_example=2, consistency=0.0), 6, 128)
    task, keys = AllQuestionsTask.extending(observed, [record], 5), jax.random.split(jax.random.key(0), 1)
    batch = stack([task.example(record, np.random.default_rng(0))])
    params = (
        jax.jit(lambda batch: observed.init(keys[0], batch) | task.init(keys[0], batch))(batch)
        if paper
        else dynamics.params["concepts"]
    )
    gradient = jax.jit(jax.value_and_grad(lambda params, batch: task.losses(params, batch, keys)["loss"][0]))

    loss, gradients = gradient(params, batch)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert abs(gradients["collision"]["embeddings"]).max() > 0
    assert not paper or abs(gradients["frame_backbone"]["Conv_0"]["kernel"]).max() > 0
    runs = batch["predicted"].observations

    def with_runs(**changes):
        return gradient(
            params, batch | {"predicted": batch["predicted"]._replace(observations=runs.replace(**changes))}
        )

    # Crops act only through the correction, which is zero until it is trained.
    repainted = batch | {"predicted": batch["predicted"]._replace(patches=255 - batch["predicted"].patches)}
    assert (gradient(params, repainted) if paper else with_runs(crops=255 - runs.crops))[0] != loss
    assert abs(with_runs(visible=runs.visible & False)[1]["collision"]["embeddings"]).max() == 0


@pytest.mark.slow
@pytest.mark.parametrize("route", ["paper", "propnet"])
def test_double_precision_changes_no_prediction(model, video, route):
    expected, _ = removals(model, video, route)
    with jax.enable_x64():
        jax.tree.map(np.testing.assert_array_equal, removals(model, video, route)[0], expected)


@pytest.mark.slow
def test_each_shot_of_a_loop_is_predicted_as_the_clip_alone(model, video):
    detections, tracks = staged()
    twice = concatenate_detections([detections] * 2, np.concatenate([detections.crops] * 2))._replace(
        transitions=np.array([[128, 128]])
    )
    none, later = np.full_like(tracks, -1), np.where(tracks < 0, -1, tracks + len(detections.frames))
    looped = model.reader.perceived(twice, np.block([[tracks, none], [none, later]]), "looped", np.arange(256))
    dynamics = routed(model, "propnet")
    alone = dynamics(video.scene, "", video.trajectories).counterfactual[:6, :6, :6]
    both = dynamics(looped.scene, "", looped.trajectories, looped.shots).counterfactual
    for slots in (slice(0, 6), slice(6, 12)):
        np.testing.assert_allclose(both[slots, slots, slots], alone, atol=0.05)
    assert alone.max() > 0 > both[:, :6, 6:].max()
