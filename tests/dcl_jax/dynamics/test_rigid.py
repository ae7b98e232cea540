"""The rigid bodies, the splice, and the scenes that they predict."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dcl_jax.concepts.conversion import facts_of, scene_of
from dcl_jax.concepts.learner import ConceptConfig, ConceptLearner
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.dynamics.learned.route import LearnedRoute
from dcl_jax.dynamics.rigid import bodies, members, route
from dcl_jax.dynamics.rigid.ensemble import Outcomes, ensemble_forecast
from dcl_jax.dynamics.rigid.route import RigidConfig
from dcl_jax.dynamics.routes import MAX_CROWDED_FRAMES, MAX_FRAMES, Dynamics, DynamicsConfig
from dcl_jax.dynamics.splice import NEVER
from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.perception.camera import Camera
from dcl_jax.scene import CERTAIN, LIMITS, NO_OBJECT, Sizes, pad_scene, pair_slots
from dcl_visa.errors import InputError

VOCABULARY, CAMERA = clevrer_vocabulary(), Camera()
SPHERE = {"color": "red", "material": "metal", "shape": "sphere"}
LIVELY = bodies.Physics(restitution=0.95, dead_speed=0.0, lively_speed=0.001, mass_spread=2.0)
# Spheres, as x, y and velocity. The striker hits the blocker a glancing blow, and would else have hit the target.
STRIKER, BLOCKER, TARGET, BYSTANDER, LATE, WAITING = range(6)
START = np.array(
    [[0, -2.9, 0, 0.06], [0.25, -1, 0, 0], [0, 1.2, 0, 0], [1.6, 0, 0, 0], [-3, -6, 0, 0.06], [-3, 1.7, 0, 0]],
    np.float32,
).T


def discs(masses):
    ones = np.ones(len(masses), np.float32)
    return bodies.Bodies(0.2 * ones, jnp.asarray(masses), 0 * ones, ones, ones > 0, 0 * ones)


@functools.partial(jax.jit, static_argnums=3)
def simulate(physics, masses, start, frames):
    def advance(state, _):
        following, hits = bodies.step(physics, discs(masses), state, np.ones(len(pair_slots(len(masses))), bool))
        return following, (state, hits)

    return jax.lax.scan(advance, start, length=frames)[1]


@pytest.fixture(scope="module")
def truth():
    states, hits = jax.device_get(simulate(bodies.Physics(), np.ones(6), START, 186))
    return states, {tuple(pair_slots(6)[p].tolist()): t + 1 for t, p in np.argwhere(hits)[::-1].tolist()}


def observe(truth, length=128, noise=0.7, more=()):
    states, collisions = truth
    points = np.pad(states[:length, :2].transpose(2, 0, 1), ((0, 0), (0, 0), (0, 1)), constant_values=0.2)
    visible = CAMERA.sees(points, 0.2)
    pixels = CAMERA.project(points) + np.random.default_rng(0).normal(0, noise, (6, length, 2))
    events = [Event(EventKind.START, (), 0), Event(EventKind.END, (), length - 1)]
    events += [Event(EventKind.COLLISION, pair, frame) for pair, frame in collisions.items() if frame < length]
    facts = Facts([SPHERE] * 6, visible, {"moving": visible, "stationary": ~visible}, [*events, *more])
    return scene_of(facts, pixels / CAMERA.size * visible[..., None], VOCABULARY)


def dynamics_of(route="rigid", **settings):
    return Dynamics(DynamicsConfig(route, **settings), ConceptLearner(ConceptConfig(), VOCABULARY, CAMERA), {})


def predict(scene, **settings):
    return dynamics_of(**settings)(scene)


def future(scene, end=127):
    events = scene.events
    rows = zip(events.objects.tolist(), events.frames.tolist(), events.logits.tolist(), strict=True)
    return {tuple(pair): (frame, logit) for pair, frame, logit in rows if frame > end}


def removals(scene):
    return facts_of(scene, VOCABULARY).counterfactual


def test_a_head_on_impact_obeys_the_closed_form():
    physics = bodies.Physics(linear_drag=0.0, quadratic_drag=0.0, restitution=0.6)
    start = np.array([[0, 0, 0.1, 0], [0.45, 0, -0.02, 0]], np.float32).T
    states, hits = simulate(physics, np.array([1.0, 3.0]), start, 2)
    common, closing, when = (0.1 - 3 * 0.02) / 4, 0.12, 0.05 / 0.12
    after = np.array([common - 0.6 * closing * 3 / 4, common + 0.6 * closing / 4])
    np.testing.assert_allclose(states[1, 2], after, atol=1e-6)
    np.testing.assert_allclose(states[1, 0], start[0] + when * start[2] + (1 - when) * after, atol=1e-6)
    assert hits[:, 0].tolist() == [True, False]


def test_gradients_pass_through_impacts_and_rest():
    def spread(physics, masses, start):
        return jnp.sum(simulate(physics, masses, start, 60)[0][-1, :2] ** 2)

    gradients = jax.jit(jax.grad(spread, (0, 1, 2)))(bodies.Physics(), np.ones(6), START)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert gradients[0].restitution != 0 and gradients[1][BLOCKER] != 0


@pytest.mark.parametrize("length", [128, 113])
def test_the_future_is_found_from_noisy_tracks(truth, length):
    likely = {pair: t for pair, (t, logit) in future(predict(observe(truth, length)), length - 1).items() if logit > 0}
    assert likely == pytest.approx({(LATE, WAITING): truth[1][LATE, WAITING]}, abs=5)


@pytest.mark.parametrize("splice", [True, False])
def test_a_removal_cancels_and_causes_collisions(truth, splice):
    collisions = removals(predict(observe(truth), splice=splice))
    assert (STRIKER, TARGET) not in truth[1] and (STRIKER, TARGET) in collisions[BLOCKER]
    assert all(BLOCKER not in pair for pair in collisions[STRIKER])


def test_removing_a_bystander_changes_nothing_and_the_removed_never_collide(truth):
    scene = predict(observe(truth))
    assert removals(scene)[BYSTANDER] == set(truth[1])
    for removed, logits in enumerate(scene.counterfactual):
        assert (logits[removed] == -CERTAIN).all() and (logits == logits.T).all()


def test_only_the_splice_keeps_an_observed_collision_that_physics_would_miss(truth):
    scene = observe((truth[0], truth[1] | {(TARGET, BYSTANDER): 60}))
    assert (TARGET, BYSTANDER) in removals(predict(scene))[WAITING]
    assert (TARGET, BYSTANDER) not in removals(predict(scene, splice=False))[WAITING]


def test_order_and_padding_change_nothing(truth):
    scene = observe(truth)
    expected, padded = predict(scene), pad_scene(scene, Sizes(11, 200, 30))
    order = np.random.default_rng(0).permutation(11)
    slots, objects = order.argsort(), padded.events.objects
    shuffled = padded.replace(
        **{name: getattr(padded, name)[order] for name in ("present", "attributes", "centers", "visible", "motion")},
        events=padded.events.replace(objects=np.where(objects == NO_OBJECT, NO_OBJECT, slots[objects])),
    )
    result = predict(shuffled)
    np.testing.assert_array_equal(result.counterfactual[np.ix_(*[slots[:6]] * 3)], expected.counterfactual)
    assert {tuple(sorted(order[list(pair)])): row for pair, row in future(result).items()} == future(expected)


def test_a_simulated_track_that_corrects_itself_is_corrected_back_to_its_start():
    # The striker heads for the target, but its given track veers off, and steps back only at frame 40.
    start = np.array([[0, -2.3, 0, 0.045], [0.3, 0.4, 0, 0], [0, 1.1, 0, 0], *[[-k, 0, 0, 0] for k in (2, 3, 4)]]).T
    states, hits = map(np.array, simulate(bodies.Physics(), np.ones(6), start.astype(np.float32), 128))
    states[:40, 0, STRIKER] += 0.012 * np.arange(40)
    scene = observe((states, {(STRIKER, BLOCKER): int(hits[:, 0].argmax()) + 1}), noise=0)
    # Without the splice, the run starts on the stretch that veers.
    assert (STRIKER, TARGET) in removals(predict(scene, splice=False))[BLOCKER]


def test_an_object_seen_once_is_not_taken_to_rest(truth):
    scene = observe(truth)
    visible = np.array(scene.visible)
    visible[LATE, :-1] = False
    frame, _ = future(predict(scene.replace(visible=visible)))[LATE, WAITING]
    assert frame < 185  # The last frame stands in where no member has the pair collide.


def outcomes_of(hits, gap=0.5):
    """Three objects, whose first pair collides in `hits` of 32 members and else misses by `gap`, in every run."""
    contacts, gaps = np.full((32, 4, 3), NEVER), np.full((32, 4, 3), 9.0)
    contacts[:hits, :, 0], gaps[hits:, :, 0] = 150, gap
    return Outcomes(np.zeros((32, 4, 3), bool), contacts, gaps, contacts[:, -1])


def test_staging_favours_a_launched_object_unless_a_removal_reaches_it():
    outcomes, launched, never = outcomes_of(12), np.array([True, False, False]), np.zeros(3, bool)
    outcomes.gaps[:, 2, 0] += 0.01
    staged, plain = (ensemble_forecast(outcomes, never, launched, 185, flag) for flag in (True, False))
    assert plain.future[0] < 0 < staged.future[0] == staged.ever[-1, 0] and staged.frames[0] == 150
    assert staged.ever[2, 0] == plain.ever[2, 0]
    assert ensemble_forecast(outcomes_of(12, gap=5.0), never, launched, 185, False).future[0] < plain.future[0]


def test_a_miss_counts_for_less_where_the_members_disagree_about_its_width():
    never, widths = np.zeros(3, bool), np.linspace(0, 2, 32)[:, None]
    sure, unsure = (
        ensemble_forecast(outcomes_of(0, gap), never, never, 185, False, LearnedRoute.future_weights)
        for gap in (1.0, widths)
    )
    assert sure.future[0] + 1 < unsure.future[0] < 0


def rattling(length):
    """A light sphere goes to and fro between two heavy ones. Gives its scene, and all its collisions."""
    start = np.array([[0, -0.9, 0, 0], [0, 0, 0, 0.12], [0, 0.9, 0, 0], *[[-k, 0, 0, 0] for k in (1, 2, 3)]]).T
    masses = np.array([30, 1, 30, 1, 1, 1.0])
    states, hits = jax.device_get(simulate(LIVELY, masses, start.astype(np.float32), 128))
    collisions = [Event(EventKind.COLLISION, tuple(pair_slots(6)[p].tolist()), t + 1) for t, p in np.argwhere(hits)]
    return observe((states, {}), length, more=[hit for hit in collisions if hit.frame < length]), collisions


def test_a_pair_collides_again_unless_the_scene_is_staged():
    scene, collisions = rattling(48)
    following = next(hit for hit in collisions if hit.frame >= 48)
    assert following.objects in [hit.objects for hit in collisions if hit.frame < 48]
    plain, staged = (
        future(predict(scene, rigid=RigidConfig(physics=LIVELY, **settings)), 47)[following.objects]
        for settings in ({}, {"staged": True})
    )
    assert plain[0] == pytest.approx(following.frame, abs=3) and plain[1] > 0 > staged[1]


def test_a_seen_collision_and_the_push_after_it_are_not_predicted_as_the_next():
    frames = np.arange(60)[:, None]
    hits, seen = np.isin(frames, [11, 25, 50]).repeat(3, 1), (frames == 10) & [True, True, False]
    distances = 0.4 + np.where(frames > 40, abs(frames - 50) * [0.02, 0.001, 0.001], 0)
    assert members.next_collision(hits, distances, seen).tolist() == [51, NEVER, 12]


def test_a_pair_that_has_not_parted_is_still_in_the_collision_that_was_seen():
    frames = np.arange(60)[:, None]
    hits, seen = (frames == 40).repeat(2, 1), (frames == 10).repeat(2, 1)
    distances = 0.4 + 0.01 * np.hstack([abs(frames - 40), np.minimum(abs(frames - 10), abs(frames - 40))])
    assert members.next_collision(hits, distances, seen).tolist() == [NEVER, 41]


def test_double_precision_changes_no_prediction(truth):
    dynamics, scene = dynamics_of(), observe(truth)
    expected = dynamics(scene), dynamics.rollout(scene, "", None, BLOCKER)
    with jax.enable_x64():
        found = dynamics(scene), dynamics.rollout(scene, "", None, BLOCKER)
    jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.slow
def test_the_largest_scene_is_simulated_in_under_a_gigabyte(monkeypatch):
    def analyse(*arguments):
        raise StopIteration(run_members.lower(*arguments).compile().memory_analysis())

    count, run_members = LIMITS.objects, route.run_members
    visible = np.ones((count, MAX_CROWDED_FRAMES), bool)
    bounds = [Event(EventKind.START, (), 0), Event(EventKind.END, (), MAX_CROWDED_FRAMES - 1)]
    facts = Facts([SPHERE] * count, visible, {"moving": ~visible, "stationary": visible}, bounds)
    monkeypatch.setattr(route, "run_members", analyse)
    with pytest.raises(StopIteration) as stop:
        predict(scene_of(facts, np.full((count, MAX_CROWDED_FRAMES, 2), 0.5), VOCABULARY))
    memory = stop.value.value
    assert 0 < memory.temp_size_in_bytes + memory.argument_size_in_bytes + memory.output_size_in_bytes < 1e9


@pytest.mark.parametrize("length", [1, 2, 9])
def test_a_video_of_a_few_frames_gets_finite_logits(truth, length):
    scene = predict(observe(truth, length))
    assert np.isfinite(scene.counterfactual).all() and np.isfinite(scene.events.logits).all()


@pytest.mark.parametrize("settings", [{"tracking_noise": 0.0}, {"physics": bodies.Physics(radius=0.0)}])
def test_a_setting_that_is_divided_by_cannot_be_zero(settings):
    with pytest.raises(InputError, match="above 0"):
        RigidConfig(**settings)


def test_the_observed_route_predicts_nothing(truth):
    scene = predict(observe(truth), route="observed")
    seen = {pair for pair, frame in truth[1].items() if frame < 128}
    assert not future(scene) and removals(scene) == {k: {pair for pair in seen if k not in pair} for k in range(6)}


def test_a_long_scene_and_an_unknown_concept_are_refused(truth):
    scene = pad_scene(observe(truth), Sizes(6, MAX_FRAMES + 1, 30))
    frames = np.where(scene.events.kinds == EventKind.END, MAX_FRAMES, scene.events.frames)
    with pytest.raises(InputError, match="over the dynamics' limit"):
        predict(scene.replace(events=scene.events.replace(frames=frames)))
    with pytest.raises(InputError, match="'ball'"):
        predict(scene, rigid=RigidConfig(rolling=("ball",)))
